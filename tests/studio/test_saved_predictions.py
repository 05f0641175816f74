import json

import numpy as np
import pytest
from PIL import Image

from polypstudio.cli import common
from tests.support import published_sets as published
from tests.support.published_sets import NUMBERS, save, truth, write_pairs
from tests.support.scripted import ScriptedSegmenter, picture


@pytest.fixture
def scored(cli):
    def run(*words):
        code, out, err = cli("evaluate", *words, "--json")
        assert code == 0, err
        return json.loads(out)

    return run


def write(folder, name, pixels, numbers=NUMBERS):
    for n in numbers:
        save(folder / name.format(n), pixels(truth(n)))
    return folder


def grey(mask, inside=255, outside=0, dtype=np.uint8):
    return np.where(mask, inside, outside).astype(dtype)


FORMS = {
    "0 and 255": ("{}.png", grey),
    "0 and 1": ("{}.png", lambda m: grey(m, 1)),
    "one bit": ("{}_mask.png", lambda m: m),
    "probabilities": ("{}_pred.png", lambda m: grey(m, 140, 110)),
    "16 bits": ("prob_{}.png", lambda m: grey(m, 40000, 20000, np.uint16)),
    "floats": ("{}.tif", lambda m: grey(m, 0.6, 0.4, np.float32)),
    "JPEG": ("p{}.jpg", lambda m: np.dstack([grey(m)] * 3)),
    "colours": ("{}.png", lambda m: np.dstack([grey(m), grey(m, 0), grey(m, 0)])),
    "the model's own size": ("{}.png", lambda m: grey(m).repeat(2, 0).repeat(3, 1)),
}


@pytest.mark.parametrize("form", FORMS)
def test_predictions_as_models_save_them(scored, tmp_path, form):
    folder = write(tmp_path / "out", *FORMS[form])
    figures = scored(published.etis(tmp_path), "--predictions", folder)["ETIS-LaribPolypDB"]
    assert figures["dice"] == pytest.approx(1, abs=0.005) and figures["missed_frames"] == 0


def test_the_cutoff_and_false_alarms(scored, tmp_path):
    data = published.polypgen(tmp_path) / "sequenceData"
    for n, level in ((1, 200), (2, 100)):
        name = f"positive/seq{n}/{n}_endocv2021_positive_{{}}.png"
        write(tmp_path / "out", name, lambda m, level=level: grey(m, level))
        write(tmp_path / "out", f"seq{n}_neg/img{{}}.png", lambda m, n=n: grey(m, 110 // n), [0, 1])
    for cutoff, dice, alarms in ((0.5, 0.5, 0), (0.3, 1, 0.5)):
        figures = scored(data, "--predictions", tmp_path / "out", "--cutoff", cutoff)
        assert figures["positive"]["dice"] == pytest.approx(dice, abs=0.005)
        assert figures["negativeOnly"]["false_alarm_rate"] == alarms


def test_each_set_takes_the_folder_of_its_name(scored, tmp_path):
    sets = published.clinicdb(tmp_path), published.etis(tmp_path), published.kvasir(tmp_path)
    write(tmp_path / "out/PraNet/CVC-ClinicDB", "{}.png", grey)
    write(tmp_path / "out/PraNet/ETIS-LaribPolypDB", "{}.png", lambda m: grey(m, 0))
    write(tmp_path / "out/PraNet/Kvasir", "cju0qkwl{}piu.png", grey)
    figures = scored(*sets, "--predictions", tmp_path / "out")
    assert [round(one["dice"], 2) for one in figures.values()] == [1, 0, 1]


def test_what_is_missing_or_unclear_is_refused(cli, tmp_path):
    clinic, etis = published.clinicdb(tmp_path), published.etis(tmp_path)

    def refusal(folder, *more):
        code, out, err = cli("evaluate", clinic, *more, "--predictions", tmp_path / folder)
        assert (code, out, len(err.splitlines())) == (2, "", 1)
        return err

    flat = write(tmp_path / "flat", "{}.png", grey)
    assert "a folder of its own name" in refusal(flat, etis)
    assert "runs no model" in refusal(flat, "--mode", "fast")
    assert "no such folder" in refusal("absent")
    assert "1 of 3 frames" in refusal(write(tmp_path / "few", "{}.png", grey, [1, 2]))
    write(tmp_path / "other/CVC-ColonDB", "{}.png", grey, range(12))
    assert "none of its folders is named for" in refusal("other")
    for model in "AB":
        write(tmp_path / f"two/{model}Net/CVC-ClinicDB", "{}.png", grey)
    assert "one model's folder" in refusal("two")
    logits = write(tmp_path / "logits", "{}.tif", lambda m: grey(m, 3, -3, np.float32))
    assert "not probabilities" in refusal(logits)
    noise = np.random.default_rng(0).normal((190, 105, 85), 8, (96, 96, 3)).astype(np.uint8)
    assert "photograph" in refusal(write(tmp_path / "photos", "{}.png", lambda _: noise))


def test_sun_seg_stretches_each_prediction_as_the_benchmark_does(scored, tmp_path):
    pytest.importorskip("py_sod_metrics")
    root, rng, curves = published.sun_seg(tmp_path), np.random.default_rng(0), []
    for mask in root.glob("Test*/Seen/GT/*/*.png"):
        polyp = np.asarray(Image.open(mask))[..., 0] > 128
        levels = (20 + 40 * polyp + rng.integers(0, 50, polyp.shape)).astype(np.uint8)
        save(tmp_path / "out" / mask.relative_to(root).as_posix().replace("GT/", ""), levels)
        if "Easy" in str(mask) and mask.stem.endswith(published.SUN_SEG_FRAMES[1:3]):
            found = (levels - levels.min()) / np.ptp(levels) >= np.linspace(0, 1, 256)[
                :, None, None
            ]
            hits = (found & polyp).sum(axis=(1, 2))
            curves.append([hits / polyp.sum(), 2 * hits / (found.sum(axis=(1, 2)) + polyp.sum())])
    sensitivity, dice = np.mean(curves, axis=0)
    words = "--predictions", tmp_path / "out", "--protocol", "sun-seg", "--all-metrics"
    figures = scored(*sorted(root.glob("Test*")), *words)["TestEasyDataset_Seen"]
    assert figures["sun_seg"]["sensitivity"] == pytest.approx(sensitivity.mean(), abs=1e-4)
    assert figures["sun_seg"]["max_dice"] == pytest.approx(dice.max(), abs=1e-4)
    assert figures["sun_seg"]["sensitivity"] > 0.7 and figures["sensitivity"] < 0.35


def test_segments_probability_maps_score_as_the_model_does(cli, scored, tmp_path, monkeypatch):
    monkeypatch.setattr(common, "load_segmenter", lambda _: ScriptedSegmenter())
    clips = [tmp_path / "set" / name / "images" for name in ("left", "right")]
    for clip in clips:
        write_pairs(clip.parent, "images/{}.png", "masks/{}.png")
    save(clips[1] / "10.png", picture())
    segment = "segment", *clips, "--out", tmp_path / "out"
    assert cli(*segment, "--probabilities")[0] == 0
    levels, mask = (
        np.asarray(Image.open(tmp_path / f"out/left_images/{kind}/2.png"))
        for kind in ("probabilities", "masks")
    )
    assert np.array_equal(levels > 127, mask > 0) and 127 < levels.max() < 255
    own, saved = (
        scored(tmp_path / "set", *more)["set"] for more in ([], ["--predictions", tmp_path / "out"])
    )
    assert (
        own["by_clip"] == saved["by_clip"] and own["missed_frames"] == saved["missed_frames"] == 1
    )
    assert "another choice of probability maps" in cli(*segment)[2]


def test_a_run_from_before_probability_maps_can_be_resumed(cli, tmp_path, monkeypatch):
    monkeypatch.setattr(common, "load_segmenter", lambda _: ScriptedSegmenter())
    segment = "segment", write_pairs(tmp_path / "a", "{}.png", None), "--out", tmp_path / "out"
    assert cli(*segment)[0] == 0
    settings = json.loads((file := tmp_path / "out/.settings.json").read_text())
    del settings["probabilities"]
    file.write_text(json.dumps(settings))
    assert "done earlier" in cli(*segment)[1]

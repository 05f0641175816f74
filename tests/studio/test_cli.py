import csv
import json
import wave

import numpy as np
import pytest
from PIL import Image

from polypengine.media.opening import open_recording
from polypengine.shipped import DEMO, DEMO_POLYP_FRAME, MODEL, resource
from tests.support.clips import number_of, numbered, write_images, write_video


@pytest.fixture(scope="module")
def polyp():
    with open_recording(resource(DEMO)) as demo:
        return demo.read(DEMO_POLYP_FRAME), demo.read(0)


def test_segment_writes_a_full_size_mask_for_each_frame(tmp_path, cli, polyp):
    for folder in ("a", "b"):
        (tmp_path / folder).mkdir()
    first = write_video(tmp_path / "a/v.mp4", 2, size=(720, 480), picture=lambda i, _: polyp[i])
    second = write_images(tmp_path / "b/v", {"病例.JPG": polyp[0][:479, 101:]})
    code, out, _ = cli("segment", first, second, "--out", tmp_path / "out", "--overlay", "--json")
    assert code == 0 and {k: v["frames_with_polyp"] for k, v in json.loads(out).items()} == {
        "a_v": 1,
        "b_v": 1,
    }
    masks = [
        np.asarray(Image.open(tmp_path / "out" / name))
        for name in ("a_v/masks/000000.png", "a_v/masks/000001.png", "b_v/masks/病例.png")
    ]
    assert np.unique(masks[0]).tolist() == [0, 255] and not masks[1].any()
    assert (masks[0][:479, 101:] != masks[2]).sum() < 0.05 * (masks[0] > 0).sum(), (
        "the panel's width changes nothing"
    )
    with (tmp_path / "out/a_v/frames.csv").open(encoding="utf-8") as file:
        assert [(row["seconds"], row["polyp"]) for row in csv.DictReader(file)] == [
            ("0.000", "1"),
            ("0.040", "0"),
        ]
    with open_recording(tmp_path / "out/a_v/overlay.mp4") as overlay:
        assert (
            len(overlay) == 2
            and (overlay.read(0)[..., 2].astype(int) - polyp[0][..., 2])[masks[0] > 0].mean() > 10
        )


def test_segment_stills_and_a_given_field_of_view(tmp_path, cli, polyp):
    folder = write_images(tmp_path / "s", {"1.png": polyp[0], "2.png": polyp[0][:, ::-1].copy()})
    assert cli("segment", folder, "--out", tmp_path / "a", "--stills")[0] == 0
    one, two = (np.asarray(Image.open(tmp_path / f"a/s/masks/{n}.png")) > 0 for n in (1, 2))
    assert (one != two[:, ::-1]).sum() < 0.1 * one.sum()
    assert (
        cli("segment", folder, "--out", tmp_path / "b", "--field-of-view", "170,0,550,300")[0] == 0
    )
    cropped = np.asarray(Image.open(tmp_path / "b/s/masks/1.png"))
    assert one[300:].any() and cropped[:300].any() and not cropped[300:].any()


def test_segment_goes_on_past_a_bad_input(tmp_path, cli):
    code, _, error = cli(
        "segment",
        tmp_path / "gone.mp4",
        write_video(tmp_path / "v.mp4", 1),
        "--out",
        tmp_path / "out",
    )
    assert code == 2 and "gone.mp4" in error and (tmp_path / "out/v/frames.csv").exists()


def test_frames(tmp_path, cli):
    video = write_video(tmp_path / "v.ts")
    assert cli("frames", video, "--out", tmp_path / "out", "--index", "5,80,3")[0] == 0
    found = {
        path.name: number_of(np.asarray(Image.open(path))) for path in (tmp_path / "out").iterdir()
    }
    assert found == {"000005.png": 5, "000080.png": 80, "000003.png": 3}
    assert "not empty" in cli("frames", video, "--out", tmp_path / "out")[2]
    assert "no frame 90" in cli("frames", video, "--out", tmp_path / "new", "--index", "1,90")[2]
    assert not (tmp_path / "new").exists()
    assert json.loads(cli("frames", video, "--out", tmp_path / "new", "--json")[1])["written"] == 90


@pytest.mark.slow
def test_evaluate_with_the_papers_metrics_curves_and_protocol(tmp_path, cli, polyp, segmenter):
    pytest.importorskip("py_sod_metrics")
    from polypengine.media.field_of_view import find_field_of_view

    truth = segmenter.analyse(polyp[0], find_field_of_view(polyp), None).prediction.mask()
    write_images(
        tmp_path / "sun/Frame/c", {"1.jpg": polyp[0], "2.jpg": polyp[0], "3.jpg": polyp[1]}
    )
    write_images(tmp_path / "sun/GT/c", {"1.png": ~truth, "2.png": truth, "3.png": truth & False})
    words = "evaluate", tmp_path / "sun", "--protocol", "sun-seg"
    figures = json.loads(cli(*words, "--curves", tmp_path / "plots", "--json")[1])["sun"]
    assert (figures["dice"], figures["false_alarm_rate"]) == (pytest.approx(0.5, abs=0.03), 0)
    assert figures["sun_seg"]["max_dice"] > 0.97 and 0.3 < figures["mean_f_measure"] < 0.6
    assert sorted(path.name for path in (tmp_path / "plots").iterdir()) == [
        "curves.csv",
        "e.png",
        "f.png",
        "false-alarms.csv",
        "false-alarms.png",
        "pr.png",
    ]
    assert "SUN-SEG max dice" in cli(*words)[1]


@pytest.mark.slow
def test_doctor_reports_a_gpu_that_torch_cannot_use(cli, monkeypatch):
    monkeypatch.setattr("polypengine.devices.nvidia_gpus", list)
    code, out, _ = cli("doctor", "--json")
    assert code == 0 and json.loads(out)["demo"].startswith("a polyp in 3 of 3")
    monkeypatch.setattr("polypengine.devices.nvidia_gpus", lambda: ["NVIDIA T1000, 551.23"])
    monkeypatch.setattr("torch.version.cuda", None)
    code, out, _ = cli("doctor")
    assert (
        code == 1
        and "torch cannot use NVIDIA T1000, 551.23: this build of torch has no CUDA" in out
    )


def test_with_no_display_the_demo_becomes_a_video(tmp_path, cli, monkeypatch, polyp):
    short = write_video(tmp_path / "short.mp4", 2, size=(720, 480), picture=lambda i, _: polyp[i])
    monkeypatch.setattr("polypstudio.cli.window.DEMO", short)
    monkeypatch.setattr("polypstudio.ui.display.sys.platform", "linux")
    for name in ("QT_QPA_PLATFORM", "DISPLAY", "WAYLAND_DISPLAY"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.chdir(tmp_path)
    code, out, error = cli("--demo")
    assert code == 0 and "no display" in error and "overlay.mp4" in out
    assert len(open_recording(tmp_path / "polypstudio-demo/overlay.mp4")) == 2
    code, _, error = cli(short)
    assert code == 2 and "no display" in error


def sound(path):
    with wave.open(str(path), "wb") as file:
        file.setparams((1, 2, 8000, 0, "NONE", ""))
        file.writeframes(bytes(4000))


def halved(path):
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])


BAD_INPUTS = {
    "missing.mp4": (lambda path: None, "no such file"),
    "empty.mp4": (lambda path: path.touch(), "empty"),
    "noise.avi": (
        lambda path: path.write_bytes(np.random.default_rng(0).bytes(9000)),
        "not a video",
    ),
    "notes.txt": (lambda path: path.write_bytes(b"some notes\n" * 200), "not a video"),
    "list.ffconcat": (
        lambda path: path.write_bytes(b"ffconcat version 1.0\nfile x.mp4\n"),
        "not a video",
    ),
    "sound.wav": (sound, "holds no video"),
    "unfinished.mp4": (lambda path: halved(write_video(path)), "cut off"),
    "huge.mkv": (lambda path: write_video(path, 1, "ffv1", size=(8200, 16)), "limit of 8192"),
    "huge.png": (lambda path: Image.new("1", (16, 9000)).save(path), "limit of 8192"),
    "half.png": (
        lambda path: Image.fromarray(numbered(0)).save(path) or halved(path),
        "cannot be read",
    ),
    "bad.dcm": (lambda path: path.write_bytes(bytes(128) + b"DICM" + bytes(9)), "DICOM"),
    "folder": (lambda path: path.mkdir(), "no images"),
}


@pytest.mark.parametrize("name", BAD_INPUTS)
@pytest.mark.parametrize("command", ["segment", "frames", "import"])
def test_a_bad_input_gets_one_line_with_its_name_and_the_cause(tmp_path, cli, command, name):
    make, cause = BAD_INPUTS[name]
    make(tmp_path / name)
    words = (
        [tmp_path / "out", tmp_path / name]
        if command == "import"
        else [tmp_path / name, "--out", tmp_path / "out"]
    )
    code, out, error = cli(command, *words)
    assert (code, out, error.count("\n")) == (2, "", 1)
    assert cause in error.partition(f"{name}: ")[2] and not (tmp_path / "out").exists()


@pytest.mark.parametrize("length", [0, 5, 4000, 2_000_000])
def test_a_model_file_that_is_cut_off(tmp_path, cli, length):
    with resource(MODEL).open("rb") as whole:
        (tmp_path / "cut.safetensors").write_bytes(whole.read(length))
    code, _, error = cli(
        "segment",
        resource(DEMO),
        "--out",
        tmp_path / "out",
        "--model",
        tmp_path / "cut.safetensors",
    )
    assert (code, error.count("\n")) == (2, 1) and not (tmp_path / "out").exists()
    assert ("cut off" if length else "is empty") in error.partition("cut.safetensors: ")[2]


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["doctor", "--device", "gpu"], "'gpu' is not a device"),
        (["evaluate", "."], "no labelled set"),
        (["export", "a.polyp", "--out", "o"], "a.polyp: no such file"),
        (["frames", "a", "--out", "o", "--index", "x"], "'x' is not whole numbers"),
        (["segment"], "required: INPUT, --out"),
    ],
)
def test_other_mistakes_get_one_line(tmp_path, cli, monkeypatch, words, cause):
    monkeypatch.chdir(tmp_path)
    code, _, error = cli(*words)
    assert (code, error.count("\n")) == (2, 1) and cause in error

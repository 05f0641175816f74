import errno
import json
import shutil
from dataclasses import asdict, replace
from types import SimpleNamespace

import numpy as np
import pytest
import torch

from polypengine.adaptation import pseudo_labels, sampling
from polypengine.adaptation import verdict as verdicts
from polypengine.adaptation.adapt import adapt, resume
from polypengine.adaptation.gallery import gallery_folder, read_gallery
from polypengine.adaptation.gate import HeldOutMasks, judge
from polypengine.adaptation.objective import AdaptationObjective
from polypengine.adaptation.plan import ON_CPU, Stage, share_done
from polypengine.adaptation.pool import Example, Pool, hold_out
from polypengine.adaptation.recordings import (
    CheckedFrame,
    TrainingRecording,
    labelled_recordings,
    training_recording,
)
from polypengine.adaptation.verdict import Metric, Verdict
from polypengine.assist.features import FeatureSource
from polypengine.datasets import find_sets
from polypengine.errors import UserError
from polypengine.inference.stream import FrameStream
from polypengine.mast.settings import MastSettings
from polypengine.media.opening import open_recording
from polypengine.models.header import ModelHeader, fingerprint, read_header
from polypengine.models.model_file import load_model
from polypengine.progress import Progress, ignore_progress
from polypengine.shipped import DEMO, DEMO_POLYP_FRAME, resource
from polypengine.training.recipe import Recipe
from polypengine.training.train import train
from polypengine.uniam.parts import PARTS
from tests.support.clips import disc, numbered, write_images, write_set

CPU = torch.device("cpu")
SHORT = replace(ON_CPU.sized(24, 6), batch_size=4)


@pytest.fixture(scope="module")
def world(tmp_path_factory):
    """A tiny model that has really learnt to find pale discs, and more of those."""
    folder = tmp_path_factory.mktemp("world")
    for seed, name in enumerate(("source", "target")):
        write_set(folder / name / "images", folder / name / "masks", 32, seed=seed)
    settings, model = (
        MastSettings("vit_tiny_patch16_224", 64, finish=True),
        folder / "m.safetensors",
    )
    recipe = Recipe(steps=50, batch_size=4, head_rate=4e-3, encoder_rate=0, cached_pairs=100)
    train(find_sets([folder / "source"]), model, settings, recipe, start="random", device=CPU)
    (labelled,) = labelled_recordings(find_sets([folder / "target"]))
    return SimpleNamespace(
        model=model,
        target=folder / "target",
        labelled=labelled,
        unlabelled=replace(labelled, labels={}),
    )


def run(world, out, source=None, plan=SHORT, on_progress=ignore_progress):
    return adapt(
        [source or world.unlabelled], world.model, world.model, out, plan, CPU, on_progress
    )


def test_an_interrupted_run_resumes_to_the_same_weights_without_its_recordings(
    world, tmp_path, monkeypatch
):
    monkeypatch.setattr("polypengine.adaptation.adapt._CHECKPOINT_SECONDS", 0)
    seen = []
    header = run(world, tmp_path / "whole", on_progress=seen.append)
    assert header.parent == header.source == fingerprint(world.model)
    assert Verdict.of(header).evidence == "indirect" and "Indirect" in Verdict.of(header).basis
    assert {*next(p.terms for p in seen if p.terms)} == {
        "segmentation",
        "adversarial",
        "contrastive",
        "separation",
    }
    listed = {one.file for one in read_gallery(tmp_path / "whole")}
    assert listed and listed == {
        path.name for path in gallery_folder(tmp_path / "whole").glob("*.png")
    }
    assert list(dict.fromkeys(p.stage_id for p in seen)) == list(Stage)

    def crash(progress):
        if (progress.stage_id, progress.done) == (Stage.TRAINING, 3):
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        run(world, tmp_path / "cut", on_progress=crash)
    assert not (tmp_path / "cut").exists()
    seen.clear()
    resume(tmp_path / "cut", CPU, seen.append)
    assert [p.done for p in seen if p.stage_id is Stage.TRAINING] == [4, 5, 6]
    old, whole, cut = (
        load_model(p)[0].state_dict() for p in (world.model, tmp_path / "whole", tmp_path / "cut")
    )
    assert all(torch.equal(whole[name], cut[name]) for name in whole)
    moved = {
        name.split(".")[3]
        for name in whole
        if ".blocks." in name and name.startswith("enc") and not torch.equal(whole[name], old[name])
    }
    assert moved == {"10", "11"} and not list(tmp_path.glob("*.checkpoint"))


def test_every_part_can_be_switched_off_and_the_whole_encoder_can_learn(world, tmp_path):
    seen = []
    run(
        world,
        tmp_path / "m",
        plan=replace(SHORT, without=tuple(PARTS), blocks=None),
        on_progress=seen.append,
    )
    assert {name for p in seen if p.terms for name in p.terms} == {"segmentation"}
    old, new = (
        load_model(p)[0].encoder.backbone.blocks[0].mlp.fc1.bias
        for p in (world.model, tmp_path / "m")
    )
    assert not torch.equal(old, new)


def test_finetune_uses_labels_alone_and_adapt_then_restarts_from_the_source(world, tmp_path, cli):
    shutil.copy(world.model, tmp_path / "base.safetensors")
    tuned, again = tmp_path / "tuned.safetensors", tmp_path / "again.safetensors"
    code, out, _ = cli(
        "finetune", world.target, "--model", world.model, "--out", tuned, "--steps", 4, "--json"
    )
    record = json.loads(out)["record"]
    assert record["frames"] == {"checked": 32} and record["verdict"]["evidence"] == "checked"
    assert code == (0 if record["verdict"]["recommended"] else 3)
    words = (
        "adapt",
        world.target / "images",
        "--stills",
        "--model",
        tuned,
        "--out",
        again,
        "--steps",
        2,
    )
    assert "Share of frames flagged" in cli(*words, "--without", "uniam")[1]
    assert (read_header(again).parent, read_header(again).source) == (
        fingerprint(tuned),
        fingerprint(world.model),
    )
    assert "never overwritten" in cli(*words)[2]
    (tmp_path / "base.safetensors").unlink()
    assert "is not beside it" in cli(*words)[2]


@pytest.mark.parametrize(
    ("how", "reason"), [("elsewhere", "lie elsewhere"), ("empty", "no polyp at all")]
)
def test_the_gate_advises_against_wrong_labels_and_a_model_that_finds_nothing(
    world, tmp_path, how, reason
):
    labels = {
        index: CheckedFrame(lambda load=label.load: ~load())
        if label.load and (how == "elsewhere" or not index)
        else CheckedFrame(None)
        for index, label in world.labelled.labels.items()
    }
    plan = replace(SHORT.sized(0, 30 if how == "empty" else 6), checked_rates=(1e-3, 5e-3))
    verdict = Verdict.of(run(world, tmp_path / "m", replace(world.labelled, labels=labels), plan))
    assert not verdict.recommended and reason in verdict.headline


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ("few", "at least 16 sharp, different frames"),
        ("no polyp", "no polyp was found"),
        ("nan", "stopped being a number"),
        ("no room", "the disk is too full"),
        ("fills up", "No space left"),
    ],
)
def test_bad_input_names_its_cause_and_leaves_no_model(
    world, tmp_path, monkeypatch, fault, message
):
    source, out = world.unlabelled, tmp_path / "models/m"
    if fault == "few":
        source = replace(source, skip=np.arange(32) >= 5)
    elif fault == "no polyp":
        source = replace(source, labels=dict.fromkeys(range(32), CheckedFrame(None)))
    elif fault == "nan":
        loss = AdaptationObjective.loss
        monkeypatch.setattr(AdaptationObjective, "loss", lambda *args: loss(*args) * torch.nan)
    elif fault == "no room":
        monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=1000))
    else:
        real = type(out).write_bytes

        def write(path, data):
            real(path, data if path.parent != out.parent else data[:100])
            if path.parent == out.parent:
                raise OSError(errno.ENOSPC, "No space left on device")

        monkeypatch.setattr(type(out), "write_bytes", write)
    with pytest.raises((UserError, OSError), match=message):
        run(world, out, source)
    assert [path.name for path in out.parent.iterdir()] == ["m.checkpoint"] * (fault == "fills up")


def test_sampling_reads_no_more_of_a_longer_recording_and_skips_poor_frames(tmp_path):
    rng, reads = np.random.default_rng(0), []

    def read(index):
        reads.append(index)
        picture = rng.integers(-40, 40, (64, 64, 3)) + np.array([170, 80, 60])
        return (picture * [1, 0.05, 1][index // 1000 % 3]).astype(np.uint8)[
            ..., :: -1 if index // 1000 % 3 == 2 else 1
        ]

    for frames in (30_000, 3_000_000):
        with open_recording(write_images(tmp_path, {"0.png": read(0)})) as recording:
            source = training_recording(recording, "long")
        recording.times, recording.read = np.arange(frames) / 25, read
        reads.clear()
        found = sampling.candidates([source], 40, 64, True, ignore_progress)
        runs = sampling.choose_runs(
            found, 40, lambda squares: [False] * len(squares), ignore_progress
        )
        assert len(reads) == 120 and sum(len(run.frames) for run in runs) == 40
        assert {run.frames[4] // 1000 % 3 for run in runs} == {0}, "neither dark nor out of body"


def test_sampling_skips_a_damaged_image_but_stops_at_a_changed_one(tmp_path):
    write_images(tmp_path, {f"{index}.png": numbered(index) for index in range(3)})
    (tmp_path / "1.png").write_bytes(b"damaged")
    recording = training_recording(open_recording(tmp_path, stills=True), "stills")
    found = sampling.candidates([recording], 3, 64, False, ignore_progress)
    assert sorted(one.run.frames for one in found) == [(0,), (2,)]
    write_images(tmp_path, {"2.png": numbered(9, (80, 80))})
    with pytest.raises(UserError, match="the file has changed"):
        sampling.candidates([recording], 3, 64, False, ignore_progress)


def test_a_gap_in_a_track_is_filled_and_a_flicker_is_dropped(segmenter):
    with open_recording(resource(DEMO)) as demo:
        features = FeatureSource(FrameStream(segmenter, demo.read, demo.field_of_view()), None)
        polyp, empty = [features(DEMO_POLYP_FRAME + n) for n in range(4)], features(0)
    missed = replace(polyp[2], logits=np.full_like(empty.logits, -5))
    labels = pseudo_labels.smooth_over_time([*polyp[:2], missed, polyp[3]])
    truth = polyp[2].mask(polyp[2].logits)
    assert labels[2][1] == "pseudo" and (labels[2][0] ^ truth).sum() < 0.3 * truth.sum()
    flicker = replace(empty, logits=polyp[0].logits.clip(max=1))
    assert [(m.any(), b) for m, b in pseudo_labels.smooth_over_time([empty, flicker, empty])] == [
        (False, "pseudo")
    ] * 3


MASK, NOTHING = disc(20, 20, 10, (40, 40)), np.zeros((40, 40), bool)


def examples(count, basis="pseudo", source="a", mask=MASK):
    return [Example(None, mask, basis, source, source, frame, frame // 4) for frame in range(count)]


def sources(*patients):
    recording = SimpleNamespace(times=np.arange(100) / 25, stills=False)
    return [
        TrainingRecording(str(n), "", recording, None, patient=p) for n, p in enumerate(patients)
    ]


def test_frames_are_held_out_by_patient_then_recording_then_block():
    def judged(known):
        pool = [one for source in known for one in examples(50, source=source.key)]
        way = hold_out(pool, known)
        return way, {(one.recording_key, one.frame) for one in pool if one.role == "judge"}, pool

    way, held, _ = judged(sources(*"AABBCCDDEE"))
    assert way == "whole patients" and len(held) == 100 and len({int(s) // 2 for s, _ in held}) == 1
    assert judged(sources(*[""] * 5))[0] == "whole recordings"
    _, held, pool = judged(sources(""))
    assert held == {("0", frame) for frame in range(40, 50)}
    assert max(one.frame for one in pool if one.role == "learn") <= 35
    first, second = sources("", "")
    assert {s for s, _ in judged([replace(first, validation=True), second])[1]} == {"0"}


def held_out(*masks, empty=()):
    return HeldOutMasks(list(masks), list(masks), list(empty))


def test_the_gate_weighs_dice_false_alarms_and_approvals_apart():
    rough = disc(22, 20, 10, (40, 40))
    frames = (
        examples(5, "checked")
        + examples(5, "checked", mask=NOTHING)
        + examples(9, "approved", mask=rough)
    )
    parent = held_out(*[rough] * 5, *[NOTHING] * 5, *[rough] * 9)
    better = judge(frames, parent, held_out(*[MASK] * 5, *[NOTHING] * 5, *[MASK] * 9), "")
    assert better.recommended and better.evidence == "checked" and better.rows[2].change < 0
    eager = judge(frames, parent, held_out(*[MASK] * 6, *[NOTHING] * 4, *[MASK] * 9), "")
    assert not eager.recommended and "more false alarms" in eager.headline
    assert "no better" in judge(frames, parent, parent, "").headline
    polyps_only = judge(frames[:5], held_out(*[rough] * 5), held_out(*[MASK] * 5), "")
    assert polyps_only.recommended and "may have risen" in polyps_only.basis
    assert "may have risen" not in better.basis


def test_without_labels_the_gate_sees_lost_findings_and_stray_masks():
    frames, clean = examples(12), [NOTHING] * 12
    parent = held_out(*[MASK] * 12, empty=clean)
    lost = judge(frames, parent, held_out(*[MASK] * 8, *[NOTHING] * 4, empty=clean), "")
    assert lost.evidence == "indirect" and "loses 33% of the findings" in lost.headline
    stray = held_out(*[MASK] * 12, empty=[MASK] * 3 + clean[3:])
    assert "flags more places" in judge(frames, parent, stray, "").headline
    assert judge(frames, stray, parent, "").recommended
    doubtful = frames + examples(6, "unsure")
    quiet, eager = (held_out(*[MASK] * 12, *[mask] * 6) for mask in (NOTHING, MASK))
    assert "flags more frames" in judge(doubtful, quiet, eager, "").headline


RELEASED_VERDICT = """{
    "recommended": true, "evidence": "checked", "held_out_by": "whole patients", "frames": 19,
    "reasons": ["Its masks fit the checked ones better."],
    "rows": [
        ["Dice on checked frames", 0.8, 0.9, 5],
        ["False alarms on checked frames", 0.2, 0.2, 5],
        ["Dice on unedited approvals (favours their model)", 1.0, 0.9, 9],
        ["Agreement across views", 0.9, 0.9, 14],
        ["Agreement across time", 0.7, 0.8, 10],
        ["Agreement with the careful, tracked masks", 0.9, 0.9, 4],
        ["Share of frames flagged", 0.7, 0.7, 19],
        ["Flagged where no polyp is thought to be", 0.1, 0.1, 8],
        ["Share of the parent's findings lost", 0.0, 0.0, 3]
    ]
}"""


def test_a_released_verdict_reads_whatever_the_captions_say(monkeypatch):
    monkeypatch.setattr(verdicts, "_CAPTIONS", dict.fromkeys(Metric, "Reworded"))
    stored = json.loads(RELEASED_VERDICT)
    verdict = Verdict.of(ModelHeader(MastSettings(), record={"verdict": stored}))
    assert [row.metric for row in verdict.rows] == list(Metric)
    assert {row.name for row in verdict.rows} == {"Reworded"}
    assert verdict.headline.startswith("The new model is recommended. Its masks fit")
    assert "may have risen" not in verdict.basis
    assert "may have risen" in replace(verdict, rows=verdict.rows[:1]).basis
    assert json.loads(json.dumps(asdict(verdict))) == stored


def test_a_pool_keeps_the_keys_that_released_checkpoints_have(tmp_path):
    Pool([Example(NOTHING, MASK, "pseudo", "key", "a", 7, 1)], "").save(tmp_path / "pool.npz")
    with np.load(tmp_path / "pool.npz") as stored:
        (facts,) = json.loads(stored["facts"].item())[1]
    assert set(facts) == {"picture", "mask", "basis", "source", "name", "frame", "run", "role"}
    assert Pool.load(tmp_path / "pool.npz").examples[0].recording_key == "key"


def test_the_share_done_follows_the_stage_and_not_its_caption():
    stages = dict.fromkeys(Stage, 10.0)
    assert share_done(stages, Stage.MATCHING.progress(1, 2)._replace(stage="Other")) == 25 / 60
    assert share_done(stages, Progress("Training", 1, 2)) is None

import errno
import json
import shutil
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
import torch

from polypengine.adaptation.adapt import adapt, resume
from polypengine.adaptation.gallery import gallery_folder, read_gallery
from polypengine.adaptation.objective import AdaptationObjective
from polypengine.adaptation.plan import ON_CPU, AdaptStage, share_done
from polypengine.adaptation.pool import Pool
from polypengine.adaptation.recordings import (
    CheckedFrame,
    labelled_recordings,
)
from polypengine.adaptation.suggestions import suggest
from polypengine.adaptation.verdict import Topic, Verdict
from polypengine.datasets import find_sets
from polypengine.errors import UserError
from polypengine.evaluation.overlap import dice
from polypengine.evaluation.segmentation import evaluate
from polypengine.inference.segmenter import Segmenter
from polypengine.mast.settings import MastSettings
from polypengine.mast.split import SplitModel
from polypengine.models.header import fingerprint, read_header
from polypengine.models.model_file import load_model
from polypengine.models.reference_set import ReferenceSet, blank_pictures, reference_path
from polypengine.progress import Progress, ignore_progress
from polypengine.shipped import MODEL, resource
from polypengine.training.recipe import Recipe
from polypengine.training.train import train
from polypengine.uniam.parts import PARTS
from tests.support.clips import write_images, write_set

pytestmark = pytest.mark.slow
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
        "rehearsal",
    }
    listed = {one.file for one in read_gallery(tmp_path / "whole")}
    assert listed and listed == {
        path.name for path in gallery_folder(tmp_path / "whole").glob("*.png")
    }
    assert list(dict.fromkeys(p.stage_id for p in seen)) == list(AdaptStage)

    def crash(progress):
        if (progress.stage_id, progress.done) == (AdaptStage.TRAINING, 3):
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        run(world, tmp_path / "cut", on_progress=crash)
    assert not (tmp_path / "cut").exists()
    seen.clear()
    resume(tmp_path / "cut", CPU, seen.append)
    assert [p.done for p in seen if p.stage_id is AdaptStage.TRAINING] == [4, 5, 6]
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
    ("how", "reason"), [("elsewhere", "lie elsewhere"), ("empty", "has forgotten")]
)
def test_the_gate_advises_against_wrong_labels(world, tmp_path, how, reason):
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


def test_the_presence_score_is_set_so_that_an_eager_model_flags_no_more(
    world, tmp_path, monkeypatch
):
    def make_eager(network, *_):
        network.finish.presence.shift(5)

    monkeypatch.setattr("polypengine.adaptation.adapt.fit", make_eager)
    header = run(world, tmp_path / "m", plan=replace(SHORT, kept=1))
    assert header.record["presence_shift"] == pytest.approx(-5, abs=1.5)
    old, new = (
        evaluate(find_sets([world.target])[0], Segmenter(model, CPU, float32=True), 0.5).figures
        for model in (world.model, tmp_path / "m")
    )
    assert new["false_alarm_rate"] <= old["false_alarm_rate"] and new["dice"] > old["dice"] - 0.05
    assert "too close to tell" in Verdict.of(header).headline


def test_a_change_that_forgets_the_reference_set_is_mostly_taken_back(world, tmp_path, monkeypatch):
    def shrink_masks(network, *_):
        network.finish.edges.score.bias.data -= 32

    monkeypatch.setattr("polypengine.adaptation.adapt.fit", shrink_masks)
    header = run(world, tmp_path / "m", world.labelled, SHORT.sized(0, None))
    old, new = (load_model(p)[0].finish.edges.score.bias for p in (world.model, tmp_path / "m"))
    assert header.record["kept"] == 0.0625 and (new - old).item() == pytest.approx(-2, abs=0.01)
    assert "forgotten" in Verdict.of(header).headline


@pytest.mark.parametrize("has_reference", [True, False])
def test_with_polyps_alone_only_the_reference_set_measures_false_alarms(
    world, tmp_path, has_reference
):
    model = shutil.copy(world.model, tmp_path / "copy.safetensors")
    if has_reference:
        shutil.copy(reference_path(world.model), reference_path(model))
    labels = {index: label for index, label in world.labelled.labels.items() if label.load}
    recording = replace(world.labelled, labels=labels)
    verdict = Verdict.of(adapt([recording], model, model, tmp_path / "m", SHORT.sized(0, 2), CPU))
    assert (Topic.FALSE_ALARMS in {bar.topic for bar in verdict.bars}) == has_reference
    assert ("could not be measured" in verdict.headline) != has_reference


def test_the_reference_set_fits_the_shipped_model_and_holds_both_kinds_in_each_half():
    model = SplitModel(load_model(resource(MODEL))[0])
    reference = ReferenceSet.find(model.frozen_hash, [resource(MODEL)])
    assert ReferenceSet.find("another encoder", [resource(MODEL)]) is None
    for half in (reference.rehearsed, reference.held_out):
        assert reference.masks[list(half)].any(axis=(1, 2)).mean() == 0.5
    logits, _ = model.predict(blank_pictures(1, 336), reference.states([1]))
    assert dice(logits[0].numpy() > 0, reference.masks[1]) > 0.9


def test_a_damaged_reference_set_is_named(world, tmp_path):
    model, data = shutil.copy(world.model, tmp_path / "c"), reference_path(world.model).read_bytes()
    reference_path(model).write_bytes(data[: len(data) // 2])
    with pytest.raises(UserError, match=r"c\.reference.*damaged"):
        adapt([world.labelled], model, model, tmp_path / "m", SHORT.sized(0, 2), CPU)
    assert not (tmp_path / "m").exists()


def test_suggest_prints_usable_unchecked_frames_and_trains_nothing(world, tmp_path, cli):
    images = shutil.copytree(world.target / "images", tmp_path / "site/images")
    write_images(images, {"zz-dark.png": np.zeros((64, 64, 3), np.uint8)})
    words = "adapt", images, "--stills", "--model", world.model, "--suggest"
    code, out, _ = cli(*words, 8, "--json")
    frames = json.loads(out)["frames"]
    assert code == 0 and len({one["file"] for one in frames}) == 8
    assert {one["detection"] for one in frames} == {True, False}
    assert {one["recording"] for one in frames} == {"site"}
    everything = cli(*words, 100)[1]
    assert frames[0]["file"] in everything and "zz-dark" not in everything
    assert [path.name for path in tmp_path.iterdir() if path.name != "home"] == ["site"]

    checked = replace(world.unlabelled, labels=dict.fromkeys(range(20), CheckedFrame(None)))
    assert min(one.frame for one in suggest([checked], world.model, world.model, 8, CPU)) >= 20
    with pytest.raises(UserError, match="no unchecked frame"):
        suggest([world.labelled], world.model, world.model, 8, CPU)


def test_a_run_that_the_last_release_left_still_resumes(world, tmp_path):
    def crash(progress):
        if progress.stage_id is AdaptStage.TRAINING:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        run(world, tmp_path / "m", on_progress=crash)
    note = tmp_path / "m.checkpoint/run.json"
    stored = json.loads(note.read_text())
    del stored["plan"]["rehearsal"]
    note.write_text(json.dumps(stored))
    assert Verdict.of(resume(tmp_path / "m", CPU)).bars


def test_a_released_checkpoints_pool_loads(tmp_path):
    facts = {"basis": "pseudo", "source": "key", "name": "a", "frame": 7, "run": 1, "role": "judge"}
    blank = np.zeros((1, 4, 4))
    np.savez(tmp_path / "pool.npz", pictures=blank, masks=blank, facts=json.dumps(["", [facts]]))
    (example,) = Pool.load(tmp_path / "pool.npz").examples
    assert (example.recording_key, example.role, example.in_lesion) == ("key", "judge", False)


def test_the_share_done_follows_the_stage_and_not_its_caption():
    stages = dict.fromkeys(AdaptStage, 10.0)
    assert share_done(stages, AdaptStage.MATCHING.progress(1, 2)._replace(stage="Other")) == 25 / 60
    assert share_done(stages, Progress("Training", 1, 2)) is None

"""Training and adaptation on the pretend card."""

from dataclasses import replace
from functools import partial

import pytest
import torch

from polypengine.adaptation.adapt import adapt, resume
from polypengine.adaptation.plan import ON_GPU, AdaptStage
from polypengine.adaptation.recordings import labelled_recordings
from polypengine.errors import UserError
from polypengine.evaluation.segmentation import evaluate
from polypengine.inference.segmenter import Segmenter
from polypengine.models.header import read_header
from polypengine.models.model_file import load_model
from polypengine.training.recipe import Recipe
from polypengine.training.train import train
from tests.support.pretend_gpu import CPU, CUDA, PretendGpu, fatal_error, out_of_memory

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("no_warm_up")]
FULL = Recipe(steps=1, batch_size=2, head_rate=1e-3, encoder_rate=1e-4)
FROZEN = replace(FULL, encoder_rate=0, cached_pairs=4)
PLAN = replace(ON_GPU.sized(16, 2), batch_size=2, views=4)


@pytest.fixture(autouse=True)
def no_loader_processes(monkeypatch):
    monkeypatch.setattr("os.cpu_count", lambda: 1)


def losses_of_training(discs, model, out, recipe, device, on_progress=lambda progress: None):
    losses = []

    def note(progress):
        losses.extend([] if progress.loss is None else [progress.loss])
        on_progress(progress)

    settings = read_header(model).settings
    train(discs, out, settings, recipe, start=model, device=device, on_progress=note)
    return losses


def changed(model, other):
    before, after = (load_model(path)[0].state_dict() for path in (model, other))
    return {name.split(".")[0] for name in before if not torch.equal(before[name], after[name])}


@pytest.mark.parametrize(
    ("recipe", "bfloat16"),
    [(FULL, True), (FULL, False), (FROZEN, True)],
    ids=["bfloat16", "float16", "frozen"],
)
def test_training_has_the_cpus_loss_and_writes_a_model(
    card, discs, tiny_model, tmp_path, monkeypatch, recipe, bfloat16
):
    card.has_bfloat16 = bfloat16
    # From its usual start, the loss scale overflows float16 and the first steps are skipped.
    monkeypatch.setattr(torch.amp, "GradScaler", partial(torch.amp.GradScaler, init_scale=64))
    on_gpu, on_cpu = (
        losses_of_training(discs, tiny_model, tmp_path / device.type, recipe, device)
        for device in (CUDA, CPU)
    )
    assert on_gpu[0] == pytest.approx(on_cpu[0], rel=0.05)
    assert read_header(tmp_path / "cuda").record["device"] == "cuda"
    assert ("encoder" in changed(tiny_model, tmp_path / "cuda")) == (recipe is FULL)


def test_a_step_that_does_not_fit_is_split_and_one_that_never_fits_is_explained(
    card, discs, tiny_model, tmp_path
):
    def fail_once():
        card.before_call = lambda name: None
        return out_of_memory()

    card.refuse("convolution_backward", fail_once)
    assert losses_of_training(discs, tiny_model, tmp_path / "split", FULL, CUDA)
    card.refuse("convolution_backward", out_of_memory)
    with pytest.raises(UserError, match="too little free memory"):
        losses_of_training(discs, tiny_model, tmp_path / "never", FULL, CUDA)


def test_an_adaptation_that_a_fatal_error_ends_can_be_resumed(
    card, discs, tiny_model, tmp_path, monkeypatch
):
    monkeypatch.setattr("polypengine.adaptation.adapt._CHECKPOINT_SECONDS", 0)
    (labelled,) = labelled_recordings(discs)
    recordings, out, seen = [replace(labelled, labels={})], tmp_path / "adapted", []

    def fail_in_second_step(progress):
        if progress.stage_id == AdaptStage.TRAINING:
            card.fail(fatal_error, after=100)

    with pytest.raises((RuntimeError, UserError), match="illegal memory access"):
        adapt(recordings, tiny_model, tiny_model, out, PLAN, CUDA, fail_in_second_step)
    assert not out.exists()
    with PretendGpu().installed():
        assert resume(out, CUDA, seen.append).record["device"] == "cuda"
    assert [one.done for one in seen if one.stage_id == AdaptStage.TRAINING] == [2]
    assert "encoder" in changed(tiny_model, out)
    assert evaluate(discs[0], Segmenter(out, CPU, float32=True), 0.5).figures["dice"] > 0.7

import json
import subprocess
import sys
import time
from dataclasses import replace

import numpy as np
import pytest
import torch
from PIL import Image
from safetensors.torch import load_file

from polypengine.datasets import find_sets
from polypengine.errors import InputError, UserError
from polypengine.evaluation.segmentation import evaluate
from polypengine.inference.segmenter import Segmenter
from polypengine.mast.loss import structure_loss
from polypengine.mast.network import Mast
from polypengine.mast.settings import MastSettings
from polypengine.progress import ignore_progress
from polypengine.shipped import MODEL, resource
from polypengine.training.loop import Schedule, fit
from polypengine.training.pairs import Pairs
from polypengine.training.recipe import Recipe
from polypengine.training.train import train
from tests.support.clips import write_set

pytestmark = pytest.mark.slow
TINY = MastSettings("vit_tiny_patch16_224", 64)
FULL = Recipe(steps=4, batch_size=2, head_rate=1e-3, encoder_rate=1e-4)
FROZEN = replace(FULL, encoder_rate=0, cached_pairs=6)
CPU = torch.device("cpu")


@pytest.fixture
def stills(tmp_path):
    write_set(tmp_path / "stills/images", tmp_path / "stills/masks", 12)
    return tmp_path / "stills"


def test_all_three_layouts_and_a_folder_of_sets(tmp_path, stills):
    for clip in ("seq2", "seq10"):
        write_set(tmp_path / f"video/{clip}/images", tmp_path / f"video/{clip}/masks", 11)
        for level in ("Easy", "Hard"):
            write_set(
                *(tmp_path / f"SUN/{level}/Unseen/{kind}/{clip}" for kind in ("Frame", "GT")), 3
            )
    sets = {one.name: one for one in find_sets([tmp_path])}
    sizes = {name: [len(clip.samples) for clip in one.clips] for name, one in sets.items()}
    assert sizes == {
        "stills": [1] * 12,
        "video": [11, 11],
        "Easy_Unseen": [3, 3],
        "Hard_Unseen": [3, 3],
    }
    assert [sample.image.stem for sample in sets["video"].clips[0].samples][-3:] == ["8", "9", "10"]


def test_a_mask_that_is_missing_extra_or_of_another_size_is_named(stills, tmp_path):
    Image.new("L", (5, 5)).save(stills / "masks/7.png")
    with pytest.raises(InputError, match=r"7\.png: the mask is 5x5, but its frame is 96x80"):
        train(find_sets([stills]), tmp_path / "m", TINY, FULL, start="random", device=CPU)
    (stills / "masks/7.png").rename(stills / "masks/70.png")
    with pytest.raises(InputError, match=r"7\.jpg: no mask"):
        find_sets([stills])
    (stills / "images/7.jpg").unlink()
    with pytest.raises(InputError, match=r"70\.png: no frame"):
        find_sets([stills])


def test_augmented_masks_stay_on_their_polyps_and_depend_only_on_the_seed(stills):
    pairs, again, other = (Pairs(find_sets([stills]), TINY, seed) for seed in (1, 1, 2))
    assert torch.equal(pairs[9][0], again[9][0]) and not torch.equal(pairs[9][0], other[9][0])
    brighter = []
    for number in range(40):
        for picture, mask in zip(*pairs[number], strict=True):
            green, inside = picture[..., 1].float(), mask[0] > 127
            if inside.sum() > 150:
                brighter.append(green[inside].mean() > 1.4 * green[~inside].mean())
    assert len(brighter) > 30 and np.mean(brighter) > 0.9


def test_the_reference_is_delta_frames_earlier(tmp_path):
    write_set(tmp_path / "v/a/images", tmp_path / "v/a/masks", 4)  # only the last has no polyp
    for delta, expected in ((0, False), (2, True)):
        pairs = Pairs(find_sets([tmp_path / "v"]), replace(TINY, interval=delta), 0)
        areas = [pairs[number][1].sum(dim=(1, 2, 3)) / 255 for number in range(16)]
        assert any(anchor == 0 and reference > 200 for anchor, reference in areas) == expected


def test_frozen_training_learns_and_leaves_the_encoder_alone(stills, tmp_path):
    sets, out = find_sets([stills]), tmp_path / "m.safetensors"
    recipe = Recipe(steps=60, batch_size=4, head_rate=3e-3, encoder_rate=0, cached_pairs=40)
    train(sets, out, MastSettings(input_size=112), recipe, start=resource(MODEL), device=CPU)
    assert evaluate(sets[0], Segmenter(out, CPU), 0.5).figures["dice"] > 0.8
    key = "encoder.backbone.blocks.11.mlp.fc2.weight"
    assert torch.equal(load_file(out)[key], load_file(resource(MODEL))[key])
    left = {path.name for path in tmp_path.iterdir()}
    assert left == {"m.safetensors", "m.safetensors.reference", "stills"}


@pytest.mark.parametrize("recipe", [FULL, FROZEN], ids=["full", "frozen"])
def test_an_interrupted_run_ends_with_the_same_weights(stills, tmp_path, recipe):
    def run(name, recipe=recipe, stop_at=None):
        def on_progress(progress):
            if progress.stage == "Training":
                steps.append(progress.done)
                if progress.done == stop_at:
                    raise KeyboardInterrupt

        steps = []
        train(
            find_sets([stills]),
            tmp_path / name,
            TINY,
            recipe,
            start="random",
            device=CPU,
            checkpoint_seconds=0,
            on_progress=on_progress,
        )
        return steps

    run("straight")
    with pytest.raises(KeyboardInterrupt):
        run("resumed", stop_at=2)
    with pytest.raises(InputError, match="other data or settings"):
        run("resumed", replace(recipe, seed=1))
    assert run("resumed") == [3, 4]
    run("reseeded", replace(recipe, seed=1))
    files = [(tmp_path / name).read_bytes() for name in ("straight", "resumed", "reseeded")]
    assert files[0] == files[1] != files[2]


def test_the_command_resumes_after_a_kill(stills, tmp_path, cli):
    words = [
        "train",
        stills,
        "--encoder",
        TINY.encoder,
        "--size",
        64,
        "--init",
        "random",
        "--steps",
        25,
    ]
    words += [
        "--batch-size",
        2,
        "--no-frozen",
        "--lambda",
        0.5,
        "--delta",
        1,
        "--device",
        "cpu",
        "--json",
    ]
    killed = [*words, "--out", tmp_path / "a", "--checkpoint-seconds", 0]
    with subprocess.Popen([sys.executable, "-m", "polypstudio", *map(str, killed)]) as process:
        while not (tmp_path / "a.checkpoint/state.pt").exists() and process.poll() is None:
            time.sleep(0.02)
        process.kill()
    assert not (tmp_path / "a").exists()
    code, out, _ = cli(*words, "--out", tmp_path / "a")
    assert code == 0 and json.loads(out)["settings"]["mutual_weight"] == 0.5
    assert cli(*words, "--out", tmp_path / "b")[0] == 0
    assert (tmp_path / "a").read_bytes() == (tmp_path / "b").read_bytes()


def test_a_loss_that_blows_up_writes_no_model(stills, tmp_path):
    with pytest.raises(UserError, match="stopped being a number"):
        train(
            find_sets([stills]),
            tmp_path / "m",
            TINY,
            replace(FULL, head_rate=1e30),
            start="random",
            device=CPU,
        )
    assert not (tmp_path / "m").exists()


def test_the_paired_pass_and_the_loss_work_under_autocast():
    network, pictures = Mast(TINY), torch.randint(0, 256, (2, 64, 64, 3), dtype=torch.uint8)
    with torch.autocast("cpu", torch.bfloat16):
        loss = structure_loss(network(pictures, pictures), torch.ones(4, 1, 64, 64))
    loss.backward()
    assert loss.dtype == torch.float32 and all(
        p.grad.isfinite().all() for p in network.parameters()
    )


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")
@pytest.mark.parametrize("recipe", [FULL, FROZEN], ids=["full", "frozen"])
def test_training_on_cuda(stills, tmp_path, recipe):
    header = train(
        find_sets([stills]),
        tmp_path / "m",
        TINY,
        recipe,
        start="random",
        device=torch.device("cuda"),
    )
    assert header.record["device"] == "cuda" and Segmenter(tmp_path / "m", CPU).header == header


@pytest.mark.skipif(sys.platform == "win32", reason="torchrun's store needs libuv, which it lacks")
def test_two_processes_under_torchrun_train_one_model(stills, tmp_path):
    words = ["train", stills, "--encoder", TINY.encoder, "--size", 64, "--init", "random"]
    words += ["--steps", 3, "--batch-size", 4, "--no-frozen", "--device", "cpu", "--json"]
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node", 2]
    torchrun += [
        "--rdzv-backend",
        "c10d",
        "--rdzv-endpoint",
        "127.0.0.1:0",
        "--local-addr",
        "127.0.0.1",
    ]
    command = [*torchrun, "-m", "polypstudio", *words, "--out", tmp_path / "m"]
    result = subprocess.run(list(map(str, command)), capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    assert json.loads(result.stdout)["record"]["recipe"]["batch_size"] == 4, "only one reports"
    torch.manual_seed(0)
    name = "encoder.backbone.blocks.11.mlp.fc1.weight"
    moved = load_file(tmp_path / "m")[name] - Mast(TINY).state_dict()[name]
    assert 1e-5 < moved.abs().mean() < 1e-3 and not (tmp_path / "m.checkpoint").exists()


def test_a_batch_that_does_not_fit_is_taken_in_pieces_with_the_same_result(tmp_path):
    class Cramped:
        def __init__(self, room):
            self.room = room

        def batches(self, steps):
            return ([torch.arange(8.0) + step] for step in steps)

        def loss(self, network, batch):
            if len(batch[0]) > self.room:
                raise torch.OutOfMemoryError
            return (network.attention.position[:, :1] * batch[0] - 1).square().mean()

    def learnt(room):
        torch.manual_seed(0)
        network = Mast(TINY)
        fit(network, Cramped(room), Schedule(3, 0.01, 0, 0), tmp_path / str(room), ignore_progress)
        return network.attention.position

    assert torch.allclose(learnt(8), learnt(2), atol=1e-6)
    with pytest.raises(UserError, match="too little free memory"):
        learnt(0)

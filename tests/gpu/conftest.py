"""The pretend card, and a tiny model that finds pale discs."""

import numpy as np
import pytest
import timm
import torch
from timm.models.vision_transformer import VisionTransformer

from polypengine.datasets import find_sets
from polypengine.mast.settings import MastSettings
from polypengine.media.opening import open_recording
from polypengine.training.recipe import Recipe
from polypengine.training.train import train
from tests.support import pretend_gpu
from tests.support.clips import disc, write_images, write_set
from tests.support.shared import made_once


@timm.models.register_model
def vit_for_tests(pretrained=False, img_size=64, num_classes=0, drop_path_rate=0.0, **_):
    """The card's cost is for each kernel, so this has few of them."""
    shape = {"patch_size": 8, "embed_dim": 48, "depth": 5, "num_heads": 2}
    return VisionTransformer(
        img_size, num_classes=num_classes, drop_path_rate=drop_path_rate, **shape
    )


@pytest.fixture
def card():
    if reason := pretend_gpu.unavailable():
        pytest.skip(reason)
    with pretend_gpu.PretendGpu().installed() as card:
        yield card
    assert not card.faults


@pytest.fixture
def no_warm_up(monkeypatch):
    """A pretend capture needs no passes before it, and they are two thirds of its cost."""
    monkeypatch.setattr("polypengine.inference.cuda_graphs._WARM_UP_PASSES", 0)


@pytest.fixture(scope="session")
def discs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("discs")
    write_set(folder / "images", folder / "masks", 32)
    return find_sets([folder])


@pytest.fixture(scope="session")
def tiny_model(discs):
    settings = MastSettings("vit_for_tests", 64, finish=True)
    recipe = Recipe(steps=50, batch_size=4, head_rate=4e-3, encoder_rate=0, cached_pairs=100)

    def fill(folder):
        cpu = torch.device("cpu")
        train(discs, folder / "m.safetensors", settings, recipe, start="random", device=cpu)

    return made_once("tiny-model", fill) / "m.safetensors"


@pytest.fixture(scope="session")
def clip(tmp_path_factory):
    """40 frames. A disc crosses the picture in the first 30."""
    rng, pictures = np.random.default_rng(0), {}
    for index in range(40):
        mask = disc(28 + index, 40 + 8 * np.sin(index / 3), 18, (96, 80)) & (index < 30)
        picture = np.where(mask[..., None], (230, 190, 150), (150, 60, 50))
        pictures[f"{index}.png"] = (picture + rng.integers(-15, 15, picture.shape)).astype(np.uint8)
    return open_recording(write_images(tmp_path_factory.mktemp("clip"), pictures))

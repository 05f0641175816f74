"""Loading a model, keeping its conversion, and sharing it between threads."""

import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch

from polypengine.inference import segmenter as loading
from polypengine.inference.onnx_backend import OnnxBackend
from polypengine.inference.segmenter import FrameInput, Segmenter
from polypengine.inference.torch_backend import LARGEST_BATCH
from polypengine.mast.network import Mast
from polypengine.mast.settings import MastSettings
from polypengine.media.field_of_view import Box
from polypengine.models.header import ModelHeader
from polypengine.models.model_file import save_model

CPU = torch.device("cpu")
NOISE = np.random.default_rng(0).integers(0, 256, (20, 8, 8, 3), np.uint8)
FRAMES = [FrameInput(one.repeat(9, 0).repeat(9, 1), Box(0, 0, 72, 72)) for one in NOISE]


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    torch.manual_seed(0)
    settings, path = MastSettings("vit_tiny_patch16_224", 64), tmp_path_factory.mktemp("m") / "m"
    save_model(path, Mast(settings), ModelHeader(settings))
    return path


@pytest.mark.slow
def test_a_conversion_is_kept_and_a_damaged_one_is_made_again(model, tmp_path, monkeypatch):
    def logits():
        loading._converted.clear()
        loaded = Segmenter(model, CPU, pytest.fail, conversions=tmp_path)
        return loaded.analyse(*FRAMES[0], None).output.logits

    first = logits()
    (kept,) = tmp_path.glob("*/*")
    whole = kept.read_bytes()
    middle = len(whole) // 2
    kept.write_bytes(whole[:middle] + bytes(4096) + whole[middle + 4096 :])
    assert OnnxBackend.from_saved(kept.parent, 64) is None, "zeroed weights are still a valid graph"
    kept.with_name("head-1-127.onnx").write_bytes(b"from the first release")
    assert torch.equal(logits(), first) and [*tmp_path.glob("*/*")] == [kept]
    monkeypatch.setattr(OnnxBackend, "converted", None)
    assert torch.equal(logits(), first)


def test_a_batch_that_is_split_keeps_each_frames_reference(model):
    exact, count = Segmenter(model, CPU, float32=True), len(FRAMES)
    assert count > LARGEST_BATCH
    references = [count - 1 - place for place in range(count)]
    together = exact.analyse_many(FRAMES, references)
    for place in (0, 3, 12, count - 1):
        pair = exact.analyse_many([FRAMES[place], FRAMES[references[place]]], [1, 1])[0]
        assert torch.allclose(together[place].output.attention, pair.output.attention, atol=1e-5)
        unpaired = exact.analyse(*FRAMES[place], None)
        assert not torch.allclose(unpaired.output.attention, pair.output.attention, atol=1e-5)


def test_threads_that_meet_a_failure_together_all_go_on_and_it_is_reported_once(model):
    """Torch's meta device takes the weights, and then fails when a result is fetched."""
    notices, start = [], threading.Barrier(4)
    shared = Segmenter(model, torch.device("meta"), notices.append, float32=True)

    def logits(frame):
        start.wait()
        return shared.analyse(*frame, None).output.logits

    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(logits, FRAMES[:4]))
    assert len(notices) == 1 and shared.device == CPU
    for frame, result in zip(FRAMES, results, strict=False):
        assert torch.equal(result, shared.analyse(*frame, None).output.logits)

"""Segmenting on the pretend card: every mode, CUDA graphs, and failures."""

import gc
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch

from polypengine.evaluation.overlap import dice
from polypengine.inference.modes import MODES, open_stream
from polypengine.inference.segmenter import FrameInput, Segmenter
from polypengine.media.field_of_view import Box
from polypengine.media.images import resize
from polypengine.media.opening import open_recording
from polypengine.shipped import DEMO, DEMO_POLYP_FRAME, MODEL, resource
from tests.support.pretend_gpu import (
    CPU,
    CUDA,
    DEFAULT_STREAM,
    PretendGpu,
    fatal_error,
    out_of_memory,
)

pytestmark = pytest.mark.slow
FIELD = Box(0, 0, 96, 80)


def masks(segmenter, clip, mode="standard", frames=range(40)):
    stream = open_stream(mode, segmenter, lambda i: clip.read(frames[i]), len(frames), FIELD)
    return [one.mask() for one in stream.predictions(len(frames))]


def least_dice(masks, others):
    return min(dice(one, other) for one, other in zip(masks, others, strict=True))


@pytest.fixture(scope="module")
def exact(tiny_model):
    return Segmenter(tiny_model, CPU, float32=True)


@pytest.mark.parametrize("mode", MODES)
def test_each_mode_gives_the_cpus_masks_in_graphs_of_at_most_16_in_one_pool(
    card, tiny_model, exact, clip, mode
):
    gpu = Segmenter(tiny_model, CUDA, pytest.fail)
    found = masks(gpu, clip, mode)
    assert found[5].sum() > 500 and not found[-1].any()
    assert least_dice(found, masks(exact, clip, mode)) > 0.97
    graphs = [graph() for graph in card.graphs]
    assert {graph.batch for graph in graphs} <= {1, 2, 4, 8, 16}
    assert len({graph.pool for graph in graphs}) == 1
    assert gpu._backend.half and gpu._backend.graphs.failure is None


def test_the_shipped_model_keeps_its_mask_and_heatmaps_in_half_precision(card, no_warm_up):
    with open_recording(resource(DEMO)) as demo:
        frame = demo.read(DEMO_POLYP_FRAME), demo.field_of_view()
    gpu = Segmenter(resource(MODEL), CUDA, pytest.fail)
    half, full = (
        one.analyse(*frame, None, tokens=True)
        for one in (gpu, Segmenter(resource(MODEL), CPU, float32=True))
    )
    assert gpu._backend.half and len(card.graphs) == 1
    assert dice(half.prediction.mask(), full.prediction.mask()) > 0.995
    assert abs(half.prediction.heatmaps().mutual - full.prediction.heatmaps().mutual).max() < 0.2
    assert np.corrcoef(half.tokens.ravel(), full.tokens.ravel())[0, 1] > 0.999


def test_the_gpu_sees_the_same_picture_as_the_cpu(card, tiny_model, no_warm_up):
    rng = np.random.default_rng(0)
    crops = [
        rng.integers(0, 256, (*size, 3), np.uint8) for size in ((50, 90), (90, 99), (300, 333))
    ]
    outputs = Segmenter(tiny_model, CUDA, pytest.fail).alone(crops)
    for crop, output in zip(crops, outputs, strict=True):
        assert np.array_equal(output.square.numpy(), resize(crop, 64, 64))


@pytest.mark.parametrize("error", [out_of_memory, fatal_error])
@pytest.mark.parametrize("mode", MODES)
def test_a_failure_at_any_point_ends_with_the_same_masks(
    card, tiny_model, exact, clip, mode, error, monkeypatch
):
    """It fails at the first and last call of each stage, such as a capture, and in between."""
    monkeypatch.setattr("polypengine.inference.cuda_graphs._WARM_UP_PASSES", int(mode == "careful"))
    frames, names = range(28, 32), []
    expected = masks(exact, clip, mode, frames)
    card.before_call = names.append
    masks(Segmenter(tiny_model, CUDA, pytest.fail), clip, mode, frames)
    capture, replay = names.index("capture"), names.index("replay")
    points = {0, 50, capture - 9, capture, capture + 9, replay - 1, replay, replay + 2}
    points = {*points, len(names) - 1} if mode == "careful" else {replay + 2, len(names) - 1}
    for point in sorted(points):
        with PretendGpu().installed() as failing:
            failing.fail(error, after=point)
            notices = []
            segmenter = Segmenter(tiny_model, CUDA, notices.append)
            assert least_dice(masks(segmenter, clip, mode, frames), expected) > 0.9, point
            if error is out_of_memory and point in (capture, capture + 9):
                assert not notices and segmenter._backend.graphs.failure
            else:
                assert len(notices) == 1 and "goes on with the CPU" in notices[0], point
                assert segmenter.device == CPU and failing.allocated == 0, point
            assert torch.cuda.current_stream() is DEFAULT_STREAM and not failing.faults, point


def test_careful_goes_on_frame_by_frame_when_the_card_fills_up(
    card, tiny_model, exact, clip, no_warm_up
):
    """The window asks so, and its stream still holds what the GPU made of earlier frames."""
    notices = []
    gpu = Segmenter(tiny_model, CUDA, notices.append)
    streams = [open_stream("careful", one, clip.read, len(clip), FIELD) for one in (gpu, exact)]
    gc.freeze()  # as the window does, so the weights must go without a garbage collection
    try:
        for index in range(10, 14):
            if index == 11:
                card.refuse("", out_of_memory)
            assert dice(*(one.analyse(index).prediction.mask() for one in streams)) > 0.9
    finally:
        gc.unfreeze()
    assert len(notices) == 1 and "ran out of memory" in notices[0] and card.allocated == 0


@pytest.mark.parametrize("spoilt", [{torch.float16}, {torch.float16, torch.float32}])
def test_results_that_are_not_numbers_lead_to_float32_and_then_to_the_cpu(
    card, tiny_model, exact, clip, spoilt, no_warm_up
):
    card.after_call = lambda name, values: (
        values * torch.nan if "conv" in name and values.dtype in spoilt else values
    )
    notices, frames = [], range(2)
    gpu = Segmenter(tiny_model, CUDA, notices.append)
    assert least_dice(masks(gpu, clip, frames=frames), masks(exact, clip, frames=frames)) > 0.9
    on_cpu = torch.float32 in spoilt
    assert (gpu.device == CPU) == on_cpu and len(notices) == on_cpu


def test_threads_share_a_segmenter_and_capture_one_at_a_time(card, tiny_model, exact, clip):
    shared, other = (Segmenter(tiny_model, CUDA, pytest.fail) for _ in range(2))
    start = threading.Barrier(4)
    card.before_call = lambda name: time.sleep(0.05 * (name in ("capture", "pin_memory")))

    def work(segmenter, index):
        start.wait()
        frame = FrameInput(clip.read(index), FIELD)
        return [segmenter.analyse(*frame, None).prediction.mask() for _ in range(2)]

    with ThreadPoolExecutor(4) as pool:
        found = list(pool.map(work, (shared, shared, shared, other), (0, 9, 18, 27)))
    for index, both in zip((0, 9, 18, 27), found, strict=True):
        expected = exact.analyse(clip.read(index), FIELD, None).prediction.mask()
        assert least_dice(both, [expected] * 2) > 0.97
    assert len(card.graphs) == 2

from dataclasses import replace

import numpy as np
import pytest
import torch

from polypengine.evaluation.overlap import dice
from polypengine.inference.modes import open_stream
from polypengine.inference.onnx_backend import OnnxBackend
from polypengine.inference.prediction import CANDIDATE_LOGIT, Stage
from polypengine.inference.segmenter import FrameInput, Segmenter
from polypengine.inference.temporal import Evidence, corrected
from polypengine.media.field_of_view import Box
from polypengine.media.opening import open_recording
from polypengine.models.header import ModelHeader, read_header
from polypengine.models.model_file import load_model, save_model
from polypengine.shipped import DEMO, MODEL, resource
from polypengine.shipped import DEMO_POLYP_FRAME as POLYP

CPU = torch.device("cpu")
needs_cuda = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")


@pytest.fixture(scope="module")
def frames():
    """Nine frames with the polyp, and then one with none."""
    with open_recording(resource(DEMO)) as demo:
        field = demo.field_of_view()
        return [FrameInput(demo.read(index), field) for index in (*range(POLYP, POLYP + 9), 0)]


def streamed(mode, segmenter, frames):
    stream = open_stream(mode, segmenter, lambda i: frames[i].picture, len(frames), frames[0].field)
    return list(stream.predictions(len(frames)))


def test_int8_gives_float32s_mask_and_heatmaps(segmenter, frames):
    assert isinstance(segmenter._backend, OnnxBackend)
    exact = Segmenter(resource(MODEL), CPU, float32=True)
    quick, slow = (one.analyse_many(frames[:2], [0, 0])[1].prediction for one in (segmenter, exact))
    assert dice(quick.mask(), slow.mask()) > 0.99
    assert abs(quick.heatmaps().mutual - slow.heatmaps().mutual).max() < 0.5


@pytest.mark.slow
def test_a_model_of_the_first_format_still_loads(tmp_path, monkeypatch, frames):
    """It has no `finish` setting, no `source` and no dictionary."""
    network = load_model(resource(MODEL))[0]
    network.finish = None
    stored = read_header(resource(MODEL)).to_metadata()["polypstudio"]
    for new, old in {
        '"format": 2': '"format": 1',
        '"finish": true, ': "",
        ', "source": null': "",
    }.items():
        assert new in stored
        stored = stored.replace(new, old)
    monkeypatch.setattr(ModelHeader, "to_metadata", lambda _: {"polypstudio": stored})
    save_model(tmp_path / "old", network, ModelHeader(network.settings))
    prediction = Segmenter(tmp_path / "old", CPU, pytest.fail).analyse(*frames[0], None).prediction
    assert prediction.logits.shape == (48, 48) and prediction.mask().sum() > 10_000


@pytest.mark.slow
def test_neighbours_restore_a_real_frame_whose_polyp_the_model_misses(segmenter, frames):
    analyses = segmenter.analyse_many(frames[:5], range(5), tokens=True)
    seen, *others = (analysis.prediction for analysis in analyses)
    assert seen.tokens.shape == (24, 24, 64) and seen.tokens.nbytes == 36_864
    assert 40 < abs(seen.tokens.astype(int)).max() < 127, "the int8 range is used, and suffices"
    missed = replace(seen, logits=np.full_like(seen.logits, -18), presence=-3)
    assert not missed.mask().any()
    restored = corrected(Evidence.of(missed), [Evidence.of(one) for one in others])
    assert dice(replace(restored, presence=8).mask(), seen.mask()) > 0.8
    doubted = corrected(Evidence.of(replace(seen, presence=-3)), [Evidence.of(o) for o in others])
    assert dice(doubted.mask(), seen.mask()) > 0.95


@pytest.mark.slow
@pytest.mark.parametrize("float32", [False, True])
def test_the_screen_finds_the_polyp_with_either_back_end(segmenter, frames, float32):
    model = Segmenter(resource(MODEL), CPU, float32=True) if float32 else segmenter
    polyp, empty = model.analyse_many([frames[0], frames[-1]], [0, 1], screen=True)
    full = segmenter.analyse(*frames[0], None).prediction
    assert 0.85 < dice(polyp.prediction.mask(), full.mask()) < 0.99
    assert empty.prediction.score_logit < CANDIDATE_LOGIT


@pytest.mark.slow
def test_fast_gives_nearly_the_full_models_masks_on_the_demo(segmenter, frames):
    fast = streamed("fast", segmenter, frames + frames[-1:] * 7)
    assert [bool(one.mask().any()) for one in fast] == [True] * 9 + [False] * 8
    skipped = next(index for index, one in enumerate(fast) if one.interpolated)
    real = segmenter.analyse(*frames[skipped], None).prediction
    assert skipped < 9 and dice(fast[skipped].mask(), real.mask()) > 0.9


@pytest.mark.slow
def test_careful_is_the_same_in_any_order_and_differs_from_standard(segmenter, frames):
    stream = open_stream("careful", segmenter, lambda i: frames[i].picture, 2, frames[0].field)
    last, standard = stream.analyse(1).prediction, streamed("standard", segmenter, frames[:2])[1]
    assert np.array_equal(last.logits, streamed("careful", segmenter, frames[:2])[1].logits)
    assert (last.stage, standard.stage) == (Stage.CAREFUL, Stage.STANDARD)
    assert 0.9 < dice(last.mask(), standard.mask()) < 1


def test_a_mask_stays_out_of_the_black_corner_that_cuts_a_polyp(segmenter, frames):
    picture, field = frames[0].picture.copy(), frames[0].field
    whole = segmenter.analyse(picture, field, None).prediction.mask()
    rows, columns = np.indices(whole.shape)
    row, column = np.argwhere(whole).mean(axis=0).astype(int)
    field = Box(column - 70, row - 70, field.x + field.width - column + 70, 480 - row + 70)
    picture[rows + columns < row + column - 30] = 0
    prediction = segmenter.analyse(picture, field, None).prediction
    everywhere = replace(prediction, logits=np.full_like(prediction.logits, 48), presence=8)
    assert prediction.mask().sum() > 2000 and everywhere.mask()[row + 20, column + 20]
    for one in (prediction, everywhere):
        assert not one.mask(0.01)[rows + columns < row + column - 33].any()


@needs_cuda
@pytest.mark.parametrize("mode", ["standard", "careful", "fast"])
def test_cuda_graphs_in_half_precision_give_the_cpus_masks(segmenter, frames, mode):
    gpu = Segmenter(resource(MODEL), torch.device("cuda"), pytest.fail)
    pairs = zip(streamed(mode, gpu, frames), streamed(mode, segmenter, frames), strict=True)
    assert min(dice(one.mask(), other.mask()) for one, other in pairs) > 0.97

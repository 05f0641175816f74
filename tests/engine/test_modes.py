from dataclasses import replace

import numpy as np
import pytest
import torch

from polypengine.evaluation.overlap import dice
from polypengine.inference import careful
from polypengine.inference.modes import open_stream
from polypengine.inference.onnx_backend import OnnxBackend
from polypengine.inference.segmenter import Segmenter, Shot
from polypengine.media.opening import open_recording
from polypengine.models.header import ModelHeader, read_header
from polypengine.models.model_file import load_model, save_model
from polypengine.shipped import DEMO, MODEL, resource
from polypengine.shipped import DEMO_POLYP_FRAME as POLYP

CPU = torch.device("cpu")
needs_cuda = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")


@pytest.fixture(scope="module")
def shots():
    """Nine frames with the polyp, and then one with none."""
    with open_recording(resource(DEMO)) as demo:
        field = demo.field_of_view()
        return [Shot(demo.read(index), field) for index in (*range(POLYP, POLYP + 9), 0)]


def streamed(mode, segmenter, shots):
    stream = open_stream(mode, segmenter, lambda i: shots[i].picture, len(shots), shots[0].field)
    return list(stream.predictions(len(shots)))


def test_int8_gives_float32s_mask_and_heatmaps(segmenter, shots):
    assert isinstance(segmenter._backend, OnnxBackend)
    exact = Segmenter(resource(MODEL), CPU, float32=True)
    quick, slow = (one.analyse_many(shots[:2], [0, 0])[1].prediction for one in (segmenter, exact))
    assert dice(quick.mask(), slow.mask()) > 0.99
    assert abs(quick.heatmaps().mutual - slow.heatmaps().mutual).max() < 0.5


def test_a_model_of_the_first_format_still_loads(tmp_path, monkeypatch, shots):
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
    prediction = Segmenter(tmp_path / "old", CPU, pytest.fail).analyse(*shots[0], None).prediction
    assert prediction.logits.shape == (48, 48) and prediction.mask().sum() > 10_000


def test_batches_give_what_single_frames_give(segmenter, shots):
    stream = open_stream("standard", segmenter, lambda i: shots[i].picture, 5, shots[0].field)
    for index, batched in enumerate(streamed("standard", segmenter, shots[:5])):
        assert np.array_equal(stream.analyse(index).prediction.logits, batched.logits)


def test_fast_marks_what_it_interpolates_and_does_not_bridge_a_cut(segmenter, shots):
    fast = streamed("fast", segmenter, shots + shots[-1:] * 7)
    made_up = [index for index, one in enumerate(fast) if one.interpolated]
    assert len(made_up) >= 8 and not {0, 16} & {*made_up}
    assert [bool(one.mask().any()) for one in fast] == [True] * 9 + [False] * 8
    real = segmenter.analyse(*shots[made_up[0]], None).prediction
    assert dice(fast[made_up[0]].mask(), real.mask()) > 0.9


def test_careful_is_the_same_in_any_order_and_neighbours_outvote_one_frame(segmenter, shots):
    stream = open_stream("careful", segmenter, lambda i: shots[i].picture, 3, shots[0].field)
    assert np.array_equal(
        stream.analyse(2).prediction.logits, streamed("careful", segmenter, shots[:3])[2].logits
    )
    looks = [stream._looks[index] for index in range(3)]
    blind = replace(looks[0], logits=np.full_like(looks[0].logits, -3), presence=-3)
    logits, presence = careful.with_neighbours(blind, looks[1:])
    assert presence > 0 and dice(logits > 0, looks[0].logits > 0) > 0.6
    doubtful = replace(looks[0], logits=looks[0].logits.clip(max=1), presence=1)
    assert careful.with_neighbours(doubtful, [blind, blind])[1] < 0


@needs_cuda
@pytest.mark.parametrize("mode", ["standard", "careful", "fast"])
def test_cuda_graphs_in_half_precision_give_the_cpus_masks(segmenter, shots, mode):
    gpu = Segmenter(resource(MODEL), torch.device("cuda"), pytest.fail)
    pairs = zip(streamed(mode, gpu, shots), streamed(mode, segmenter, shots), strict=True)
    assert min(dice(one.mask(), other.mask()) for one, other in pairs) > 0.97

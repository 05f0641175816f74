import numpy as np
import pytest
import torch

from polypengine.inference.segmenter import Segmenter
from polypengine.inference.stream import FrameStream
from polypengine.media.images import resize
from polypengine.media.opening import open_recording
from polypengine.models.model_file import load_model
from polypengine.shipped import DEMO, MODEL, resource
from polypengine.shipped import DEMO_POLYP_FRAME as POLYP


@pytest.fixture(scope="module")
def clip():
    with open_recording(resource(DEMO)) as recording:
        yield recording, recording.field_of_view()


@pytest.fixture(scope="module")
def exact():
    return Segmenter(resource(MODEL), torch.device("cpu"), float32=True)


@pytest.mark.slow
def test_the_stream_encodes_each_frame_once_and_equals_the_paired_pass(exact, clip):
    segmenter = exact
    (recording, field), reads = clip, []
    stream = FrameStream(segmenter, lambda i: reads.append(i) or recording.read(i), field)
    streamed = [stream.analyse(POLYP + i).prediction for i in range(4)][-1]
    assert sorted(reads) == list(range(POLYP - 2, POLYP + 4))

    anchor, reference = (
        torch.tensor(resize(field.crop(recording.read(POLYP + i)), 336, 336))[None] for i in (3, 1)
    )
    with torch.inference_mode():
        paired = load_model(resource(MODEL))[0](anchor, reference)[-1][0, 0].numpy()
    assert stream.analyse(POLYP + 3).output.plain.numpy() == pytest.approx(paired, abs=1e-3)

    sought = FrameStream(segmenter, recording.read, field)
    assert sought.analyse(POLYP + 3, coarse=True).prediction.coarse
    assert np.array_equal(sought.analyse(POLYP + 3).prediction.logits, streamed.logits)


def test_the_mask_has_the_frames_size_and_attention_sits_on_it(segmenter, clip):
    recording, field = clip
    stream = FrameStream(segmenter, recording.read, field)
    analysis = stream.analyse(POLYP)
    mask, maps = analysis.prediction.mask(), analysis.prediction.heatmaps()
    assert mask.shape == (480, 720) and field.x > 150 and not mask[:, : field.x].any()
    assert mask.sum() > 10_000 and analysis.prediction.score > 0.99
    assert analysis.prediction.mask(0.99).sum() < mask.sum() < analysis.prediction.mask(0.01).sum()
    on_polyp = resize(field.crop(mask)[..., None] * np.full(3, 255, np.uint8), 12, 12)[..., 0] > 200
    for heat in (maps.within, maps.mutual, maps.on_reference):
        assert heat.mean() == pytest.approx(1, abs=0.05), "in multiples of uniform attention"
        assert heat[on_polyp].mean() > 2.5
    assert maps.of_kind("mixture", 0.7) == pytest.approx(0.7 * maps.mutual + 0.3 * maps.within)
    assert analysis.attention.at(0.99, 0).within.mean() == pytest.approx(1)

    empty = stream.analyse(0).prediction
    assert not empty.mask().any() and not empty.heat.any()


def test_a_device_that_fails_hands_over_to_the_cpu(segmenter, clip):
    """Torch's meta device takes the weights, and then fails when a result is fetched."""
    (recording, field), notices = clip, []
    failing = Segmenter(resource(MODEL), torch.device("meta"), notices.append)
    result = failing.analyse(recording.read(POLYP), field, None)
    assert np.array_equal(
        result.prediction.logits,
        segmenter.analyse(recording.read(POLYP), field, None).prediction.logits,
    )
    assert (
        failing.device_name == "CPU" and len(notices) == 1 and "goes on with the CPU" in notices[0]
    )


def test_a_gpu_with_no_room_for_the_model_hands_over_to_the_cpu(monkeypatch):
    def full(self, device):
        raise torch.OutOfMemoryError("CUDA out of memory")

    notices = []
    monkeypatch.setattr("polypengine.mast.network.Mast.to", full)
    assert Segmenter(resource(MODEL), torch.device("cuda"), notices.append).device.type == "cpu"
    assert "ran out of memory" in notices[0]


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")
def test_cuda_gives_the_cpus_mask(segmenter, clip):
    (recording, field), notices = clip, []
    gpu = Segmenter(resource(MODEL), torch.device("cuda"), notices.append)
    masks = [
        s.analyse(recording.read(POLYP), field, None).prediction.mask() for s in (gpu, segmenter)
    ]
    assert not notices and (masks[0] != masks[1]).sum() < 0.01 * masks[1].sum()

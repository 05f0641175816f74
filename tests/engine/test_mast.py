import json
from dataclasses import replace

import numpy as np
import pytest
import torch
from safetensors.torch import load_file, save_file

from polypengine.errors import InputError, UserError
from polypengine.mast.attention import MixtureAttention
from polypengine.mast.loss import structure_loss
from polypengine.mast.network import Mast
from polypengine.mast.settings import ENCODERS, MastSettings
from polypengine.models.header import ModelHeader, read_header, read_metadata
from polypengine.models.model_file import load_encoder_weights, load_model, save_model
from polypengine.shipped import MODEL, resource

TINY = MastSettings("vit_tiny_patch16_224", 64)


def pictures(count, side=64, seed=0):
    generator = torch.Generator().manual_seed(seed)
    return torch.randint(0, 256, (count, side, side, 3), dtype=torch.uint8, generator=generator)


@pytest.mark.parametrize("weight", [0, 0.7, 1])
def test_attention_is_algorithm_1(weight):
    torch.manual_seed(0)
    module = MixtureAttention(3, weight).requires_grad_(False)
    anchor, reference = torch.randn(2, 1, 32, 3, 3)
    e_a, e_r = (module.embed(deep)[0].T.double().numpy() for deep in (anchor, reference))

    def softmax(block):  # each column is one query
        return np.exp(block) / np.exp(block).sum(axis=0)

    a = np.hstack([e_r, e_a]).T @ np.hstack([e_a, e_r]) / np.sqrt(64)
    (a_ra, a_rr), (a_aa, a_ar) = (np.hsplit(half, 2) for half in np.vsplit(a, 2))
    z_a = weight * e_r @ softmax(a_ra) + (1 - weight) * e_a @ softmax(a_aa)
    z_r = weight * e_a @ softmax(a_ar) + (1 - weight) * e_r @ softmax(a_rr)

    back = module.project_back.weight[..., 0, 0].numpy(), module.project_back.bias[:, None].numpy()
    for own, other, z in ((anchor, reference, z_a), (reference, anchor, z_r)):
        expected = own[0].flatten(1).numpy() + back[0] @ z + back[1]
        assert module(own, other)[0][0].flatten(1).numpy() == pytest.approx(expected, abs=1e-4)
    for block, matrix in zip(module(anchor, reference)[1], (a_aa, a_ra, a_ar), strict=True):
        assert block[0].numpy() == pytest.approx(softmax(matrix).T, abs=1e-5)


@pytest.mark.parametrize(
    "settings",
    [
        TINY,
        replace(TINY, attention=False),
        replace(TINY, shared_weights=False),
        MastSettings(ENCODERS["pvt"], 64),
        MastSettings(ENCODERS["res2net"], 96),
    ],
    ids=str,
)
@pytest.mark.slow
def test_every_variant_trains_all_its_weights_and_streams_like_the_paired_pass(settings):
    torch.manual_seed(0)
    network, side = Mast(settings), settings.input_size
    anchors, references = pictures(2, side), pictures(2, side, seed=1)
    outputs = network(anchors, references)
    assert [len(output) for output in outputs] == [4] * 4
    structure_loss(outputs, torch.rand(4, 1, side, side).round()).backward()
    assert [name for name, p in network.named_parameters() if p.grad is None] == []
    torch.optim.Adam(network.parameters(), 1e-3).step()  # so that unshared branches differ

    with torch.inference_mode():
        paired = network.eval()(anchors, references)[-1][:2]
        streamed = network.decode(
            network.encode(anchors).levels, network.encode(references).as_reference
        )
        alone = network(anchors, anchors)[-1][:2]
    torch.testing.assert_close(streamed[0][-1], paired, atol=1e-4, rtol=1e-4)
    assert torch.equal(alone, paired) == (not settings.attention)


def test_the_loss_is_equation_10():
    rng = np.random.default_rng(0)
    mask, logits = np.zeros((40, 40)), rng.normal(size=(40, 40))
    mask[5:25, 10:30] = 1
    windows = np.lib.stride_tricks.sliding_window_view(np.pad(mask, 15), (31, 31))
    weights, p = 1 + 5 * abs(windows.mean(axis=(2, 3)) - mask), 1 / (1 + np.exp(-logits))
    entropy = -(weights * (mask * np.log(p) + (1 - mask) * np.log(1 - p))).sum() / weights.sum()
    iou = ((weights * p * mask).sum() + 1) / ((weights * (p + mask - p * mask)).sum() + 1)
    as_batch = [torch.tensor(array, dtype=torch.float32)[None, None] for array in (logits, mask)]
    assert structure_loss([as_batch[0]] * 4, as_batch[1]).item() == pytest.approx(
        4 * (entropy + 1 - iou), rel=1e-4
    )


@pytest.fixture
def saved(tmp_path):
    save_model(tmp_path / "m.safetensors", Mast(TINY), ModelHeader(TINY, 0.4, "parent", {"a": 1}))
    return tmp_path / "m.safetensors"


def test_a_model_file_holds_its_settings_and_is_never_overwritten(saved):
    network, header = load_model(saved)
    assert header == ModelHeader(TINY, 0.4, "parent", {"a": 1})
    before = saved.read_bytes()
    with pytest.raises(InputError, match="never overwritten"):
        save_model(saved, network, header)
    assert saved.read_bytes() == before


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"format": 3}, "needs a newer PolypStudio"),
        ({"settings": {"encoder": "hf-hub:someone/model"}}, "no encoder called"),
        ({"settings": {"encoder": "resnet18", "input_size": 64}}, "do not fit"),
        ({"settings": {"input_size": 10**6}}, "input size"),
        ({"settings": None}, "settings are damaged"),
    ],
)
def test_a_bad_model_file_is_refused_by_name(saved, change, cause):
    header = json.loads(read_metadata(saved)["polypstudio"]) | change
    save_file(load_file(saved), bad := saved.with_name("bad"), {"polypstudio": json.dumps(header)})
    with pytest.raises(InputError, match=f"bad: .*{cause}"):
        load_model(bad)


def test_the_shipped_model_is_small_half_precision_and_fits_other_input_sizes():
    assert resource(MODEL).stat().st_size < 50_000_000
    weights = load_file(resource(MODEL))
    assert {w.dtype for w in weights.values() if w.is_floating_point()} == {torch.float16}
    assert read_header(resource(MODEL)).settings == MastSettings(finish=True)
    network = Mast(MastSettings(input_size=112))
    load_encoder_weights(resource(MODEL), network)
    assert torch.equal(
        network.encoder.backbone.norm.weight.half(), weights["encoder.backbone.norm.weight"]
    )


@pytest.mark.parametrize("encoder", ["pvt_v2_b0", "res2net50_26w_4s"])
def test_a_pyramid_starts_from_timm_weights_in_a_file(tmp_path, encoder):
    import timm

    source = timm.create_model(encoder).state_dict()
    save_file(source, tmp_path / "w.safetensors")
    network = Mast(MastSettings(encoder, 64))
    load_encoder_weights(tmp_path / "w.safetensors", network)
    assert torch.equal(next(network.encoder.parameters()), next(iter(source.values())))


def test_a_size_that_the_encoder_cannot_take_is_refused():
    with pytest.raises(UserError, match="multiple of 28"):
        Mast(MastSettings(input_size=352))

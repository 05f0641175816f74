"""A plain ViT's blocks in ONNX Runtime, with int8 matrix products: the CPU's fast encoder.

The graph is written straight from the weights. That takes a third of a second, and gives the
fused attention operator, which an exported graph does not get.
"""

from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np
import onnxruntime
import torch
from onnx import TensorProto, helper, numpy_helper
from timm.layers import LayerScale, Mlp
from torch import Tensor, nn

from polypengine.devices import cpu_has
from polypengine.mast.encoder import Encoder

_CONTRIB = "com.microsoft"

onnxruntime.disable_telemetry_events()  # for builds that trace through Windows instead


class Graph:
    """An ONNX graph that any thread may run, on as many cores as each call asks for."""

    def __init__(self, model: bytes) -> None:
        @cache
        def session(threads: int) -> Any:
            options = onnxruntime.SessionOptions()
            options.intra_op_num_threads, options.log_severity_level = threads, 3
            # A worker that spins between calls would take a core from the next graph.
            options.add_session_config_entry("session.force_spinning_stop", "1")
            return onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"])

        self._session = session
        self._used = [int(one.name.removeprefix("in")) for one in session(1).get_inputs()]
        self.shapes: list[list[int]] = [one.shape for one in session(1).get_inputs()]
        """The shape of each input that the graph uses."""

    def __call__(self, inputs: Sequence[Tensor], threads: int = 1) -> list[Tensor]:
        """The graph's inputs are called ``in0``, ``in1`` and so on; it need not use them all."""
        feed = {f"in{place}": inputs[place].contiguous().numpy() for place in self._used}
        return [torch.from_numpy(output) for output in self._session(threads).run(None, feed)]


def largest_weight() -> int:
    """Without VNNI, x86 adds pairs of products in 16 bits, which 8-bit weights would overflow."""
    return 127 if cpu_has("avx512_vnni", "avx_vnni") else 63


def convertible(encoder: Encoder) -> bool:
    """Whether this is the kind of ViT that `int8_states` writes out."""
    if not encoder.is_plain:
        return False
    vit, block = encoder.backbone, encoder.backbone.blocks[0]
    unused = vit.norm_pre, vit.patch_embed.norm, block.attn.q_norm, block.attn.norm
    return (
        all(isinstance(module, nn.Identity) for module in unused)
        and vit.num_prefix_tokens == 1
        and not vit.no_embed_class
        and type(block).__name__ == "Block"
        and type(block.mlp) is Mlp
        and type(block.mlp.act).__name__ == "GELU"
        and isinstance(block.norm1, nn.LayerNorm)
        and all(layer.bias is not None for layer in (block.attn.qkv, vit.patch_embed.proj))
    )


@torch.no_grad()
def int8_states(encoder: Encoder, blocks: Sequence[int], side: int | None = None) -> bytes:
    """The graph of `Encoder.states`, for one picture (1, S, S, 3) of the input size or ``side``."""
    vit, writer = encoder.backbone, _Writer()
    op, embed = writer.op, vit.patch_embed.proj
    side = side or vit.patch_embed.img_size[0]
    pixels = op("Cast", op("Transpose", "in0", perm=[0, 3, 1, 2]), to=TensorProto.FLOAT)
    pixels = op("Div", op("Sub", pixels, encoder.mean), encoder.std)
    patches = op("Conv", pixels, embed.weight, embed.bias, strides=embed.stride)
    tokens = op("Transpose", op("Reshape", patches, [1, vit.embed_dim, -1]), perm=[0, 2, 1])
    state = op("Add", op("Concat", vit.cls_token, tokens, axis=1), encoder.positions(side))
    states = []
    for block in vit.blocks[: max(blocks) + 1]:
        weights, biases = block.attn.qkv.weight.chunk(3), block.attn.qkv.bias.chunk(3)
        normed, share = writer.norm(state, block.norm1)
        qkv = [writer.linear(normed, w * share, b) for w, b in zip(weights, biases, strict=True)]
        mixed = op("MultiHeadAttention", *qkv, num_heads=block.attn.num_heads, domain=_CONTRIB)
        state = op("Add", state, writer.scaled(mixed, block.attn.proj, block.ls1))
        normed, share = writer.norm(state, block.norm2)
        hidden = writer.linear(normed, block.mlp.fc1.weight * share, block.mlp.fc1.bias)
        hidden = op("Gelu", hidden, domain=_CONTRIB)
        state = op("Add", state, writer.scaled(hidden, block.mlp.fc2, block.ls2))
        states.append(state)
    return writer.finish([1, side, side, 3], [states[b] for b in blocks])


class _Writer:
    """Collects the nodes and constants of an ONNX graph. Each method returns its value's name."""

    def __init__(self) -> None:
        self._nodes: list[Any] = []
        self._constants: list[Any] = []

    def op(self, kind: str, *inputs: Any, **attributes: Any) -> str:
        name = f"value{len(self._nodes)}"
        names = [one if isinstance(one, str) else self._constant(one) for one in inputs]
        self._nodes.append(helper.make_node(kind, names, [name], **attributes))
        return name

    def norm(self, values: str, norm: nn.LayerNorm) -> tuple[str, Tensor]:
        """The normed values, and the share of the norm's gain that the next weights must take.

        Splitting the gain evenly between the two sides of the product halves its rounding error.
        """
        share = norm.weight.abs().clamp(min=1e-3).sqrt()
        gain, shift = norm.weight / share, norm.bias / share
        return self.op("LayerNormalization", values, gain, shift, epsilon=norm.eps), share

    def linear(self, values: str, weight: Tensor, bias: Tensor) -> str:
        step = weight.abs().amax(dim=1).clamp(min=1e-12) / largest_weight()
        rounded = (weight.T / step).round().to(torch.int8)
        return self.op("DynamicQuantizeMatMul", values, rounded, step, "", bias, domain=_CONTRIB)

    def scaled(self, values: str, layer: nn.Linear, scale: nn.Module) -> str:
        gain = scale.gamma if isinstance(scale, LayerScale) else torch.ones_like(layer.bias)
        return self.linear(values, layer.weight * gain[:, None], layer.bias * gain)

    def finish(self, shape: list[int], outputs: list[str]) -> bytes:
        graph = helper.make_graph(
            self._nodes,
            "encoder",
            [helper.make_tensor_value_info("in0", TensorProto.UINT8, shape)],
            [helper.make_tensor_value_info(name, TensorProto.FLOAT, None) for name in outputs],
            self._constants,
        )
        opsets = [helper.make_opsetid("", 18), helper.make_opsetid(_CONTRIB, 1)]
        return bytes(
            helper.make_model(graph, opset_imports=opsets, ir_version=9).SerializeToString()
        )

    def _constant(self, values: Any) -> str:
        array = (
            values.detach().numpy() if isinstance(values, Tensor) else np.array(values, np.int64)
        )
        self._constants.append(numpy_helper.from_array(array, f"constant{len(self._constants)}"))
        return str(self._constants[-1].name)

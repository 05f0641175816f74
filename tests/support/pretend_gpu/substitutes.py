"""The parts of torch that cannot run as they are on the pretend card."""

from collections import defaultdict
from graphlib import TopologicalSorter

import torch
from torch.nn import functional as F
from torch.utils._python_dispatch import (
    _disable_current_modes,
)
from torch.utils._pytree import tree_map_only

from tests.support.pretend_gpu.tensor import GpuTensor, leaves

_real_attention, _real_export = F.scaled_dot_product_attention, torch.onnx.export
_real_backward, _real_load = torch.autograd.backward, torch.load


def load(file, map_location="cpu", **options):
    """torch would read straight into the card's memory."""
    loaded = _real_load(file, "cpu", **options)
    return tree_map_only(torch.Tensor, lambda one: one.to(map_location), loaded)


def export(*args, **options):
    """The conversion for the CPU traces the model, which cannot be done while intercepted."""
    with _disable_current_modes():
        return _real_export(*args, **options)


def attention(query, key, value, attn_mask=None, dropout_p=0.0, is_causal=False, **options):
    """torch chooses a fused kernel by asking the card, so this is what those compute."""
    if not isinstance(query, GpuTensor):
        return _real_attention(query, key, value, attn_mask, dropout_p, is_causal, **options)
    assert attn_mask is None and not is_causal, "the pretend card has no masked attention"
    low = torch.get_autocast_dtype("cuda") if torch.is_autocast_enabled("cuda") else query.dtype
    with torch.autocast("cuda", enabled=False):
        query, key, value = (one.to(low).float() for one in (query, key, value))
        scores = query @ key.mT * (options.get("scale") or query.shape[-1] ** -0.5)
        return (F.dropout(scores.softmax(-1), dropout_p) @ value).to(low)


def backward(loss, *args, **options):
    """torch's engine asks the driver for streams, so this calls each node of the graph itself."""
    if not isinstance(loss, GpuTensor):
        return _real_backward(loss, *args, **options)
    earlier, waiting = {}, [loss.grad_fn]
    while waiting:
        if (node := waiting.pop()) not in earlier:
            earlier[node] = [one for one, _ in node.next_functions if one is not None]
            waiting += earlier[node]
    gradients = defaultdict(dict, {loss.grad_fn: {loss.output_nr: torch.ones_like(loss)}})
    with torch.no_grad():
        for node in reversed([*TopologicalSorter(earlier).static_order()]):
            if not (given := gradients.pop(node, None)):
                continue
            for (target, place), gradient in _gradients_of(node, given):
                if target is not None and gradient is not None:
                    wanted, sums = target._input_metadata[place], gradients[target]
                    gradient = gradient.sum_to_size(wanted.shape).to(wanted.dtype)
                    sums[place] = sums[place] + gradient if place in sums else gradient
    return None


def _gradients_of(node, given):
    """Each of the node's edges, with the gradient that goes along it."""
    inputs = [given.get(place) for place in range(len(node._input_metadata))]
    if not isinstance(node, torch.autograd.function.BackwardCFunction):
        return zip(node.next_functions, leaves([node(*inputs)]), strict=True)
    # A function written in Python also answers for its arguments that are not tensors.
    answers = zip(leaves([node.apply(*inputs)]), node.needs_input_grad, strict=True)
    edges = [edge for edge in node.next_functions if edge[0] is not None]
    return zip(edges, (gradient for gradient, needed in answers if needed), strict=True)

"""The torch back end: float32 on a CPU, and on a GPU half precision in CUDA graphs."""

import logging
from collections.abc import Callable, Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from polypengine.arrays import Picture
from polypengine.inference.passes import HeadPass, Output, joined_tokens
from polypengine.mast.network import Mast
from polypengine.mast.texture import CHANNELS
from polypengine.media.images import resize

_GPU_BATCH = 16


class TorchBackend:
    """For one thread at a time, because a CUDA graph has one set of buffers."""

    def __init__(self, network: Mast, device: torch.device, *, half: bool = False) -> None:
        self._network, self._head, self._device = network.to(device), HeadPass(network), device
        self._half = half
        self._side = network.settings.input_size
        self._no_reference = torch.zeros(CHANNELS, *[self._side // network.encoder.stride] * 2)
        self._graphs: dict[int, Callable[..., Sequence[Tensor]]] = {}
        self.batch_size = _GPU_BATCH if device.type == "cuda" else 1

    @torch.inference_mode()
    def run(
        self, crops: Sequence[Picture], others: Sequence[Tensor | int], tokens: bool
    ) -> list[Output]:
        count, on_cuda = len(crops), self._device.type == "cuda"
        # A graph has a fixed size, so a batch is filled up to the next power of two.
        size = 1 << (count - 1).bit_length() if on_cuda else count
        others = [*others, *[0] * (size - count)]
        squares = [self._square(crop) for crop in crops]
        inputs = (
            torch.stack([*squares, *squares[:1] * (size - count)]),
            torch.stack([self._no_reference if isinstance(o, int) else o for o in others]),
            torch.tensor([o if isinstance(o, int) else size + i for i, o in enumerate(others)]),
        )
        inputs_there = [one.to(self._device, non_blocking=True) for one in inputs]
        if on_cuda and size not in self._graphs:
            self._graphs[size] = _captured(self._forward, inputs_there)
        *results, joined = self._graphs.get(size, self._forward)(*inputs_there)
        wanted = [inputs_there[0], *results, *([joined] if tokens else [])]
        home = [one[:count].to("cpu", non_blocking=True) for one in wanted]  # into pinned memory
        if on_cuda:
            torch.cuda.current_stream(self._device).synchronize()
        if self._half and not home[3].isfinite().all():
            self._half = False  # some older cards overflow in half precision
            self._graphs.clear()
            return self.run(crops, others[:count], tokens)
        return [Output._make([*row, None][:7]) for row in zip(*home, strict=True)]

    def _square(self, crop: Picture) -> Tensor:
        if self._device.type != "cuda":
            return torch.tensor(resize(crop, self._side, self._side))
        # torch reuses pinned blocks, and not before the copy from one has finished.
        pinned = torch.empty(crop.shape, dtype=torch.uint8, pin_memory=True)
        np.copyto(pinned.numpy(), crop)
        return resized(pinned.to(self._device, non_blocking=True), self._side)

    def _forward(self, squares: Tensor, earlier: Tensor, which: Tensor) -> list[Tensor]:
        with torch.autocast("cuda", torch.float16, enabled=self._half, cache_enabled=False):
            levels, deep, taps = self._network.encode(squares)
            others = torch.cat([deep, earlier.to(deep.dtype)]).index_select(0, which)
            results = self._head(squares, others, *taps, *levels)
        return [one.float() for one in (deep, *results, joined_tokens(taps))]


def resized(picture: Tensor, side: int) -> Tensor:
    """`media.images.resize` for a uint8 tensor (H, W, 3), on its own device."""
    planes = picture.permute(2, 0, 1)[None].float()
    shrinking = min(picture.shape[:2]) >= 2 * side
    planes = F.interpolate(planes, (side, side), mode="area" if shrinking else "bilinear")
    return planes[0].permute(1, 2, 0).round().to(torch.uint8)


def _captured(
    forward: Callable[..., list[Tensor]], example: list[Tensor]
) -> Callable[..., Sequence[Tensor]]:
    """``forward`` as a CUDA graph, whose outputs the next call overwrites."""
    buffers, graph = [one.clone() for one in example], torch.cuda.CUDAGraph()
    with torch.cuda.device(buffers[0].device):
        stream = torch.cuda.Stream()
        stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(stream):
            for _ in range(2):  # kernels are chosen, and memory is reserved, before the capture
                forward(*buffers)
        torch.cuda.current_stream().wait_stream(stream)
        try:
            with torch.cuda.graph(graph, stream=stream, capture_error_mode="thread_local"):
                outputs = forward(*buffers)
        except RuntimeError as error:
            logging.getLogger(__name__).warning("running without a CUDA graph: %s", error)
            return forward

    def replay(*inputs: Tensor) -> Sequence[Tensor]:
        with torch.cuda.device(buffers[0].device):
            for buffer, values in zip(buffers, inputs, strict=True):
                buffer.copy_(values)
            graph.replay()
        return outputs

    return replay

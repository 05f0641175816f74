"""The torch back end: float32 on a CPU, and on a GPU half precision in CUDA graphs."""

import logging
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

import torch
from torch import Tensor

from polypengine.arrays import Picture
from polypengine.inference.cuda_graphs import CudaGraphs
from polypengine.inference.passes import HeadPass, Output, joined_tokens
from polypengine.mast.network import Mast
from polypengine.mast.texture import CHANNELS
from polypengine.media.images import resize

_log = logging.getLogger(__name__)
LARGEST_BATCH = 16
"""The most frames in one pass. More are split, which bounds the GPU's memory."""


class TorchBackend:
    """A model in torch. On a GPU it is for one thread at a time, as its `CudaGraphs` are."""

    def __init__(self, network: Mast, device: torch.device, *, half: bool = False) -> None:
        self._network, self._head, self._device = network.to(device), HeadPass(network), device
        self._side = network.settings.input_size
        self._no_reference = torch.zeros(CHANNELS, *[self._side // network.encoder.stride] * 2)
        self.half = half
        self.graphs = CudaGraphs(device) if device.type == "cuda" else None
        self.batch_size = LARGEST_BATCH if device.type == "cuda" else 1

    @torch.inference_mode()
    def run(
        self, crops: Sequence[Picture], others: Sequence[Tensor | int], tokens: bool
    ) -> list[Output]:
        squares = self._squares(crops)
        outputs: list[Output] = []
        while len(outputs) < len(crops):
            first = len(outputs)
            own, borrowed = _next_pass(others, first)
            places = [*own, *borrowed]
            references: list[Tensor | int] = []
            for other in [*(others[place] for place in own), *borrowed]:
                if isinstance(other, int):
                    other = outputs[other].deep if other < first else places.index(other)
                references.append(other)
            outputs += self._pass([squares[i] for i in places], references, tokens)[: len(own)]
        return outputs

    def _squares(self, crops: Sequence[Picture]) -> list[Tensor]:
        """Resized on the CPU, by training's own function: masks depend on the method."""

        def square(crop: Picture) -> Tensor:
            return torch.from_numpy(resize(crop, self._side, self._side).copy())

        with ThreadPoolExecutor(torch.get_num_threads(), thread_name_prefix="resizer") as pool:
            return list((pool.map if len(crops) > 1 else map)(square, crops))

    def _pass(
        self, squares: list[Tensor], others: list[Tensor | int], tokens: bool
    ) -> list[Output]:
        count = len(squares)
        # A graph has a fixed size, so a batch is filled up to the next power of two.
        size = 1 << (count - 1).bit_length() if self.graphs else count
        filled = [*others, *[0] * (size - count)]
        inputs = (
            torch.stack([*squares, *squares[:1] * (size - count)]),
            torch.stack([self._no_reference if isinstance(o, int) else o for o in filled]),
            torch.tensor([o if isinstance(o, int) else size + i for i, o in enumerate(filled)]),
        )
        if self.graphs:
            *results, joined = self.graphs.run(self._forward, inputs)
        else:
            *results, joined = self._forward(*(one.to(self._device) for one in inputs))
        results = [_on_host(one[:count]) for one in results]
        if self.graphs and not all(one.sum().isfinite() for one in results):
            if not self.half:
                raise RuntimeError("its results are not numbers")
            _log.warning("half precision overflows on this GPU, so float32 is used")
            self.half, self.graphs = False, CudaGraphs(self._device)
            return self._pass(squares, others, tokens)
        kept = _on_host(joined[:count]) if tokens else [None] * count
        return [Output._make(row) for row in zip(squares, *results, kept, strict=True)]

    def _forward(self, squares: Tensor, earlier: Tensor, which: Tensor) -> list[Tensor]:
        """``which`` (B,) picks each square's reference from its batch, followed by ``earlier``."""
        with torch.autocast("cuda", torch.float16, enabled=self.half, cache_enabled=False):
            levels, deep, taps = self._network.encode(squares)
            others = torch.cat([deep, earlier.to(deep.dtype)]).index_select(0, which)
            results = self._head(squares, others, *taps, *levels)
        return [one.float() for one in (deep, *results, joined_tokens(taps))]


def _next_pass(others: Sequence[Tensor | int], first: int) -> tuple[range, list[int]]:
    """The places from ``first`` on that fit in one pass, and the later ones that they refer to."""
    last = min(len(others), first + LARGEST_BATCH)
    while True:
        later = {other for other in others[first:last] if isinstance(other, int) and other >= last}
        if last - first + len(later) <= LARGEST_BATCH:
            return range(first, last), sorted(later)
        last -= 1


def _on_host(values: Tensor) -> Tensor:
    """A copy in pinned memory, which a GPU fills fastest.

    The copy must block. Pinned memory that took part in a non-blocking copy records a CUDA event
    when it is freed, and after a fatal CUDA error that aborts the process.
    """
    if not values.is_cuda:
        return values.cpu()
    return torch.empty(values.shape, dtype=values.dtype, pin_memory=True).copy_(values)

"""The torch back end: float32 on a CPU, and on a GPU half precision in CUDA graphs."""

import logging
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

import torch
from torch import Tensor

from polypengine.arrays import Picture
from polypengine.inference.cuda_graphs import CudaGraphs
from polypengine.inference.passes import HeadPass, Output, can_screen, joined_tokens, screen_side
from polypengine.mast.encoder import enlarged_state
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
        self,
        crops: Sequence[Picture],
        others: Sequence[Tensor | int],
        tokens: bool,
        screen: bool = False,
    ) -> list[Output]:
        squares, screen = self._squares(crops), screen and can_screen(self._network)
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
            batch = [squares[place] for place in places]
            outputs += self._pass(batch, references, tokens, screen)[: len(own)]
        return outputs

    def _squares(self, crops: Sequence[Picture]) -> list[Tensor]:
        """Resized on the CPU, by training's own function: masks depend on the method."""

        def square(crop: Picture) -> Tensor:
            return torch.from_numpy(resize(crop, self._side, self._side).copy())

        with ThreadPoolExecutor(torch.get_num_threads(), thread_name_prefix="resizer") as pool:
            return list((pool.map if len(crops) > 1 else map)(square, crops))

    def _pass(
        self, squares: list[Tensor], others: list[Tensor | int], tokens: bool, screen: bool
    ) -> list[Output]:
        count = len(squares)
        # A graph has a fixed size, so a batch is filled up to the next power of two.
        size = 1 << (count - 1).bit_length() if self.graphs else count
        filled = [*others, *[0] * (size - count)]
        inputs = [
            torch.stack([*squares, *squares[:1] * (size - count)]),
            torch.stack([self._no_reference if isinstance(o, int) else o for o in filled]),
            torch.tensor([o if isinstance(o, int) else size + i for i, o in enumerate(filled)]),
        ]
        if screen:
            side = screen_side(self._side, self._network.encoder.stride // 2)
            small = [torch.tensor(resize(square.numpy(), side, side)) for square in squares]
            inputs.append(torch.stack([*small, *small[:1] * (size - count)]))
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
            return self._pass(squares, others, tokens, screen)
        kept = _on_host(joined[:count]) if tokens else [None] * count
        return [Output._make(row) for row in zip(squares, *results, kept, strict=True)]

    def _forward(
        self, squares: Tensor, earlier: Tensor, which: Tensor, small: Tensor | None = None
    ) -> list[Tensor]:
        """``which`` (B,) picks each square's reference from its batch, followed by ``earlier``.

        The encoder sees the ``small`` squares instead, if there are any.
        """
        with torch.autocast("cuda", torch.float16, enabled=self.half, cache_enabled=False):
            if small is None:
                levels, deep, taps = self._network.encode(squares)
            else:
                encoder = self._network.encoder
                grid = encoder.backbone.patch_embed.grid_size[0]
                states = encoder.screen_states(small)
                taps = [encoder.as_tap(enlarged_state(state, grid)) for state in states]
                levels = self._network.neck(taps)
                deep = levels[-1]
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

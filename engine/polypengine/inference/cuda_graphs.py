"""CUDA graphs, which replay a whole forward pass without Python's cost for each kernel."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TypeAlias

import torch
from torch import Tensor

from polypengine.devices import GRAPH_CAPTURE
from polypengine.errors import describe

_log = logging.getLogger(__name__)
_WARM_UP_PASSES = 2

Forward: TypeAlias = Callable[..., list[Tensor]]


@dataclass(frozen=True)
class _Captured:
    """A graph, and the tensors that each replay reads and writes."""

    graph: torch.cuda.CUDAGraph
    inputs: list[Tensor]
    outputs: list[Tensor]


class CudaGraphs:
    """The graphs of one function, one for each set of input shapes, in one memory pool.

    Because they share memory, only one thread may use them at a time, and each call overwrites
    the outputs of all earlier calls. Where capture fails, the function is called directly.
    """

    def __init__(self, device: torch.device) -> None:
        self._device = device
        # torch reuses a pool's memory only on the stream that first used it.
        self._stream = torch.cuda.Stream(device)
        self._pool = torch.cuda.graph_pool_handle()
        self._captured: dict[tuple[torch.Size, ...], _Captured] = {}
        self.failure: str | None = None
        """Why a capture failed, after which no other is tried."""

    def run(self, forward: Forward, inputs: Sequence[Tensor]) -> list[Tensor]:
        """The outputs on the device, for ``inputs`` on the CPU."""
        shapes = tuple(one.shape for one in inputs)
        with torch.cuda.device(self._device):
            if shapes not in self._captured and self.failure is None:
                self._capture(forward, inputs)
            if (captured := self._captured.get(shapes)) is None:
                return forward(*(one.to(self._device) for one in inputs))
            for buffer, values in zip(captured.inputs, inputs, strict=True):
                buffer.copy_(values)
            captured.graph.replay()
        return captured.outputs

    def _capture(self, forward: Forward, example: Sequence[Tensor]) -> None:
        inputs, graph = [one.to(self._device) for one in example], torch.cuda.CUDAGraph()
        self._stream.wait_stream(torch.cuda.current_stream())
        # The stream is set here too, because `torch.cuda.graph` leaves it set when it fails.
        with GRAPH_CAPTURE, torch.cuda.stream(self._stream):
            for _ in range(_WARM_UP_PASSES):  # libraries choose kernels and reserve memory
                forward(*inputs)
            try:
                with torch.cuda.graph(
                    graph, self._pool, self._stream, capture_error_mode="thread_local"
                ):
                    outputs = forward(*inputs)
            except RuntimeError as error:
                self.failure = describe(error)
                _log.warning("running without CUDA graphs: %s", self.failure)
            else:
                shapes = tuple(one.shape for one in inputs)
                self._captured[shapes] = _Captured(graph, inputs, outputs)
        torch.cuda.current_stream().wait_stream(self._stream)

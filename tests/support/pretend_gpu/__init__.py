"""A pretend CUDA card, on which the GPU's code runs without a GPU.

Its tensors say that they are on ``cuda:0``, so torch applies CUDA's autocast rules to them, but
their values are computed on the CPU. It refuses what a card refuses, counts its memory, records and
replays CUDA graphs, and fails where a test asks it to.
docs/how-it-works/developing.md says what it cannot show.
"""

from tests.support.pretend_gpu.card import (
    DEFAULT_STREAM,
    NAME,
    PretendGpu,
    fatal_error,
    out_of_memory,
    unavailable,
)
from tests.support.pretend_gpu.tensor import CPU, CUDA

__all__ = [
    "CPU",
    "CUDA",
    "DEFAULT_STREAM",
    "NAME",
    "PretendGpu",
    "fatal_error",
    "out_of_memory",
    "unavailable",
]

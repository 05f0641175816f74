"""The order in which a recording is analysed when nobody is waiting for a particular frame.

Each pass runs forwards, which is the cheap way to decode, and reads the survey as it fills.
"""

from collections.abc import Iterator
from functools import partial
from itertools import islice
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from polypengine.inference.summary import COARSE, EXACT, FrameSummary

_SPARSE_STRIDE = 64
_NEAR = 48
"""Frames either side of a detection that count as near it."""


class Step(NamedTuple):
    frames: tuple[int, ...]
    """One batch."""
    coarse: bool


def coarse_pass(
    summary: FrameSummary, quick: NDArray[np.int64], cutoff: float, batch: int = 1
) -> Iterator[Step]:
    """Down to every 16th frame, and every 8th near detections. ``quick`` lists the keyframes."""
    count, steps = len(summary.quality), partial(_steps, summary, COARSE, batch)
    stride = 1 << (count // 16).bit_length()
    while stride >= _SPARSE_STRIDE:
        frames = np.arange(0, count, stride)
        keyframes = quick[np.searchsorted(quick, frames, "right") - 1]
        yield from steps(np.where(frames - keyframes < stride, keyframes, frames))
        stride //= 2
    for near, everywhere in ((16, 32), (8, 16)):
        yield from steps(_near_detections(summary, cutoff, near))
        yield from steps(np.arange(0, count, everywhere))
    while len(waiting := [*steps(_near_detections(summary, cutoff, 8))]):
        before = np.count_nonzero(summary.quality)
        yield from waiting
        if np.count_nonzero(summary.quality) == before:
            return  # those frames cannot be read


def fine_pass(summary: FrameSummary, cutoff: float, batch: int = 1) -> Iterator[Step]:
    """Every frame with its true reference, near detections first."""
    yield from _steps(summary, EXACT, batch, _near_detections(summary, cutoff, 1))
    yield from _steps(summary, EXACT, batch, np.arange(len(summary.quality)))


def _near_detections(summary: FrameSummary, cutoff: float, stride: int) -> NDArray[np.int64]:
    count = len(summary.quality)
    so_far, frames = (
        np.concatenate([[0], np.cumsum(summary.scores > cutoff)]),
        np.arange(0, count, stride),
    )
    first, stop = np.maximum(frames - _NEAR, 0), np.minimum(frames + _NEAR + 1, count)
    return np.compress(so_far[stop] > so_far[first], frames)


def _steps(
    summary: FrameSummary, wanted: int, batch: int, frames: NDArray[np.int64]
) -> Iterator[Step]:
    lacking = np.unique(frames[summary.quality[frames] < wanted])
    still_lacking = (int(index) for index in lacking if summary.quality[index] < wanted)
    while some := tuple(islice(still_lacking, batch)):
        yield Step(some, coarse=wanted == COARSE)

"""The order in which a recording is analysed when nobody is waiting for a particular frame.

Each pass runs forwards, which is the cheap way to decode, and follows the summary as it fills.
"""

from collections.abc import Iterator
from functools import partial
from itertools import islice
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from polypengine.inference.prediction import Stage
from polypengine.inference.summary import FrameSummary

_SPARSE_STRIDE = 64
"""At this stride or more, the keyframe before a frame stands in for it, as it decodes quickly."""
_NEAR = 48
"""Frames either side of a detection that count as near it."""


class AnalysisStep(NamedTuple):
    """One batch of frames, and the stage to bring them to."""

    frames: tuple[int, ...]
    stage: Stage


def coarse_pass(
    summary: FrameSummary, quick: NDArray[np.int64], cutoff: float, batch: int = 1
) -> Iterator[AnalysisStep]:
    """The first look: down to every 16th frame, and every 8th near detections.

    ``quick`` lists the keyframes.
    """
    count, steps = len(summary.stages), partial(_steps, summary, Stage.FIRST_LOOK, batch)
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
        before = np.count_nonzero(summary.stages)
        yield from waiting
        if np.count_nonzero(summary.stages) == before:
            return  # those frames cannot be read


def fine_pass(
    summary: FrameSummary, stage: Stage, cutoff: float, batch: int = 1
) -> Iterator[AnalysisStep]:
    """Every frame up to a mode's final ``stage``, near detections first."""
    yield from _steps(summary, stage, batch, _near_detections(summary, cutoff, 1))
    yield from _steps(summary, stage, batch, np.arange(len(summary.stages)))


def _near_detections(summary: FrameSummary, cutoff: float, stride: int) -> NDArray[np.int64]:
    count = len(summary.stages)
    so_far = np.concatenate([[0], np.cumsum(summary.scores > cutoff)])
    frames = np.arange(0, count, stride)
    first, stop = np.maximum(frames - _NEAR, 0), np.minimum(frames + _NEAR + 1, count)
    return np.compress(so_far[stop] > so_far[first], frames)


def _steps(
    summary: FrameSummary, wanted: Stage, batch: int, frames: NDArray[np.int64]
) -> Iterator[AnalysisStep]:
    lacking = np.unique(frames[summary.stages[frames] < wanted])
    still_lacking = (int(index) for index in lacking if summary.stages[index] < wanted)
    while some := tuple(islice(still_lacking, batch)):
        yield AnalysisStep(some, wanted)

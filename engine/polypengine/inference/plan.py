"""The order in which a recording is analysed when nobody is waiting for a particular frame.

Each pass runs forwards, which is the cheap way to decode, and reads the survey as it fills.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from polypengine.inference.survey import COARSE, EXACT, Survey

_SURVEY_STRIDE = 64
_NEAR = 48
"""Frames either side of a detection that count as near it."""


class Step(NamedTuple):
    frame: int
    coarse: bool


def coarse_pass(survey: Survey, quick: NDArray[np.int64], cutoff: float) -> Iterator[Step]:
    """Down to every 16th frame, and every 8th near detections. ``quick`` lists the keyframes."""
    count = len(survey.quality)
    stride = 1 << (count // 16).bit_length()
    while stride >= _SURVEY_STRIDE:
        frames = np.arange(0, count, stride)
        keyframes = quick[np.searchsorted(quick, frames, "right") - 1]
        yield from _steps(survey, np.where(frames - keyframes < stride, keyframes, frames), COARSE)
        stride //= 2
    for near, everywhere in ((16, 32), (8, 16)):
        yield from _steps(survey, _near_detections(survey, cutoff, near), COARSE)
        yield from _steps(survey, np.arange(0, count, everywhere), COARSE)
    while len(waiting := [*_steps(survey, _near_detections(survey, cutoff, 8), COARSE)]):
        before = np.count_nonzero(survey.quality)
        yield from waiting
        if np.count_nonzero(survey.quality) == before:
            return  # those frames cannot be read


def fine_pass(survey: Survey, cutoff: float) -> Iterator[Step]:
    """Every frame with its true reference, near detections first."""
    yield from _steps(survey, _near_detections(survey, cutoff, 1), EXACT)
    yield from _steps(survey, np.arange(len(survey.quality)), EXACT)


def _near_detections(survey: Survey, cutoff: float, stride: int) -> NDArray[np.int64]:
    count = len(survey.quality)
    so_far, frames = (
        np.concatenate([[0], np.cumsum(survey.scores > cutoff)]),
        np.arange(0, count, stride),
    )
    first, stop = np.maximum(frames - _NEAR, 0), np.minimum(frames + _NEAR + 1, count)
    return np.compress(so_far[stop] > so_far[first], frames)


def _steps(survey: Survey, frames: NDArray[np.int64], wanted: int) -> Iterator[Step]:
    for index in frames[survey.quality[frames] < wanted]:
        if survey.quality[index] < wanted:
            yield Step(int(index), coarse=wanted == COARSE)

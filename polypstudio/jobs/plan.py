"""The order in which a recording is analysed when nobody is waiting for a particular frame."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from polypstudio.project.cache import COARSE, EXACT

_SURVEY_STRIDE = 64
_NEAR = 48
"""Frames either side of a detection that count as near it."""


class Step(NamedTuple):
    frame: int
    coarse: bool


def background_order(
    scores: NDArray[np.float32], quality: NDArray[np.int8], quick: NDArray[np.int64], cutoff: float
) -> Iterator[Step]:
    """Coarse to fine, around detections first. The arrays are read as they fill.

    Each pass runs forwards, which is the cheap way to decode. ``quick`` lists the keyframes.
    """
    count = len(scores)

    def near_detections(stride: int) -> NDArray[np.int64]:
        so_far = np.concatenate([[0], np.cumsum(scores > cutoff)])
        frames = np.arange(0, count, stride)
        first, stop = np.maximum(frames - _NEAR, 0), np.minimum(frames + _NEAR + 1, count)
        return np.compress(so_far[stop] > so_far[first], frames)

    def steps(frames: NDArray[np.int64], wanted: int) -> Iterator[Step]:
        for index in frames[quality[frames] < wanted]:
            if quality[index] < wanted:
                yield Step(int(index), coarse=wanted == COARSE)

    stride = 1 << (count // 16).bit_length()
    while stride >= _SURVEY_STRIDE:
        frames = np.arange(0, count, stride)
        keyframes = quick[np.searchsorted(quick, frames, "right") - 1]
        yield from steps(np.where(frames - keyframes < stride, keyframes, frames), COARSE)
        stride //= 2
    for near, everywhere in ((16, 32), (8, 16)):
        yield from steps(near_detections(near), COARSE)
        yield from steps(np.arange(0, count, everywhere), COARSE)
    yield from steps(near_detections(1), EXACT)
    yield from steps(np.arange(count), EXACT)

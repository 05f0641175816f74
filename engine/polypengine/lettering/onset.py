"""A quick test of whether lettering may have just appeared, cheap enough for every frame."""

import cv2
import numpy as np
from numpy.typing import NDArray

from polypengine.arrays import Mask, Picture

_LARGEST_HEIGHT = 540
_WORD_SIZE = 36, 8
"""The width and height in pixels of a short word's middle."""
_NOISE_LEVELS = 2
_STRONGEST_VOTE = 12
"""A cap, so that a word's many edges outweigh the few strong ones of a highlight."""
_LEAST_MEAN_VOTE = 4.0


def new_strokes(before: Picture, picture: Picture, after: Picture, shown: Mask) -> bool:
    """Whether ``picture`` has a word's worth of fine strokes that are new and that stay.

    Burnt-in text appears at once and then holds still, while highlights on tissue drift. Only
    pixels that are ``shown`` count.
    """
    return _strongest_word(before, picture, after, shown) > _LEAST_MEAN_VOTE


def _strongest_word(before: Picture, picture: Picture, after: Picture, shown: Mask) -> float:
    earlier, now, later = map(_vertical_edges, (before, picture, after))
    new = np.minimum(np.abs(now - earlier), np.abs(now))
    votes = new - np.abs(now - later) * 3 // 2 - _NOISE_LEVELS
    votes = np.clip(votes, -_STRONGEST_VOTE, _STRONGEST_VOTE).astype(np.float32)
    size = votes.shape[1::-1]
    where = cv2.resize(shown.view(np.uint8), size, interpolation=cv2.INTER_NEAREST)
    return float(cv2.blur(cv2.copyTo(votes, where), _WORD_SIZE).max())


def _vertical_edges(picture: Picture) -> NDArray[np.int16]:
    """In red and in green, since coloured text can be exactly as bright as the tissue."""
    while len(picture) > _LARGEST_HEIGHT:
        half = picture.shape[1] // 2 or 1, len(picture) // 2
        picture = np.asarray(cv2.resize(picture, half, interpolation=cv2.INTER_AREA), np.uint8)
    red_and_green = cv2.merge(cv2.split(picture)[:2])
    return np.asarray(cv2.Sobel(red_and_green, cv2.CV_16S, 1, 0, ksize=1), np.int16)

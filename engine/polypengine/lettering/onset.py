"""A quick test of whether lettering may have just appeared, cheap enough for every frame."""

import cv2
import numpy as np
from numpy.typing import NDArray

from polypengine.arrays import Mask, Picture

_LARGEST_HEIGHT = 540
_STROKE_CONTRAST = 36
_STEADY_LEVELS = 12
_WINDOW = 40, 12
"""The width and height in pixels of a short word."""
_WINDOW_SHARE = 0.08


def new_strokes(before: Picture, picture: Picture, after: Picture, shown: Mask) -> bool:
    """Whether ``picture`` has a word's worth of fine strokes that are new and that stay.

    Burnt-in text appears at once and then holds still, while highlights on tissue drift. Only
    pixels that are ``shown`` count.
    """
    earlier, now, later = (_detail(one) for one in (before, picture, after))
    strokes = (np.abs(now) > _STROKE_CONTRAST) & (np.abs(now - earlier) > _STROKE_CONTRAST // 2)
    strokes &= np.abs(now - later) < _STEADY_LEVELS + np.abs(now) // 8
    size = strokes.shape[::-1]
    strokes &= cv2.resize(shown.astype(np.uint8), size, interpolation=cv2.INTER_NEAREST) > 0
    return bool(cv2.blur(strokes.astype(np.float32), _WINDOW).max() > _WINDOW_SHARE)


def _detail(picture: Picture) -> NDArray[np.int16]:
    """Brightness above or below the surroundings."""
    grey = cv2.cvtColor(picture, cv2.COLOR_RGB2GRAY)
    while len(grey) > _LARGEST_HEIGHT:
        grey = cv2.resize(grey, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
    return np.asarray(grey.astype(np.int16) - cv2.blur(grey, (7, 7)), np.int16)

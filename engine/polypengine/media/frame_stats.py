"""A few bytes of statistics about a picture, for finding poor frames and near-duplicates."""

import cv2
import numpy as np
from numpy.typing import NDArray

from polypengine.arrays import Picture
from polypengine.media.images import resize

# Positions in the array that `frame_stats` returns.
SHARPNESS = 0
BRIGHTNESS = 1
TISSUE = 2
THUMBNAIL = slice(3, 67)
LENGTH = 67


def frame_stats(picture: Picture) -> NDArray[np.uint8]:
    """Sharpness, brightness and the share that is tissue-coloured, then an 8x8 thumbnail."""
    small = resize(picture, 256, 256)
    middle = small[32:-32, 32:-32].astype(np.float32)  # clear of the corners and their text
    red, green, blue = middle.transpose(2, 0, 1)
    shade = np.log(green + 20)
    detail = abs(cv2.GaussianBlur(shade, (0, 0), 0.8) - cv2.GaussianBlur(shade, (0, 0), 2))
    brightest = np.maximum(np.maximum(red, green), blue)
    lit = brightest > 30
    # Loose enough for narrow-band light, in which mucosa is brown to green.
    tissue = lit & (red > 1.15 * blue) & (red > 0.8 * green)
    figures = [
        2000 * np.percentile(detail, 90),
        np.percentile(brightest, 80),
        255 * tissue.sum() / max(1, int(lit.sum())),
    ]
    thumbnail = cv2.resize(small[..., 1], (8, 8), interpolation=cv2.INTER_AREA)
    return np.array([*np.clip(figures, 0, 255), *thumbnail.ravel()]).astype(np.uint8)

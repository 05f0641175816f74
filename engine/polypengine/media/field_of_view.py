"""Finds the endoscope's picture among the borders, text and insets of a recorder's frame."""

from collections.abc import Iterable
from typing import NamedTuple, TypeVar

import cv2
import numpy as np
from numpy.typing import NDArray

from polypengine.arrays import Mask, Picture
from polypengine.media.images import resize

_Pixel = TypeVar("_Pixel", bound=np.generic)

MIN_SIDE = 16
SAMPLES = 12
"""How many frames of a recording are enough."""
_WORKING_HEIGHT = 216


class Box(NamedTuple):
    """A rectangle of whole pixels."""

    x: int
    y: int
    width: int
    height: int

    def crop(self, pixels: NDArray[_Pixel]) -> NDArray[_Pixel]:
        """A view of the part of ``pixels`` that lies inside the box."""
        return pixels[self.y : self.y + self.height, self.x : self.x + self.width]

    def fits(self, width: int, height: int) -> bool:
        """Whether this can be the field of view of a frame of that size."""
        return (
            min(self.x, self.y) >= 0
            and min(MIN_SIDE, width) <= self.width <= width - self.x
            and min(MIN_SIDE, height) <= self.height <= height - self.y
        )


def find_field_of_view(pictures: Iterable[Picture]) -> Box:
    """The box round the endoscope's picture, from one frame or several of one recording.

    Where nothing looks like one, this is the whole frame.
    """
    samples = []
    for picture in pictures:
        height, width = picture.shape[:2]
        scale = min(1.0, _WORKING_HEIGHT / height)
        samples.append(resize(picture, max(1, round(width * scale)), round(height * scale)))
    whole = Box(0, 0, width, height)

    tissue = np.mean([_could_be_tissue(sample) for sample in samples], axis=0) >= 0.2
    if len(samples) >= 4:
        # A panel stays the same through a recording, whatever its colour.
        changing = np.ptp(np.stack(samples), axis=0).max(axis=2) > 12
        if (tissue & changing).sum() > 0.5 * tissue.sum():
            tissue &= changing
    # Opening removes lettering, and the thin bridges from the picture to an inset.
    opened = cv2.morphologyEx(tissue.astype(np.uint8), cv2.MORPH_OPEN, np.ones((9, 9), np.uint8))
    count, _, stats, _ = cv2.connectedComponentsWithStats(opened, connectivity=4)
    if count < 2:
        return whole
    parts = stats[1:]
    # A dark lumen can cut the picture in two; a thumbnail beside it is far smaller than that.
    parts = parts[parts[:, cv2.CC_STAT_AREA] >= 0.3 * parts[:, cv2.CC_STAT_AREA].max()]
    to_frame = np.array([width / opened.shape[1], height / opened.shape[0]])
    left, top = np.floor(parts[:, :2].min(axis=0) * to_frame).astype(int).tolist()
    right, bottom = np.ceil((parts[:, :2] + parts[:, 2:4]).max(axis=0) * to_frame).tolist()
    box = Box(left, top, min(int(right), width) - left, min(int(bottom), height) - top)
    plausible = box.width * box.height >= 0.12 * width * height and box.fits(width, height)
    return box if plausible and 0.5 <= box.width / box.height <= 2 else whole


def _could_be_tissue(picture: Picture) -> Mask:
    """Pixels that are lit, and are not the flat green, blue or grey of a recorder's graphics."""
    red, green, blue = cv2.split(picture.astype(np.int16))
    brightest = np.maximum(np.maximum(red, green), blue)
    warm = red - np.minimum(green, blue) >= 8
    lit = (brightest > 40) | (warm & (brightest > 16))
    roughness = cv2.morphologyEx(picture, cv2.MORPH_GRADIENT, np.ones((3, 3), np.uint8))
    glare = brightest > 240
    graphics = (roughness.max(axis=2) <= 2) & ~warm & ~glare
    graphics = cv2.morphologyEx(
        graphics.astype(np.uint8), cv2.MORPH_OPEN, np.ones((5, 5), np.uint8)
    )
    # Lines and lettering inside a flat inset belong to it.
    graphics = cv2.morphologyEx(graphics & lit, cv2.MORPH_CLOSE, np.ones((21, 21), np.uint8))
    return np.asarray(lit & (graphics == 0), np.bool_)

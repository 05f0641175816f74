"""Finds the outline of the endoscope's picture: an octagon, a circle or a rectangle."""

from collections.abc import Iterable

import cv2
import numpy as np

from polypengine.arrays import Mask, Picture
from polypengine.media.field_of_view import Box
from polypengine.media.images import resize

SMALLEST_OUTLINE_SHARE = 0.7
"""A circle fills 79 % of its box. An outline that fills less has lost a dark part of the view."""
_WORKING_HEIGHT = 216
_BRIGHTEST_BORDER = 48
_NOISE_LEVELS = 5
"""How far a pixel of the border may be from the border's colour, or from itself a frame later."""
_THICKEST_STROKE_SHARE = 0.06
"""Of the field of view's shorter side. Anything thinner is lettering or a line, not tissue."""
_SMALLEST_PART_SHARE = 0.3
"""Of the largest part. A dark lumen can cut the picture in two; a thumbnail is far smaller."""


def find_outline(pictures: Iterable[Picture], field: Box) -> Mask:
    """A mask of the frame's size that is true on the endoscope's picture.

    ``pictures`` is one frame, or several of one recording, and ``field`` their field of view. The
    mask is convex and lies inside ``field``. It holds only what was seen to be picture, so doubt
    narrows it, and it is empty where no picture can be told from the border.
    """
    lit, small = [], []
    for picture in pictures:
        outline = np.zeros(picture.shape[:2], np.uint8)
        crop = np.ascontiguousarray(field.crop(picture))
        lit.append(_unlike_border(crop, _border_colour(picture, field)))
        scale = min(1.0, _WORKING_HEIGHT / len(crop))
        small.append(resize(crop, max(1, round(crop.shape[1] * scale)), round(len(crop) * scale)))
    seen = np.asarray(np.sum(lit, axis=0, dtype=np.uint16) >= 0.15 * len(lit))
    tissue = seen & ~_enlarged(_graphics(small[len(small) // 2]), seen)
    if len(small) >= 4:
        # A panel stays the same through a recording, whatever its colour.
        changing = seen & _enlarged(np.ptp(small, axis=0).max(axis=2) > _NOISE_LEVELS, seen)
        tissue = changing if changing.sum() > 0.5 * tissue.sum() else tissue | changing
    field.crop(outline)[:] = _convex_hull(tissue)
    return outline.astype(np.bool_)


def _border_colour(picture: Picture, field: Box) -> tuple[int, ...]:
    """Recorders' blacks differ, and tissue in shadow can be darker than they are."""
    step = max(1, min(field.width, field.height) // 40)
    crop, ends = field.crop(picture), (slice(None, step), slice(-step, None))
    corners = np.concatenate([crop[y, x].reshape(-1, 3) for y in ends for x in ends])
    dark = corners[corners.max(axis=1) <= _BRIGHTEST_BORDER]
    return tuple(np.median(dark, axis=0).astype(int).tolist()) if len(dark) else (0, 0, 0)


def _unlike_border(picture: Picture, colour: tuple[int, ...]) -> Mask:
    low, high = np.subtract(colour, _NOISE_LEVELS), np.add(colour, _NOISE_LEVELS)
    return np.asarray(cv2.inRange(picture, low.astype(float), high.astype(float)) == 0)


def _graphics(picture: Picture) -> Mask:
    """The flat green, blue or grey of a recorder's panels and insets."""
    red, green, blue = cv2.split(picture.astype(np.int16))
    brightest = np.maximum(np.maximum(red, green), blue)
    warm = red - np.minimum(green, blue) >= np.minimum(8, 1 + brightest // 6)
    roughness = cv2.morphologyEx(picture, cv2.MORPH_GRADIENT, np.ones((3, 3), np.uint8))
    glare = picture.min(axis=2) > 240
    # Compression roughens an inset's vivid colours, which tissue does not have.
    smoothest = np.where(np.maximum(green, blue) - red > 80, 16, 2)
    flat = ((roughness.max(axis=2) <= smoothest) & ~warm & ~glare).astype(np.uint8)
    panels = cv2.morphologyEx(flat, cv2.MORPH_OPEN, np.ones((5, 5), np.uint8))
    # Lines and lettering on a lit panel belong to it.
    lit = panels & (brightest > _BRIGHTEST_BORDER)
    written = cv2.morphologyEx(lit, cv2.MORPH_CLOSE, np.ones((45, 45), np.uint8))
    return np.asarray(np.maximum(written, panels) > 0)


def _enlarged(mask: Mask, like: Mask) -> Mask:
    size = like.shape[::-1]
    return np.asarray(cv2.resize(mask.astype(np.uint8), size, interpolation=cv2.INTER_NEAREST) > 0)


def _convex_hull(tissue: Mask) -> Mask:
    """The hull of the large, solid parts. A square kernel leaves all three shapes as they are."""
    side = max(3, round(_THICKEST_STROKE_SHARE * min(tissue.shape))) | 1
    solid = cv2.morphologyEx(
        tissue.astype(np.uint8),
        cv2.MORPH_OPEN,
        np.ones((side, side), np.uint8),
        borderType=cv2.BORDER_CONSTANT,
        borderValue=(0,),
    )
    parts, _ = cv2.findContours(solid, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    hull = np.zeros(tissue.shape, np.uint8)
    if parts:
        least = _SMALLEST_PART_SHARE * max(map(cv2.contourArea, parts))
        points = np.concatenate([part for part in parts if cv2.contourArea(part) >= least])
        cv2.fillConvexPoly(hull, cv2.convexHull(points), (1,))
    return hull.astype(np.bool_)

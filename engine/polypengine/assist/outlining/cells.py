"""The square grid over the field of view on which a lesion is outlined, and masks on it."""

import math

import cv2
import numpy as np

from polypengine.arrays import Floats, Mask
from polypengine.inference.prediction import Prediction
from polypengine.masks.packing import PackedMask, pack, unpack
from polypengine.media.field_of_view import Box

CELLS = 96
"""The grid's side, which is C in the shapes of this package."""


def resized(values: Floats, side: int = CELLS) -> Floats:
    """A map (h, w) or (h, w, k), stretched or averaged to a square of this side."""
    method = cv2.INTER_AREA if len(values) > side else cv2.INTER_LINEAR
    return np.asarray(cv2.resize(values, (side, side), interpolation=method), np.float32)


def cell_shares(mask: PackedMask, size: tuple[int, int], area: Box) -> Floats:
    """How much of each cell (C, C) the mask covers, where the grid spans ``area`` of the frame."""
    pixels = area.crop(unpack(mask, size)).view(np.uint8) * np.uint8(255)
    shares = cv2.resize(pixels, (CELLS, CELLS), interpolation=cv2.INTER_AREA)
    return np.asarray(shares / np.float32(255), np.float32)


def cell_dice(one: Mask, other: Mask) -> float:
    """The Dice coefficient, which is 0 if both are empty."""
    total = np.count_nonzero(one) + np.count_nonzero(other)
    return float(2 * np.count_nonzero(one & other) / max(1, int(total)))


def packed_mask(
    logits: Floats, area: Box, prediction: Prediction, others: tuple[PackedMask, ...] = ()
) -> PackedMask | None:
    """Where logits (n, n) over ``area`` are positive, at the frame's size. None if nowhere.

    It keeps inside the endoscope's picture and off the ``others``. Only the part of the frame
    round the mask is enlarged, so the time depends on the mask's size and not on the frame's.
    """
    x, y, width, height = cv2.boundingRect((logits > 0).view(np.uint8))
    if not width:
        return None
    across, down = area.width / len(logits), area.height / len(logits)
    left, top = max(0, math.floor((x - 1) * across)), max(0, math.floor((y - 1) * down))
    right = min(area.width, math.ceil((x + width + 1) * across))
    bottom = min(area.height, math.ceil((y + height + 1) * down))
    to_cells = np.array(
        [[1 / across, 0, (left + 0.5) / across - 0.5], [0, 1 / down, (top + 0.5) / down - 0.5]]
    )
    box = Box(area.x + left, area.y + top, right - left, bottom - top)
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    enlarged = cv2.warpAffine(logits, to_cells, box[2:], None, flags, cv2.BORDER_REPLICATE)
    mask = enlarged > 0
    if prediction.outline is not None:
        corners = prediction.outline + np.subtract(prediction.field[:2], box[:2])
        inside = np.zeros(mask.shape, np.uint8)
        mask &= cv2.fillConvexPoly(inside, corners.astype(np.int32), (1,)).view(np.bool_)
    for other in others:
        mask &= ~box.crop(unpack(other, prediction.size))
    if not mask.any():
        return None
    packed = pack(mask)
    return packed._replace(x=box.x + packed.x, y=box.y + packed.y)

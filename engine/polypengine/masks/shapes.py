"""Shapes and whole-mask operations. Pixel (x, y) spans x..x+1, and counts by its centre."""

import math
from collections.abc import Sequence
from typing import NamedTuple, TypeAlias

import cv2
import numpy as np
from numpy.typing import NDArray

from polypengine.arrays import Mask
from polypengine.media.field_of_view import Box

Point: TypeAlias = tuple[float, float]


class Patch(NamedTuple):
    """Some pixels of a frame, within a box that may be empty."""

    box: Box
    pixels: Mask


def _clipped(low: Sequence[float], high: Sequence[float], size: tuple[int, int]) -> Box:
    left, top = (min(max(0, math.floor(v)), limit) for v, limit in zip(low, size, strict=True))
    right, bottom = (min(max(0, math.ceil(v)), limit) for v, limit in zip(high, size, strict=True))
    return Box(left, top, right - left, bottom - top)


def stroke(start: Point, end: Point, diameter: float, size: tuple[int, int]) -> Patch:
    """What a round brush covers, moving from the pixel under ``start`` to that under ``end``."""
    ends, radius = np.floor([start, end]), diameter / 2
    box = _clipped(ends.min(axis=0) - radius, ends.max(axis=0) + radius + 1, size)
    x = (np.arange(box.x, box.x + box.width) - ends[0, 0]).astype(np.float32)
    y = (np.arange(box.y, box.y + box.height) - ends[0, 1]).astype(np.float32)[:, None]
    dx, dy = (ends[1] - ends[0]).tolist()
    along = np.clip((x * dx + y * dy) / max(dx * dx + dy * dy, 1), 0, 1)
    return Patch(box, (x - along * dx) ** 2 + (y - along * dy) ** 2 <= radius * radius)


def polygon(corners: Sequence[Point], size: tuple[int, int]) -> Patch:
    """The pixels that the outline winds round, so a lasso that overlaps itself leaves no gap."""
    box, turns = winding(np.asarray(corners, np.float64), size)
    return Patch(box, turns != 0)


def winding(corners: NDArray[np.float64], size: tuple[int, int]) -> tuple[Box, NDArray[np.int16]]:
    """How often a closed outline (n, 2) winds round each pixel of its box, anticlockwise."""
    box = _clipped(corners.min(axis=0).tolist(), corners.max(axis=0).tolist(), size)
    x0, y0 = (corners - (box.x + 0.5, box.y + 0.5)).T
    x1, y1 = np.roll(x0, -1), np.roll(y0, -1)
    tops, bottoms = np.ceil(np.sort([y0, y1], axis=0)).clip(0, box.height).astype(int)
    # There is one crossing for each side of the outline and each row of pixels that it spans.
    counts = bottoms - tops
    sides = np.repeat(np.arange(len(corners)), counts)
    rows = np.arange(len(sides)) + (bottoms - counts.cumsum())[sides]
    x = x0[sides] + (rows - y0[sides]) * (x1 - x0)[sides] / (y1 - y0)[sides]
    crossings = np.zeros((box.height, box.width + 1), np.int16)
    columns = np.ceil(x).clip(0, box.width).astype(int)
    np.add.at(crossings, (rows, columns), np.where(y1 > y0, 1, -1)[sides])
    return box, crossings.cumsum(axis=1, dtype=np.int16)[:, :-1]


def outlines(mask: Mask) -> list[NDArray[np.int32]]:
    """Each piece's outer border along pixel edges, as corners (n, 2). Holes are left out."""
    return pixel_contours(mask, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)


def pixel_contours(mask: Mask, mode: int, method: int) -> list[NDArray[np.int32]]:
    """`cv2.findContours` along the borders between pixels, instead of through their centres."""
    box = bounds(mask)
    if not box.width:
        return []
    doubled = box.crop(mask).repeat(2, axis=0).repeat(2, axis=1).view(np.uint8)
    contours, _ = cv2.findContours(doubled, mode, method)
    corners = [((contour[:, 0] + 1) // 2 + box[:2]).astype(np.int32) for contour in contours]
    return [points[(points != np.roll(points, 1, axis=0)).any(axis=1)] for points in corners]


def bounds(mask: Mask) -> Box:
    return Box(*cv2.boundingRect(mask.view(np.uint8)))


def islands(mask: Mask) -> list[Patch]:
    """The connected pieces."""
    outer = bounds(mask)
    if not outer.width:
        return []
    _, labels, stats, _ = cv2.connectedComponentsWithStats(outer.crop(mask).astype(np.uint8))
    return [
        Patch(Box(outer.x + x, outer.y + y, *size), Box(x, y, *size).crop(labels) == label)
        for label, (x, y, *size) in enumerate(stats[1:, :4].tolist(), 1)
    ]


def island_at(mask: Mask, point: Point) -> Patch | None:
    x, y = math.floor(point[0]), math.floor(point[1])
    if not (0 <= x < mask.shape[1] and 0 <= y < mask.shape[0] and mask[y, x]):
        return None
    filled = mask.astype(np.uint8)
    box = Box(*cv2.floodFill(filled, None, (x, y), (2,), flags=8)[3])
    return Patch(box, box.crop(filled) == 2)


def fill_holes(mask: Mask) -> Mask:
    outside = np.pad(mask, 1).astype(np.uint8)
    cv2.floodFill(outside, None, (0, 0), (2,))
    return np.asarray(outside[1:-1, 1:-1] != 2)


def _step(mask: Mask) -> int:
    """One step of growing or smoothing: a pixel in standard definition, two at 1080p."""
    return max(1, round(len(mask) / 540))


def _disc(radius: int) -> NDArray[np.uint8]:
    y, x = np.ogrid[-radius : radius + 1, -radius : radius + 1]
    return np.asarray(x * x + y * y <= radius * radius, np.uint8)


def grow(mask: Mask) -> Mask:
    return np.asarray(cv2.dilate(mask.view(np.uint8), _disc(_step(mask))), np.bool_)


def shrink(mask: Mask) -> Mask:
    return np.asarray(cv2.erode(mask.view(np.uint8), _disc(_step(mask))), np.bool_)


def smooth(mask: Mask) -> Mask:
    """Round the edge off. A mask so small that this would erase it stays as it is."""
    smoothed = cv2.GaussianBlur(mask.astype(np.float32), (0, 0), 2.5 * _step(mask)) > 0.5
    return np.asarray(smoothed) if smoothed.any() else mask.copy()

"""The shapes that annotation tools draw. They are kept small, and filled when a frame is read."""

import base64
import io
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray
from PIL import Image

from polypengine.arrays import Mask
from polypengine.masks import shapes
from polypengine.masks.packing import PackedMask, pack, unpack
from polypengine.media.images import MAX_SIDE
from polypstudio.exchange.entries import (
    NO_PIXELS,
    UNNAMED,
    Content,
    Label,
    MaskObject,
    OutlineBudget,
    require_few_objects,
    require_size,
)

Size: TypeAlias = tuple[int, int]

_ELLIPSE_CORNERS = 96
_MOST_GAP_SHARE = 0.1
"""A line whose ends are closer than this share of its length was meant as an outline."""
_MOST_OUTSIDE_SHARE = 0.5
"""A box that lies further outside its frame was drawn on another picture, or is misread."""


class Polygon(NamedTuple):
    """An outline, or the four corners of a box round an object."""

    corners: bytes
    """Each x and y as a 32-bit float."""
    is_box: bool = False
    in_shares: bool = False
    """Whether they are shares of the picture's width and height, and not pixels."""


class Bitmap(NamedTuple):
    """Painted pixels: a patch of this size, and where its corner lies in the frame."""

    packed: PackedMask
    size: Size
    left: int
    top: int


Figure: TypeAlias = Polygon | Bitmap | str
"""Text says why a shape gives no mask, which matters only if it is a polyp."""


@dataclass(frozen=True, slots=True)
class Shape:
    """One thing that was drawn on a frame. Most fields are those of `MaskObject`."""

    category: str
    figure: Figure
    label: Label = UNNAMED
    unchecked: str = ""
    erases: bool = False
    """Whether it cuts a hole in the outlines before it."""


def polygon(corners: ArrayLike, *, is_box: bool = False, in_shares: bool = False) -> Figure:
    points = np.asarray(corners, np.float64).reshape(-1, 2)
    if len(points) < 3:
        return "a polygon has under three corners"
    if not np.isfinite(points).all():
        return "a shape has a corner that is not a number"
    return Polygon(points.clip(-1e9, 1e9).astype(np.float32).tobytes(), is_box, in_shares)


def box_corners(left: float, top: float, right: float, bottom: float) -> NDArray[np.float64]:
    return np.array([(left, top), (right, top), (right, bottom), (left, bottom)], np.float64)


def box(left: float, top: float, right: float, bottom: float) -> Figure:
    if right < left or bottom < top:
        return "a box ends before it begins"
    return polygon(box_corners(left, top, right, bottom), is_box=True)


def box_around(points: ArrayLike) -> Figure:
    corners = np.asarray(points, np.float64).reshape(-1, 2)
    return box(*corners.min(axis=0), *corners.max(axis=0))


def turned(corners: NDArray[np.float64], radians: float, pivot: ArrayLike) -> NDArray[np.float64]:
    """Clockwise, as the picture is seen."""
    cos, sin, centre = math.cos(radians), math.sin(radians), np.asarray(pivot, np.float64)
    return np.asarray((corners - centre) @ np.array([[cos, sin], [-sin, cos]]) + centre)


def ellipse(x: float, y: float, across: float, down: float, radians: float = 0) -> Figure:
    """From its centre and its two radii."""
    angles = np.linspace(0, 2 * np.pi, _ELLIPSE_CORNERS, endpoint=False)
    corners = np.stack([x + across * np.cos(angles), y + down * np.sin(angles)], axis=1)
    return polygon(turned(corners, radians, (x, y)))


def line(points: ArrayLike) -> Figure:
    """A line that returns to its start is an outline."""
    corners = np.asarray(points, np.float64).reshape(-1, 2)
    length = np.linalg.norm(np.diff(corners, axis=0), axis=1).sum()
    closed = len(corners) > 3 and math.dist(corners[0], corners[-1]) <= _MOST_GAP_SHARE * length
    return polygon(corners) if closed else no_area("line")


def no_area(kind: str) -> Figure:
    return f"a shape of the kind “{kind}” gives neither a mask nor a box"


def require_usable(width: int, height: int) -> None:
    if not (0 < width <= MAX_SIDE and 0 < height <= MAX_SIDE):
        raise ValueError(f"a mask of {width}x{height} is not within 1 to {MAX_SIDE} pixels a side")


def bitmap(pixels: Mask, left: int = 0, top: int = 0) -> Figure:
    return Bitmap(pack(np.ascontiguousarray(pixels)), (pixels.shape[1], len(pixels)), left, top)


def embedded_image(text: str) -> Image.Image:
    """An image file that is held in a JSON file, as base 64 or as a data URL."""
    try:
        image = Image.open(io.BytesIO(base64.b64decode(text.rpartition(",")[2])))
        require_usable(*image.size)
        image.load()
    except (OSError, SyntaxError, Image.DecompressionBombError):
        raise ValueError("an image inside it is damaged or too large") from None
    return image


def stated_size(width: Any, height: Any) -> Size | None:
    """Tools write 0, -1 or nothing where they do not know it."""
    size = int(float(width or 0)), int(float(height or 0))
    return size if min(size) > 0 else None


def filled(
    drawn: Sequence[Shape], stated: Size | None, tags: tuple[str, ...], size: Size
) -> Content:
    """``stated`` is the size of the picture that they were drawn on, and ``size`` the frame's."""
    require_size(stated or size, size)
    require_few_objects(len(drawn))
    budget, objects = OutlineBudget(), list[MaskObject]()
    for shape in drawn:
        figure = shape.figure
        if isinstance(figure, Polygon):
            pixels = _inside(figure, size, budget)
        else:
            pixels = figure if isinstance(figure, str) else _packed(_painted(figure, size))
        if shape.erases and not isinstance(pixels, str):
            objects = [_without(one, unpack(pixels, size), size) for one in objects]
        is_box = isinstance(figure, Polygon) and figure.is_box
        objects.append(MaskObject(shape.label, pixels, shape.category, is_box, shape.unchecked))
    return Content(objects, tags=tags)


def _without(one: MaskObject, hole: Mask, size: Size) -> MaskObject:
    if one.is_box or isinstance(one.pixels, str):
        return one
    return replace(one, pixels=_packed(unpack(one.pixels, size) & ~hole))


def _inside(figure: Polygon, size: Size, budget: OutlineBudget) -> PackedMask | str:
    corners = np.frombuffer(figure.corners, np.float32).reshape(-1, 2).astype(np.float64)
    if figure.in_shares:
        corners = (corners * size).round(3)
    if not (np.abs(corners) < 4 * max(size)).all():
        return "a shape lies far outside the frame"
    budget.spend(corners)
    place, turns = shapes.winding(corners, size)
    whole = np.ptp(corners, axis=0).prod()
    if figure.is_box and place.width * place.height < (1 - _MOST_OUTSIDE_SHARE) * whole:
        return "a box lies mostly outside the frame"
    mask = np.zeros(size[::-1], np.bool_)
    place.crop(mask)[:] = turns != 0
    return _packed(mask)


def _packed(mask: Mask) -> PackedMask | str:
    packed = pack(mask)
    return packed if packed.area else NO_PIXELS


def _painted(figure: Bitmap, size: Size) -> Mask:
    mask = np.zeros(size[::-1], np.bool_)
    patch = unpack(figure.packed, figure.size)[max(0, -figure.top) :, max(0, -figure.left) :]
    window = mask[max(0, figure.top) :, max(0, figure.left) :][: len(patch), : patch.shape[1]]
    window[:] = patch[: len(window), : window.shape[1]]
    return mask

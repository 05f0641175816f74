"""A mask as a few hundred bytes: its bounding box, and that box's bits, deflated."""

import zlib
from typing import NamedTuple

import numpy as np

from polypengine.arrays import Mask
from polypengine.masks.shapes import bounds
from polypengine.media.field_of_view import Box


class PackedMask(NamedTuple):
    """A mask's bounding box, its area in pixels, and the box's deflated bits."""

    x: int
    y: int
    width: int
    height: int
    area: int
    bits: bytes


def pack(mask: Mask) -> PackedMask:
    box = bounds(mask)
    inside = box.crop(mask)
    return PackedMask(
        *box, int(np.count_nonzero(inside)), zlib.compress(np.packbits(inside, axis=1).tobytes())
    )


def unpack(packed: PackedMask, size: tuple[int, int]) -> Mask:
    """The mask in a frame of this (width, height). Raises ValueError if it is damaged."""
    try:
        rows = np.frombuffer(zlib.decompress(packed.bits), np.uint8)
    except zlib.error as error:
        raise ValueError(str(error)) from None
    mask = np.zeros(size[::-1], np.bool_)
    rows = rows.reshape(packed.height, -(-packed.width // 8))
    Box(*packed[:4]).crop(mask)[:] = np.unpackbits(rows, axis=1, count=packed.width)
    return mask


def shared_pixels(one: PackedMask, other: PackedMask) -> int:
    """The area of their overlap, found without making either as large as the frame."""
    left, top = min(one.x, other.x), min(one.y, other.y)
    right = max(one.x + one.width, other.x + other.width)
    bottom = max(one.y + one.height, other.y + other.height)
    size = right - left, bottom - top
    a, b = (unpack(m._replace(x=m.x - left, y=m.y - top), size) for m in (one, other))
    return int(np.count_nonzero(a & b))

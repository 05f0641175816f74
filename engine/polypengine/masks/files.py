"""Mask files, in the forms that annotation tools and data sets save them."""

from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps

from polypengine.arrays import Floats, Mask
from polypengine.errors import InputError
from polypengine.masks.regions import (
    BLACK,
    DARK,
    FEW_COLOURS,
    WHITE,
    NotFlatError,
    Regions,
    colour_name,
    find_regions,
)
from polypengine.media.images import opened_image, write_png

PROBABILITY_FOLDER = "probabilities"
"""Where `segment` writes probability maps, beside ``masks``."""
_IGNORE_INDEX = 255
_IGNORE_COLOUR = (224, 224, 192)
"""PASCAL VOC, and the tools that follow it, paint the pixels to ignore with these."""
_HIGHEST_LABEL = 4095
"""In a 16-bit file, higher values are shades of grey."""


class PictureError(InputError):
    """An image that was given as a mask, but is a photograph or is in shades of grey."""

    def __init__(self, path: Path, *, grey: bool) -> None:
        kind = "a picture in shades of grey" if grey else "a photograph"
        super().__init__(path, f"this is {kind}, not a mask")
        self.grey = grey


def read_mask(path: Path) -> Mask:
    """The pixels of all the polyps in a mask file. One whose colours leave a doubt is refused."""
    pixels, lossy, ignored = _decode(path)
    if pixels.ndim == 2 and ((pixels == 0) | (pixels == 255)).all():
        return pixels > 0  # the usual case, which training reads many times
    if pixels.ndim == 3 and (polyps := _red_and_green(pixels)) is not None:
        return polyps
    regions = _regions(path, pixels, lossy, ignored)
    painted = [name for name in regions.names if name != BLACK]
    if painted in ([WHITE], ["1"]):  # a binary mask is taken as it is, however much it covers
        return np.asarray(regions.labels == regions.names.index(painted[0]) + 1)
    if regions.doubt:
        raise InputError(path, f"it is not clear which part is the polyp: {regions.doubt}")
    return regions.labels > 0


def _red_and_green(pixels: NDArray[np.uint8]) -> Mask | None:
    """The polyps of a mask in pure red and green on black, as BKAI's are; None for any other."""
    red, green, blue = np.moveaxis(pixels, 2, 0)
    level = np.maximum(red, green)
    pure = (blue <= DARK) & ((level <= DARK) | (level >= 255 - DARK))
    black_corners = np.count_nonzero(level[[0, 0, -1, -1], [0, -1, 0, -1]] <= DARK)
    polyps = np.asarray(level > 127)
    # JPEG blends the colours along an edge, but leaves no solid patch of a third colour.
    blended = cv2.erode((~pure).view(np.uint8), np.ones((9, 9), np.uint8))
    is_such = (
        black_corners > 1 and (polyps & pure).any() and pure.mean() > 0.9 and not blended.any()
    )
    return polyps if is_such else None


def read_regions(path: Path, threshold: int | None = None) -> Regions:
    """The regions of a 0/255, 0/1, 1-bit, 16-bit, palette, colour or JPEG mask.

    With a ``threshold``, a grey image has one region: the levels above it, on a scale to 255.
    """
    pixels, lossy, ignored = _decode(path)
    if threshold is not None and pixels.ndim == 2:
        pixels, lossy = (pixels > threshold) * np.uint8(255), False
    return _regions(path, pixels, lossy, ignored)


def _decode(path: Path) -> tuple[NDArray[np.uint8], bool, list[str]]:
    """The pixels, whether their compression was lossy, and the colours marked to be ignored."""
    with opened_image(path) as image:
        lossy = image.format in ("JPEG", "MPO")
        if image.format != "MPO" and getattr(image, "is_animated", False):
            raise InputError(path, "the file has several pages; save each mask as its own file")
        ImageOps.exif_transpose(image, in_place=True)
        pixels, ignored = _pixels(image)
    if pixels.ndim == 3 and (pixels[..., 1:] == pixels[..., :-1]).all():
        pixels = np.ascontiguousarray(pixels[..., 0])
    return pixels, lossy, ignored


def _regions(path: Path, pixels: NDArray[np.uint8], lossy: bool, ignored: list[str]) -> Regions:
    try:
        regions = find_regions(pixels, lossy=lossy)
    except NotFlatError as error:
        raise PictureError(path, grey=error.grey) from None
    if ignored:
        return replace(regions, background=(*regions.background, *ignored), faint=True)
    return regions


def _pixels(image: Image.Image) -> tuple[NDArray[np.uint8], list[str]]:
    """Grey (h, w) or RGB (h, w, 3), and the names of the colours that were marked to be ignored.

    What is transparent or ignored is black.
    """
    if image.mode.startswith(("I", "F")):
        return _eight_bits(np.asarray(image)), []
    if image.mode in ("1", "L") and not image.has_transparency_data:
        return np.asarray(image.convert("L")), []
    pixels = np.array(image.convert("RGB"))
    if image.has_transparency_data:
        alpha = np.asarray(image.convert("RGBA").getchannel("A"))
        soft = np.count_nonzero(np.bincount(alpha[::2].ravel())) > FEW_COLOURS
        half = int(alpha.max()) // 2
        drawn = alpha > (half if soft else min(half, DARK))
        if not drawn.all():
            pixels[~drawn] = 0
            if not pixels.any():  # black ink on a clear sheet
                pixels[drawn] = 255
    ignored = []
    if image.mode == "P":
        indices = np.asarray(image)
        if not image.has_transparency_data and not _has_black(image):
            pixels[indices == 0] = 0
        if not pixels.any() and indices.min() < indices.max() and not image.has_transparency_data:
            return indices, []  # the palette gives its entries no colours
        void = indices == _IGNORE_INDEX
        if void.any() and pixels[~void].any():
            colour = pixels[void][0]
            if (pixels[~void].max(axis=1) != indices[~void]).any():  # else the palette is just grey
                ignored.append(colour_name(colour))
                pixels[void] = 0
    used = image.convert("RGB").getcolors(256) or []
    if any(colour == _IGNORE_COLOUR for _, colour in used):
        ignored.append(colour_name(np.array(_IGNORE_COLOUR)))
        pixels[(pixels == _IGNORE_COLOUR).all(axis=2)] = 0
    return pixels, ignored


def _has_black(image: Image.Image) -> bool:
    return not np.reshape(image.getpalette() or [0, 0, 0], (-1, 3)).any(axis=1).all()


def _eight_bits(values: NDArray[np.generic]) -> NDArray[np.uint8]:
    levels = values.astype(np.float32).clip(0)
    peak = float(levels.max())
    if not np.isfinite(peak):
        raise ValueError("some of its values are not numbers")
    if peak <= 1 and (levels % 1).any():
        levels *= 255
    elif peak > _HIGHEST_LABEL:
        levels *= 255 / max(peak, 65535)
    elif peak > 255:
        used = np.union1d([0], levels)
        if len(used) > 256:
            levels *= 255 / peak
        else:  # labels, which need only stay apart
            return np.searchsorted(used, levels).astype(np.uint8)
    return np.asarray(np.ceil(levels).clip(0, 255), np.uint8)


def probability_levels(probabilities: Floats) -> NDArray[np.uint8]:
    """Probabilities as a grey image, in which the levels from 128 are those above one half."""
    return np.asarray(np.ceil(255 * probabilities - 0.5), np.uint8)


def write_mask(path: Path, mask: Mask) -> None:
    """Write a 0/255 PNG."""
    write_png(path, mask.astype(np.uint8) * np.uint8(255))

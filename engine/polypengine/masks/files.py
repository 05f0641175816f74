"""Mask files, in the forms that annotation tools and data sets save them."""

from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import ImageOps

from polypengine.arrays import Mask
from polypengine.media.images import opened_image, write_png

_MOST_LABELS = 12
"""An image with more levels than this has soft edges or ringing, not labels."""


def read_mask(path: Path) -> Mask:
    """The polyp's pixels, from a 0/255, 0/1, 1-bit, 16-bit, palette, colour or JPEG mask."""
    with opened_image(path) as image:
        lossy = image.format in ("JPEG", "MPO")
        upright = ImageOps.exif_transpose(image)
        if upright.mode.startswith(("I", "F")) or upright.mode in ("1", "L"):
            return _foreground(np.asarray(upright), lossy)
        rgba = np.asarray(upright.convert("RGBA"))
        level, alpha = rgba[..., :3].max(axis=2), rgba[..., 3]
        if upright.mode == "P" and level.min() > 0 and alpha.min() == 255:
            palette = np.reshape(upright.getpalette() or [], (-1, 3))
            if palette.max(axis=1).min() > 0:  # no black at all, so entry 0 is the background
                return np.asarray(upright) > 0
    if alpha.min() == 255:
        return _foreground(level, lossy)
    drawn = _foreground(alpha, lossy)
    coloured = drawn & _foreground(level, lossy)
    # Black ink on a clear sheet is a mask; a sheet that is black all over is an empty one.
    return coloured if coloured.any() or drawn.all() else drawn


def _foreground(level: NDArray[np.generic], lossy: bool) -> Mask:
    values = level.astype(np.float32)
    peak = float(values.max())
    if lossy:
        if peak < 32:
            return np.zeros(level.shape, np.bool_)
        # Ringing overshoots, so the peak is not the paint's level.
        return values > float(np.median(values[values > peak / 2])) / 2
    if peak > _MOST_LABELS and len(np.unique(level)) > _MOST_LABELS:
        labels_only = peak < 64
        return values > (0 if labels_only else peak / 2)
    return values > 0


def write_mask(path: Path, mask: Mask) -> None:
    """Write a 0/255 PNG."""
    write_png(path, mask.astype(np.uint8) * np.uint8(255))

"""Draws masks and heatmaps over a picture, at any zoom. The window and overlay videos share it."""

import math
from functools import cache
from typing import NamedTuple, TypeAlias

import cv2
import numpy as np
from numpy.typing import NDArray

from polypengine.arrays import Floats, Mask, Picture
from polypengine.media.field_of_view import Box

Colour: TypeAlias = tuple[int, int, int]

MASK_COLOUR: Colour = (0, 229, 255)
"""Cyan: far from mucosa in both hue and lightness, also for colour-blind readers."""
UNFAMILIAR_COLOUR: Colour = (190, 140, 255)
HEAT_CEILING = 6.0
"""The top of the fixed colour scale, in multiples of uniform attention."""
_HEAT_SIDE_PIXELS = 96
_DOTS_ACROSS_FIELD = 36
_LARGEST_DOT = 0.17
"""The radius at `HEAT_CEILING`, as a share of the distance between dots."""
_WIDEST_DOT_SPACING = 32
"""Dots stop growing once zooming has put them this many pixels apart."""
_SUBPIXEL_BITS = 4
_RING = np.array([(math.cos(k * math.pi / 6), math.sin(k * math.pi / 6)) for k in range(12)])
"""OpenCV would draw a small circle as a diamond."""


class Placement(NamedTuple):
    """Where the frame lies on the surface drawn to: surface = offset + scale * frame."""

    scale: float = 1.0
    x: float = 0.0
    y: float = 0.0

    def to_frame(self, x: float, y: float) -> tuple[float, float]:
        return (x - self.x) / self.scale, (y - self.y) / self.scale

    def to_surface(self, x: float, y: float) -> tuple[float, float]:
        return self.x + x * self.scale, self.y + y * self.scale

    def shifted(self, x: float, y: float) -> "Placement":
        return Placement(self.scale, self.x + x, self.y + y)

    def cover(self, box: Box, surface: tuple[int, ...], margin: int = 0) -> Box | None:
        """The part of a surface of this shape that shows ``box``, if any does."""
        corners = (
            self.to_surface(box.x, box.y),
            self.to_surface(box.x + box.width, box.y + box.height),
        )
        limits = surface[1], surface[0]
        left, top = np.clip(np.round(corners[0]) - margin, 0, limits).astype(int).tolist()
        right, bottom = np.clip(np.round(corners[1]) + margin, 0, limits).astype(int).tolist()
        return Box(left, top, right - left, bottom - top) if right > left and bottom > top else None


UNMOVED = Placement()


def _sample(
    source: NDArray[np.uint8], shown: Box, placement: Placement, area: Box, smooth: bool
) -> NDArray[np.uint8]:
    """``source``, which covers the frame's ``shown`` part, as the surface's ``area`` sees it."""
    step_x = source.shape[1] / shown.width
    step_y = source.shape[0] / shown.height
    x, y = placement.to_frame(area.x + 0.5, area.y + 0.5)
    matrix = np.array(
        [
            [step_x / placement.scale, 0, (x - shown.x) * step_x - 0.5],
            [0, step_y / placement.scale, (y - shown.y) * step_y - 0.5],
        ]
    )
    flags = cv2.WARP_INVERSE_MAP | (cv2.INTER_LINEAR if smooth else cv2.INTER_NEAREST)
    size = area.width, area.height
    sampled = cv2.warpAffine(source, matrix, size, flags=flags, borderMode=cv2.BORDER_REPLICATE)
    return np.asarray(sampled, np.uint8)


def tone_curve(brightness: float, contrast: float) -> NDArray[np.uint8] | None:
    """The new value of each of the 256 levels, or None if both are 0. Each runs from -1 to 1.

    Brightness is a gamma curve, which lifts the shadows and keeps the highlights apart.
    """
    if not (brightness or contrast):
        return None
    levels = np.linspace(0, 1, 256) ** (2.5**-brightness)
    levels = (0.5 + (levels - 0.5) * 2.5**contrast).clip(0, 1)
    return np.asarray((255 * levels).round(), np.uint8)


def draw_picture(
    surface: Picture, picture: Picture, placement: Placement, tones: NDArray[np.uint8] | None = None
) -> None:
    """Close up, pixels are drawn as squares, so that a mask's edge can be judged against them.

    ``tones`` is a `tone_curve`. It changes what is drawn, and never the picture.
    """
    whole = Box(0, 0, picture.shape[1], picture.shape[0])
    if area := placement.cover(whole, surface.shape):
        sampled = _sample(picture, whole, placement, area, placement.scale < 6)
        area.crop(surface)[:] = sampled if tones is None else cv2.LUT(sampled, tones)


def draw_mask(
    surface: Picture,
    mask: Mask,
    placement: Placement = UNMOVED,
    *,
    colour: Colour = MASK_COLOUR,
    fill: float = 0.15,
    outline: int = 2,
    dark_edge: bool = False,
) -> None:
    """Tint the mask by ``fill``, and line its edge on the inside, ``outline`` pixels wide.

    With ``dark_edge``, a dark line within that one shows it on tissue of the same lightness.
    """
    pixels = mask.view(np.uint8)
    bounds = Box(*cv2.boundingRect(pixels))
    whole = Box(0, 0, mask.shape[1], mask.shape[0])
    area = placement.cover(bounds, surface.shape, outline + 1) if bounds.width else None
    frame = placement.cover(whole, surface.shape)
    if area is None or frame is None:
        return
    inside = np.zeros((area.height, area.width), np.uint8)
    on_frame = Box(max(0, frame.x - area.x), max(0, frame.y - area.y), 0, 0)
    on_frame = on_frame._replace(
        width=frame.x + frame.width - area.x - on_frame.x,
        height=frame.y + frame.height - area.y - on_frame.y,
    )
    on_frame.crop(inside)[:] = on_frame.crop(_sample(pixels, whole, placement, area, smooth=False))
    target = np.ascontiguousarray(area.crop(surface))
    if fill > 0:
        cv2.copyTo(_tinted(target, colour, fill), inside, target)
    lines = [(outline + 1, (0, 0, 0))] * dark_edge + [(outline, colour)]
    for width, paint in lines if outline > 0 else ():
        disc = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (2 * width + 1,) * 2)
        cv2.copyTo(_tinted(target, paint, 1), inside - cv2.erode(inside, disc), target)
    area.crop(surface)[:] = target


def _tinted(picture: Picture, colour: Colour, share: float) -> Picture:
    matrix = np.column_stack([np.eye(3) * (1 - share), np.multiply(colour, share)])
    return np.asarray(cv2.transform(picture, matrix), np.uint8)


@cache
def heat_colours() -> NDArray[np.uint8]:
    """RGBA (256, 4) from no attention to `HEAT_CEILING`. Uniform attention and less is clear."""
    levels = np.arange(256, dtype=np.uint8)
    rgb = cv2.applyColorMap(levels[:, None], cv2.COLORMAP_VIRIDIS)[:, 0, ::-1]
    alpha = np.clip((levels / 255 * HEAT_CEILING - 1) / 1.2, 0, 1) * 255
    return np.column_stack([rgb, alpha.round()]).astype(np.uint8)


def _heat_levels(heat: Floats, width: int, height: int) -> NDArray[np.uint8]:
    """Places in `heat_colours`, (height, width)."""
    smooth = cv2.resize(heat, (width, height), interpolation=cv2.INTER_CUBIC)
    return np.asarray(np.clip(smooth * (255 / HEAT_CEILING), 0, 255), np.uint8)


def dot_radius(level: int) -> float:
    """For a place in `heat_colours`, as a share of the distance between dots."""
    return _LARGEST_DOT * math.sqrt(max(0, level / 255 * HEAT_CEILING - 1) / (HEAT_CEILING - 1))


def draw_heat_dots(
    surface: Picture, heat: Floats, field: Box, placement: Placement = UNMOVED, opacity: float = 1
) -> None:
    """Draw attention (n, n) as a grid of small dots, and leave the tissue between them as it is.

    A dot's area and colour follow the same fixed scale as `draw_heatmap`.
    """
    if heat.max() <= 1:
        return
    apart = max(field.width, field.height) / _DOTS_ACROSS_FIELD
    across, down = (max(1, round(side / apart)) for side in (field.width, field.height))
    levels, colours = _heat_levels(heat, across, down), heat_colours()
    rows, columns = np.nonzero(colours[levels, 3] > 64)
    xs = placement.x + placement.scale * (field.x + (columns + 0.5) * field.width / across) - 0.5
    ys = placement.y + placement.scale * (field.y + (rows + 0.5) * field.height / down) - 0.5
    spacing = min(apart * placement.scale, _WIDEST_DOT_SPACING)
    dotted, unit = surface.copy(), 1 << _SUBPIXEL_BITS
    for x, y, level in zip(xs.tolist(), ys.tolist(), levels[rows, columns].tolist(), strict=True):
        radius = max(0, dot_radius(level) * spacing - 0.5)  # smoothing adds half a pixel
        corners = (unit * (radius * _RING + (x, y))).round().astype(np.int32)
        cv2.fillConvexPoly(
            dotted, corners, colours[level, :3].tolist(), cv2.LINE_AA, _SUBPIXEL_BITS
        )
    cv2.addWeighted(dotted, opacity, surface, 1 - opacity, 0, surface)


def draw_heatmap(
    surface: Picture, heat: Floats, field: Box, placement: Placement = UNMOVED, opacity: float = 0.5
) -> None:
    """Draw attention (n, n) over the field of view, on a scale that is the same for every frame."""
    if heat.max() <= 1:
        return
    rgba = heat_colours()[_heat_levels(heat, _HEAT_SIDE_PIXELS, _HEAT_SIDE_PIXELS)]
    # Only the part that is not clear is blended.
    x, y, width, height = cv2.boundingRect(cv2.dilate(rgba[..., 3], np.ones((3, 3), np.uint8)))
    across, down = field.width / _HEAT_SIDE_PIXELS, field.height / _HEAT_SIDE_PIXELS
    lit = Box(
        field.x + round(x * across),
        field.y + round(y * down),
        round(width * across),
        round(height * down),
    )
    if (area := placement.cover(lit, surface.shape)) is None:
        return
    alpha = np.repeat(rgba[..., 3:] * (opacity / 255), 3, axis=2)
    paint, keep = (
        _sample(part.round().astype(np.uint8), field, placement, area, smooth=True)
        for part in (rgba[..., :3] * alpha, 255 * (1 - alpha))
    )
    target = area.crop(surface)
    target[:] = cv2.add(cv2.multiply(target, keep, scale=1 / 255), paint)

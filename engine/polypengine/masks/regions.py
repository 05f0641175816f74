"""Finds the flat regions that a mask image is painted in, and tells it from a photograph."""

from dataclasses import dataclass
from typing import Any, TypeAlias

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import Image

from polypengine.arrays import Mask

Pixels: TypeAlias = NDArray[np.uint8]

DARK = 31
"""The highest level that is still near black."""
FEW_COLOURS = 12
"""An image with more colours than this has soft edges or ringing, unless each one is solid."""
BLACK, WHITE = "0", "255"

_EDGE_CONTRAST = 48
_RINGING_PIXELS = 8
_SAME_COLOUR_LEVELS = 48
_MOST_TEXTURED_SHARE = 0.1
_BACKGROUND_BORDER_SHARE = 0.75
_SQUARE = np.ones((3, 3), np.uint8)


class NotFlatError(Exception):
    """The image is not made of flat regions."""

    def __init__(self, *, grey: bool) -> None:
        self.grey = grey


@dataclass(frozen=True)
class Regions:
    """A mask image, as one region for each colour that is not background."""

    labels: Pixels
    """0 for the background, and from 1 for the regions."""
    names: tuple[str, ...]
    """Each region's grey level or colour, such as ``255`` or ``#ff0000``."""
    background: tuple[str, ...] = (BLACK,)
    doubt: str = ""
    """Why some of the regions may not be polyps."""
    faint: bool = False
    """Whether something was left out, so that having no region does not prove an empty frame."""


def colour_name(colour: NDArray[Any]) -> str:
    levels = [int(level) for level in np.ravel(colour)]
    return str(levels[0]) if len(set(levels)) == 1 else f"#{bytes(levels).hex()}"


def find_regions(pixels: Pixels, *, lossy: bool) -> Regions:
    """``pixels`` is grey (h, w) or RGB (h, w, 3). Raises `NotFlatError`."""
    counted = Image.fromarray(pixels).getcolors(255)
    if counted is not None and (not lossy or len(counted) == 1):
        colours = np.array([colour for _, colour in counted], np.uint8).reshape(len(counted), -1)
        colours = colours[np.lexsort([*colours.T, colours.max(axis=1)])]
        labels = _places(pixels, colours)
        areas = _areas(labels, len(colours))
        inner = _areas(labels, len(colours), _spread(labels) == 0)
        solid = (inner >= areas / 5) & (inner > 1)
        if len(colours) <= FEW_COLOURS or solid.mean() > 0.8:
            speckled = len(colours) > 2 and areas[~solid].sum() > labels.size / 3
            if speckled or _is_posterised(labels, solid):
                raise NotFlatError(grey=pixels.ndim == 2)
            return _from_exact_colours(labels, colours, solid)
    return _from_blurred_colours(pixels)


def _places(pixels: Pixels, colours: Pixels) -> Pixels:
    """Each pixel's place among the colours."""
    if pixels.ndim == 2:
        places = np.zeros(256, np.uint8)
        places[colours[:, 0]] = np.arange(len(colours))
        return _looked_up(pixels, places)
    labels = np.zeros(pixels.shape[:2], np.uint8)
    for label, colour in enumerate(colours[1:], 1):
        labels[cv2.inRange(pixels, colour, colour) > 0] = label
    return labels


def _looked_up(labels: Pixels, table: Pixels) -> Pixels:
    """``table[labels]``, several times faster."""
    return np.asarray(cv2.LUT(labels, np.pad(table, (0, 256 - len(table)))))


def _is_posterised(labels: Pixels, solid: Mask) -> bool:
    """A photograph in few colours has bands that touch each other. Polyps lie on a background."""
    if np.count_nonzero(solid) < 5:
        return False
    ground = labels == _areas(labels, len(solid)).argmax()
    edges = (_spread(labels) > 0) & ~ground & solid[labels]
    return bool(np.count_nonzero(edges & _outside_edge(ground)) < np.count_nonzero(edges) / 2)


def _from_exact_colours(labels: Pixels, colours: Pixels, solid: Mask) -> Regions:
    """``colours`` run from dark to light. Thin ones may be residue, or the blend at an edge."""
    levels = colours.max(axis=1)
    target = np.arange(len(colours), dtype=np.uint8)
    dark = (levels > 0) & (levels <= DARK)
    residue = dark & ~solid & (np.count_nonzero(dark) > 2 or levels[dark].max(initial=0) > 2)
    if len(colours) == 1:
        residue = levels[:1] <= DARK if levels[0] > 2 else residue
    if residue.any():
        target[residue] = 0
        if residue[0]:
            colours = np.concatenate([0 * colours[:1], colours[1:]])
    joined = solid.copy()
    for label in np.flatnonzero(~solid & (levels > DARK))[::-1]:
        around = _areas(labels, len(colours), _outside_edge(labels == label))
        lighter = around * joined * (levels > levels[label])
        if lighter.any():
            target[label], joined[label] = target[lighter.argmax()], True
    return _choose_background(_looked_up(labels, target), colours, faint=bool(residue.any()))


def _from_blurred_colours(pixels: Pixels) -> Regions:
    """For JPEG files, antialiased edges and probability maps."""
    level, spread = _strongest(pixels), _spread(pixels)
    grey = pixels.ndim == 2 or _distance(pixels, level[..., None].repeat(3, axis=2)).max() < 8
    ringing = np.ones((2 * _RINGING_PIXELS + 1,) * 2, np.uint8)
    calm = cv2.dilate((spread > _EDGE_CONTRAST).view(np.uint8), ringing) == 0
    soft_mask = grey and _is_probability_map(level)
    if not soft_mask and (calm & (spread > 2) & (level > 8)).mean() > _MOST_TEXTURED_SHARE:
        raise NotFlatError(grey=grey)

    border = _border(pixels)
    ground = np.median(border, axis=0).astype(np.uint8).reshape(-1)
    if (_border(level) <= DARK).mean() > 1 - _BACKGROUND_BORDER_SHARE and ground.max() > DARK:
        ground = 0 * ground
    contrast = _distance(pixels, ground)
    peak = int(contrast.max())
    if peak <= DARK:
        only = ground if ground.max() > DARK else 0 * ground
        return _choose_background(np.zeros_like(level), _rounded(only[None]), faint=True)

    paints, labels = _paints(pixels, contrast, (spread <= 24) & (contrast > DARK), ground)
    if len(paints) < 2:
        # Ringing overshoots, so the peak is not the paint's level.
        strong = contrast > peak / 2
        paints = [np.median(pixels[strong], axis=0).reshape(-1)]
        labels = (contrast > np.median(contrast[strong]) / 2).view(np.uint8)
    colours = np.array([ground, *paints]).astype(np.uint8)
    if not soft_mask and (len(paints) > FEW_COLOURS or not _is_flat(pixels, labels, colours)):
        raise NotFlatError(grey=grey)
    if ground.max() <= DARK:
        colours[0] = 0
    return _choose_background(labels, _rounded(colours), faint=False)


def _is_probability_map(level: Pixels) -> bool:
    """It has texture too, but is mostly black or near its peak. An overexposed frame is greyer."""
    lit = level[level > DARK]
    if not 0 < lit.size < 0.7 * level.size:
        return False
    middling = np.count_nonzero((lit > 0.2 * lit.max()) & (lit < 0.8 * lit.max())) / level.size
    return bool((lit > 0.85 * lit.max()).mean() > 0.25 and middling < 0.2)


def _is_flat(pixels: Pixels, labels: Pixels, colours: Pixels) -> bool:
    """Whether the background and the regions keep to their colours, away from their edges."""
    inside = (_spread(labels) == 0).view(np.uint8)
    if inside.mean() < 0.5:
        return False
    deviation = _distance(pixels, colours[labels].reshape(pixels.shape))
    for depth, levels in ((1, 24), (4, 8), (_RINGING_PIXELS, 4)):
        deep = cv2.erode(inside, _SQUARE, iterations=depth) > 0
        for part in (deep & (labels > 0), deep & (labels == 0)):
            if np.count_nonzero(part & (deviation > levels)) > 16 + np.count_nonzero(part) / 3:
                return False
    return True


def _paints(
    pixels: Pixels, contrast: Pixels, flat: Mask, ground: Pixels
) -> tuple[list[NDArray[np.float64]], Pixels]:
    """The colours that fill regions, and if there are several, each pixel's region from 1."""
    cores: list[Mask] = []
    left = flat.copy()
    while left.any() and len(cores) <= FEW_COLOURS:
        samples = pixels[left]
        samples = samples[:: len(samples) // 4096 + 1].reshape(-1, len(ground))
        bins = (samples // 16).astype(np.int32) @ (1, 16, 256)[: len(ground)]
        seed = np.median(samples[bins == np.bincount(bins).argmax()], axis=0)
        distance = _distance(pixels, seed)
        core = left & (distance <= 12)
        left &= distance > _SAME_COLOUR_LEVELS
        if cv2.erode(core.view(np.uint8), _SQUARE).any():
            cores.append(core)
    while len(cores) > 1:
        paints = [np.median(pixels[core], axis=0).reshape(-1) for core in cores]
        labels = nearest_region(cores)
        halves = np.array([0, *(np.abs(paint - ground).max() // 2 for paint in paints)], np.uint8)
        labels[contrast <= halves[labels]] = 0
        # A band of a gradient is flat too, but is a small part of the pixels nearest to it.
        areas = _areas(labels, len(cores) + 1)[1:]
        shares = np.array([np.count_nonzero(core) for core in cores]) / np.maximum(areas, 1)
        enclosing = [_encloses(labels, label, len(cores) + 1) for label in range(1, len(cores) + 1)]
        if pixels.ndim == 2 and any(enclosing) and shares.min() < 0.6:
            break
        if shares.min() >= 0.15:
            return paints, labels
        del cores[int(shares.argmin())]
    return [], contrast


def nearest_region(regions: list[Mask]) -> Pixels:
    """For each pixel, which of the regions is nearest, counted from 1."""
    labels = np.zeros(regions[0].shape, np.uint8)
    least = np.full(labels.shape, np.inf, np.float32)
    for label, region in enumerate(regions, 1):
        distance = cv2.distanceTransform((~region).view(np.uint8), cv2.DIST_L2, 3)
        labels[distance < least] = label
        np.minimum(least, distance, out=least)
    return labels


def _choose_background(labels: Pixels, colours: Pixels, *, faint: bool) -> Regions:
    """The background is black, or else the colour of the image's border."""
    names = [colour_name(colour) for colour in colours]
    levels = colours.max(axis=1)
    shares = _areas(labels, len(names)) / labels.size
    border = np.bincount(_border(labels), minlength=len(names))
    used, outer = np.flatnonzero(shares).tolist(), int(border.argmax())
    framed = border[outer] > _BACKGROUND_BORDER_SHARE * border.sum()
    black = next((label for label in used if not levels[label]), None)
    ground, doubt = black, ""
    if black is None and len(used) == 1:
        doubt = f"{names[outer]} fills the whole image"
    elif black is None and framed and (len(used) == 2 or outer == shares.argmax()):
        ground = outer
    elif black is None:
        doubt = "no colour is clearly the background"
    elif outer != black and framed and (len(used) > 2 or not _touches_corner(labels, black)):
        ground, doubt = None, f"{names[outer]} surrounds the black part, so may be the background"
    kept = [label for label in used if label != ground]
    if not doubt and len(kept) > 1:
        dim, top = min(kept, key=lambda label: int(levels[label])), int(levels[kept].max())
        large = max(kept, key=lambda label: float(shares[label]))
        rim = next(filter(None, (_encloses(labels, label, len(names)) for label in kept)), None)
        if levels[dim] <= DARK and (top >= 250 or (top > 127 and levels[dim] > 2)):
            doubt = f"{names[dim]} is nearly black, so it or the light part may be there to ignore"
        elif shares[large] > 0.5:
            doubt = f"{names[large]} covers most of the image, so may be the background"
        elif rim and rim in kept:
            doubt = f"{names[rim]} surrounds another colour, so may be a margin to ignore"
    places = np.zeros(len(names), np.uint8)
    places[kept] = np.arange(1, len(kept) + 1)
    background = () if ground is None else (names[ground],)
    kept_names = tuple(names[label] for label in kept)
    return Regions(_looked_up(labels, places), kept_names, background, doubt, faint)


def _touches_corner(labels: Pixels, label: int) -> bool:
    """A polyp can fill nearly all of a close-up, but an endoscope's corners stay dark."""
    return bool(np.count_nonzero(labels[[0, 0, -1, -1], [0, -1, 0, -1]] == label) > 1)


def _encloses(labels: Pixels, label: int, count: int) -> int:
    """The region that lies along nearly all of this one's edge, or 0."""
    around = _areas(labels, count, _outside_edge(labels == label))
    return int(around.argmax()) if around.max() > 0.8 * around.sum() else 0


def _rounded(colours: Pixels) -> Pixels:
    """So that one colour has the same name in every JPEG file."""
    steps = np.where(colours.max(axis=1, keepdims=True) > 0, (colours / 64 + 0.5).astype(int), 0)
    return np.asarray((64 * steps).clip(0, 255), np.uint8)


def _areas(labels: Pixels, count: int, within: Mask | None = None) -> NDArray[np.int64]:
    chosen = None if within is None else within.view(np.uint8)
    return cv2.calcHist([labels], [0], chosen, [256], [0, 256]).ravel()[:count].astype(np.int64)


def _outside_edge(mask: Mask) -> Mask:
    return np.asarray((cv2.dilate(mask.view(np.uint8), _SQUARE) > 0) & ~mask)


def _border(pixels: Pixels) -> Pixels:
    return np.concatenate([pixels[0], pixels[-1], pixels[:, 0], pixels[:, -1]])


def _strongest(pixels: NDArray[Any]) -> Pixels:
    if pixels.ndim == 2:
        return pixels
    return np.asarray(np.maximum(np.maximum(pixels[..., 0], pixels[..., 1]), pixels[..., 2]))


def _spread(pixels: Pixels) -> Pixels:
    """The range of levels among each pixel and its neighbours."""
    return _strongest(cv2.morphologyEx(pixels, cv2.MORPH_GRADIENT, _SQUARE))


def _distance(pixels: Pixels, other: NDArray[Any]) -> Pixels:
    """The largest difference in any channel, from one colour or from another image."""
    other = np.broadcast_to(other.astype(np.uint8), pixels.shape)
    return _strongest(np.maximum(pixels, other) - np.minimum(pixels, other))

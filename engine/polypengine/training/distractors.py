"""Draws things that are not polyps into a view: instruments, stool and bubbles."""

import cv2
import numpy as np
from numpy.random import Generator

from polypengine.arrays import Floats
from polypengine.training.augment import View

_SHEATH_COLOURS = (
    (150, 150, 155),
    (235, 230, 220),
    (70, 130, 220),
    (60, 150, 120),
    (45, 40, 45),
    (215, 170, 150),
)
_STEEL = (165, 155, 150)
_STOOL_COLOURS = ((215, 175, 50), (150, 105, 35), (140, 135, 45), (225, 200, 130), (105, 70, 30))
_WHITE = (255, 255, 255)
_LEAST_VISIBLE_SHARE = 0.6
"""A distractor that would leave less of the polyp than this in view is not drawn."""


def draw_instrument(view: View, rng: Generator) -> View:
    """A sheath that enters from the edge, and ends bare, in forceps or in a snare."""
    side = len(view.picture)
    angle = rng.uniform(0, 2 * np.pi)
    outward = np.array([np.cos(angle), np.sin(angle)])
    tip = side * (0.5 + rng.uniform(0, 0.25) * outward + rng.uniform(-0.12, 0.12, 2))
    radius = rng.uniform(0.02, 0.06) * side
    x, y = np.meshgrid(np.arange(side) - tip[0], np.arange(side) - tip[1])
    along, across = x * outward[0] + y * outward[1], y * outward[0] - x * outward[1]

    # The sheath widens towards the camera, and is shaded as a cylinder.
    offset = across / (radius * (1 + rng.uniform(1, 4) * along.clip(min=0) / side))
    alpha = ((np.abs(offset) < 1) & (along > -0.4 * radius * (1 - offset**2))).astype(np.float32)
    shade = 0.45 + 0.55 * np.sqrt((1 - offset**2).clip(min=0))
    if rng.random() < 0.4:
        shade *= 1 - 0.35 * (np.sin(along / (rng.uniform(0.1, 0.8) * radius)) > 0.3)
    shine = rng.uniform(20, 140) * np.exp(-(((offset - rng.uniform(-0.5, 0.5)) / 0.15) ** 2))
    paint = shade[..., None] * rng.choice(_SHEATH_COLOURS) + shine[..., None]

    metal = np.zeros((side, side), np.uint8)
    end = rng.choice(["bare", "forceps", "snare"])
    if end == "forceps":
        opening = rng.uniform(0.1, 0.9)
        for turn in (angle - opening, angle + opening):
            centre = tip - 1.3 * radius * np.array([np.cos(turn), np.sin(turn)])
            cv2.ellipse(metal, (centre.tolist(), (3.2 * radius, radius), np.degrees(turn)), 1, -1)
    elif end == "snare":
        length = rng.uniform(0.2, 0.45) * side
        axes = length, length * rng.uniform(0.3, 0.7)
        cv2.ellipse(metal, ((tip - outward * length / 2).tolist(), axes, np.degrees(angle)), 1, 2)
    steel = (1 + 0.4 * _noise(side, 40, rng))[..., None] * _STEEL
    paint = np.where(metal[..., None], steel, paint)
    return _covered(view, paint.astype(np.float32), np.maximum(alpha, metal), rng)


def draw_stool(view: View, rng: Generator) -> View:
    """One lump, or a patch of flecks, in yellow, brown or green."""
    side = len(view.picture)
    centre, radius = rng.uniform(0.2, 0.8, 2) * side, rng.uniform(0.04, 0.2) * side
    x, y = np.meshgrid(np.arange(side) - centre[0], np.arange(side) - centre[1])
    distance = np.hypot(x, y * rng.uniform(0.6, 1.6)) / radius
    if rng.random() < 0.6:
        height = 1 - distance**2 + 0.35 * _noise(side, 14, rng) + 0.1 * _noise(side, 50, rng)
    else:
        height = _noise(side, int(rng.integers(15, 50)), rng) - 0.3 - 0.2 * distance**2
    relief = np.sqrt(height.clip(0, 1))
    shade = 0.65 + 0.35 * relief + rng.uniform(0.03, 0.12) * _noise(side, 70, rng)
    paint = shade[..., None] * rng.choice(_STOOL_COLOURS) * rng.uniform(0.9, 1.1, 3)
    paint[(_noise(side, 80, rng) > 2.1) & (relief > 0.5)] = _WHITE
    alpha = (height * rng.uniform(3, 12)).clip(0, 1) * rng.uniform(0.75, 1)
    return _covered(view, paint.astype(np.float32), alpha.astype(np.float32), rng)


def draw_bubbles(view: View, rng: Generator) -> View:
    """A few large bubbles, or foam. The wall shows through them, so the mask stays."""
    side = len(view.picture)
    foam = rng.random() < 0.5
    count = rng.integers(15, 70) if foam else rng.integers(1, 5)
    centres = side * (rng.uniform(0.2, 0.8, 2) + rng.normal(0, 0.08, (count, 2)))
    radii = side * (rng.uniform(0.006, 0.03, count) if foam else rng.uniform(0.03, 0.13, count))
    light = rng.uniform(-0.45, 0.45, 2)
    film, rims, glints = (np.zeros((side, side), np.uint8) for _ in range(3))
    for centre, radius in zip(centres, radii, strict=True):
        middle, glint = (point.astype(int).tolist() for point in (centre, centre + light * radius))
        cv2.circle(film, middle, round(radius), 255, -1, cv2.LINE_AA)
        cv2.circle(rims, middle, round(radius), 255, 1 + int(radius / 20), cv2.LINE_AA)
        cv2.circle(glints, glint, round(0.13 * radius), 255, -1, cv2.LINE_AA)
    gain = 1 + (rng.uniform(-0.1, 0.2) * film + rng.uniform(-0.35, 0.4) * rims) / 255
    added = (rng.uniform(5, 35) / 255 * rims + 0.9 * glints) * _lighting(view)
    scale, offset = (cv2.GaussianBlur(one, (0, 0), 0.8)[..., None] for one in (gain, added))
    return View((view.picture * scale + offset).clip(0, 255).astype(np.uint8), view.mask)


DISTRACTORS = (draw_instrument, draw_stool, draw_bubbles)


def _noise(side: int, cells: int, rng: Generator) -> Floats:
    """Smooth noise (side, side), with about ``cells`` bumps across."""
    coarse = rng.standard_normal((cells, cells), np.float32)
    return np.asarray(cv2.resize(coarse, (side, side), interpolation=cv2.INTER_CUBIC), np.float32)


def _lighting(view: View) -> Floats:
    """How brightly each pixel is lit, (S, S), from 0 on the black border to about 1."""
    side, brightest = len(view.picture), view.picture.max(axis=2).astype(np.float32)
    smooth = cv2.blur(brightest, (side // 6, side // 6))
    return np.asarray((smooth / 200) ** 0.7 * (brightest / 30).clip(max=1), np.float32)


def _covered(view: View, paint: Floats, alpha: Floats, rng: Generator) -> View:
    """The view under ``paint`` (S, S, 3). What is hidden of a polyp leaves the mask."""
    soft = cv2.GaussianBlur(alpha, (0, 0), rng.uniform(0.6, 1.8))
    mask = (view.mask * (soft < 0.5)).astype(np.float32)
    if mask.sum() < _LEAST_VISIBLE_SHARE * view.mask.sum():
        return view
    lit = cv2.GaussianBlur(paint, (0, 0), 0.8) * _lighting(view)[..., None]
    picture = soft[..., None] * lit + (1 - soft[..., None]) * view.picture
    return View(picture.clip(0, 255).astype(np.uint8), mask)

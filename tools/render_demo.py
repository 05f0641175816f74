"""Render the synthetic demo clip: a camera moving through a folded tube, past one polyp.

Usage: python tools/render_demo.py OUT.mp4

The scene is a distance field, marched from a light at the lens. Nothing in it comes from a
patient, and no model may be trained on it.
"""

import argparse
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from polypengine.arrays import Picture
from polypengine.media.writer import video_writer

Array = NDArray[Any]

FRAMES, RATE = 125, 25
WIDTH, HEIGHT, PANEL = 552, 480, 168
TEXTURE, TEXTURE_LENGTH = 1536, 7.0
POLYP = np.array([0.72, 0.55, 3.07], np.float32)
POLYP_RADIUS = 0.27


def noise(rng: np.random.Generator, blur: float) -> Array:
    """A tile of smooth noise with unit deviation, which wraps at its edges."""
    frequency = np.fft.fftfreq(TEXTURE)
    keep = np.exp(-2 * (np.pi * blur) ** 2 * (frequency[:, None] ** 2 + frequency**2))
    field = np.fft.ifft2(np.fft.fft2(rng.standard_normal((TEXTURE, TEXTURE))) * keep).real
    return np.asarray(field / field.std(), np.float32)


def vessels(rng: np.random.Generator, trunks: int, width: float) -> Array:
    """How much blood lies under each point of the wall: branching random walks."""
    sheet = np.zeros((TEXTURE, TEXTURE), np.uint8)
    growing = [(rng.uniform(0, TEXTURE, 2), rng.uniform(0, 7), width) for _ in range(trunks)]
    while growing:
        point, heading, size = growing.pop()
        while size > 0.5:
            heading += rng.normal(0, 0.3)
            start = point % TEXTURE
            point = start + 4 * np.array([np.cos(heading), np.sin(heading)])
            ends = [(int(16 * x), int(16 * y)) for x, y in (start, point)]
            shade = min(255, 110 * size)
            cv2.line(sheet, ends[0], ends[1], (shade,), max(1, round(size)), cv2.LINE_AA, 4)
            size *= 0.98
            if rng.random() < 0.06:
                growing.append((point, heading + rng.choice([-0.9, 0.9]), size * 0.65))
    return np.asarray(cv2.GaussianBlur(sheet, (0, 0), width / 2.4) / 255, np.float32)


def make_textures() -> tuple[Array, Array, Array]:
    """The wall's colour, the polyp's colour, and the ripple of the wet surface."""
    rng = np.random.default_rng(7)
    blood = 0.6 * vessels(rng, 120, 2.0) + 0.35 * vessels(rng, 22, 4.5)
    blood += 0.07 * noise(rng, 40) + 0.035 * noise(rng, 5)
    wall = np.array([0.86, 0.36, 0.23]) * np.exp(-blood[..., None] * [0.25, 1.1, 0.9])
    pits = 0.2 * np.tanh(noise(rng, 3) - 0.6 * noise(rng, 6)) + 0.12 * noise(rng, 25)
    polyp = np.array([0.88, 0.29, 0.20]) * np.exp(-pits[..., None] * [0.15, 0.8, 0.7])
    ripple = np.dstack([0.05 * noise(rng, 2.2) + 0.05 * noise(rng, 9) for _ in range(3)])
    return wall.astype(np.float32), polyp.astype(np.float32), ripple


def across_tube(points: Array) -> tuple[Array, Array]:
    """Points (3, n) relative to the tube's axis, which bends away in the distance."""
    bend = np.maximum(points[2] - 4, 0) ** 2
    return points[0] + 0.075 * bend, points[1] + 0.03 * bend


def wall_distance(points: Array) -> Array:
    x, y = across_tube(points)
    z, angle = points[2], np.arctan2(y, x)
    phase = 2.6 * z + 0.35 * np.sin(angle + 0.9 * z)
    ridge = np.exp(-16 * np.sin(phase) ** 2)
    height = 0.13 + 0.07 * np.sin(3 * angle + 1.7 * z)
    radius = 1 + 0.06 * np.sin(3 * angle + 0.5 * z) + 0.04 * np.sin(phase) ** 2 - height * ridge
    return np.asarray(radius - np.hypot(x, y))


def polyp_distance(points: Array) -> Array:
    x, y, z = points - POLYP[:, None]
    lobes = np.sin(17 * x + 1) * np.sin(15 * y) * np.sin(16 * z + 2)
    return np.asarray(np.sqrt(x * x + y * y + 0.8 * z * z) - POLYP_RADIUS - 0.012 * lobes)


def distance(points: Array) -> Array:
    """A smooth union, so that the polyp grows out of the wall."""
    wall, polyp = wall_distance(points), polyp_distance(points)
    return np.asarray(np.minimum(wall, polyp) - np.maximum(0.05 - abs(wall - polyp), 0) ** 2 * 5)


def unit(vectors: Array) -> Array:
    return np.asarray(vectors / np.sqrt((vectors * vectors).sum(axis=0)), np.float32)


def camera(time: float) -> tuple[Array, Array]:
    """The lens's position (3, 1) and rays (3, n). It turns to the polyp, then moves past."""
    interest = np.exp(-(((time - 0.52) / 0.26) ** 4))
    depth = 1.55 + 1.3 * time + 6 * (time - 0.5) ** 3
    sway = 0.03 * np.array([np.sin(11 * time), np.cos(8 * time)])
    origin = np.array([*(sway + 0.12 * interest), depth], np.float32)
    forward = unit(np.array([*(sway + interest * np.array([1.05, 0.8]) - [0.72, 0.55]), 1]))
    right = unit(np.cross([0.25 * np.sin(4 * time), 1, 0], forward))
    down = np.cross(forward, right)
    u, v = (np.mgrid[:HEIGHT, :WIDTH][::-1].reshape(2, -1) - [[WIDTH / 2], [HEIGHT / 2]]) / 370
    stretch = 1 + 0.16 * (u * u + v * v)  # a wide lens's barrel distortion
    rays = forward[:, None] + stretch * (right[:, None] * u + down[:, None] * v)
    return origin[:, None], unit(rays)


def march(origin: Array, rays: Array) -> Array:
    """How far each ray goes before it meets the surface."""
    reach = np.full(rays.shape[1], 0.15, np.float32)
    active = np.arange(len(reach))
    for _ in range(120):
        gap = distance(origin + rays[:, active] * reach[active])
        reach[active] += 0.65 * gap
        active = active[(abs(gap) > 0.0008) & (reach[active] < 9)]
    return reach


def look_up(texture: Array, u: Array, v: Array) -> Array:
    """Texture values (3, n), at coordinates that repeat every 1."""
    x, y = ((w % 1 * TEXTURE).astype(np.float32).reshape(HEIGHT, WIDTH) for w in (u, v))
    values = cv2.remap(texture, x, y, cv2.INTER_LINEAR, borderMode=cv2.BORDER_WRAP)
    return values.reshape(-1, 3).T


def render(time: float, textures: tuple[Array, Array, Array]) -> Picture:
    origin, rays = camera(time)
    reach = march(origin, rays)
    points = origin + rays * reach
    steps = 0.003 * np.eye(3, dtype=np.float32)[..., None]
    normals = unit(np.stack([distance(points + s) - distance(points - s) for s in steps]))

    x, y = across_tube(points)
    u, v = np.arctan2(y, x) / (2 * np.pi), points[2] / TEXTURE_LENGTH
    on_polyp = np.clip((wall_distance(points) - polyp_distance(points)) * 25 + 0.5, 0, 1)
    polyp_u, polyp_v = (x - 0.5 * points[2]) / 2.2, (y - 0.3 * points[2]) / 2.2
    colour = look_up(textures[0], u, v) * (1 - on_polyp)
    colour += look_up(textures[1], polyp_u, polyp_v) * on_polyp
    ripple = look_up(textures[2], u, v) * (1 - on_polyp)
    ripple += look_up(textures[2], polyp_u / 2, polyp_v / 2) * on_polyp

    facing = np.clip(-(normals * rays).sum(axis=0), 0, 1)
    openness = np.clip(distance(points + 0.1 * normals) / 0.1, 0.15, 1)
    light = (0.22 + 0.78 * facing) * (0.45 + 0.55 * openness) / (0.45 + reach**2)
    light *= 0.62 / np.percentile(light, 75)  # automatic exposure
    # Light scatters under the surface, which keeps the shadows red.
    lit = colour * light ** np.array([[0.9], [1.05], [1.1]])
    mirror = np.clip(-(unit(normals + 1.6 * ripple) * rays).sum(axis=0), 0, 1)
    lit += (3 * mirror**900 + 0.04 * mirror**25) * light
    shown = (1 - np.exp(-1.35 * lit)) ** (1 / 1.9)
    picture = cv2.GaussianBlur(shown.T.reshape(HEIGHT, WIDTH, 3), (0, 0), 0.7)
    return with_recorder_frame((255 * picture).clip(0, 255).astype(np.uint8))


def with_recorder_frame(picture: Picture) -> Picture:
    """Cut the corners and add a side panel, as a video processor does."""
    rows, columns = np.ogrid[:HEIGHT, :WIDTH]
    picture[abs(rows - HEIGHT / 2) + abs(columns - WIDTH / 2) > (WIDTH + HEIGHT) / 2 - 85] = 0
    frame = np.hstack([np.zeros((HEIGHT, PANEL, 3), np.uint8), picture])
    for line, text in enumerate(["SYNTHETIC", "not a patient"]):
        place = 14, 34 + 24 * line
        cv2.putText(frame, text, place, cv2.FONT_HERSHEY_SIMPLEX, 0.55, (200,) * 3, 1, cv2.LINE_AA)
    return frame


def main() -> None:
    parser = argparse.ArgumentParser(description="Render the synthetic demo clip.")
    parser.add_argument("out", type=Path)
    textures = make_textures()
    with video_writer(parser.parse_args().out, (PANEL + WIDTH, HEIGHT), RATE, preset="slow") as add:
        for index in range(FRAMES):
            add(render(index / (FRAMES - 1), textures), index / RATE)


if __name__ == "__main__":
    main()

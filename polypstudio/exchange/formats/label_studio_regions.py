"""The geometry of Label Studio's regions, which is in percent of the picture's sides."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from polypengine.arrays import Mask
from polypengine.media.folder import ImageFolder
from polypengine.media.recording import Recording
from polypstudio.exchange.entries import Track, require_few_objects
from polypstudio.exchange.formats import shapes
from polypstudio.exchange.formats.shapes import Figure, Shape, Size

_BOX = ("x", "y", "width", "height", "rotation")
_MOST_FRAMES_APART = 2
"""A browser works out a video's length from its duration, so it may be a frame or two out."""


def figure(region: dict[str, Any], size: Size) -> Figure:
    if "rle" in region:
        return shapes.bitmap(_brush(bytes(region["rle"]), size))
    if "imageDataURL" in region:
        alpha = np.asarray(shapes.embedded_image(region["imageDataURL"]).convert("RGBA"))[..., 3]
        if alpha.shape[::-1] != size or alpha.all():
            return "a bitmask is not a transparent picture of the image's size"
        return shapes.bitmap(alpha > alpha.max() // 2)
    if "points" in region:
        return shapes.polygon(np.array(region["points"], np.float64) / 100, in_shares=True)
    if "vertices" in region:
        return shapes.no_area("vector")
    if "radiusX" in region:
        x, y, across, down = (
            np.multiply([region[key] for key in ("x", "y", "radiusX", "radiusY")], [*size, *size])
            / 100
        )
        return shapes.ellipse(x, y, across, down, math.radians(region.get("rotation") or 0))
    if "height" in region:
        return _box([region.get(key) or 0 for key in _BOX], size)
    return shapes.no_area("key point")


def _box(values: Sequence[float], size: Size) -> Figure:
    """It is turned about its first corner."""
    x, y, width, height, degrees = values
    corners = shapes.box_corners(x, y, x + width, y + height) * size / 100
    corners = shapes.turned(corners, math.radians(degrees), corners[0])
    return shapes.polygon(corners / size, is_box=True, in_shares=True)


def _brush(packed: bytes, size: Size) -> Mask:
    """Decodes the RGBA bytes of a brush's canvas, of which the opacity is the mask.

    The header gives their number, the bits of a value, and four widths for a run's length. Then
    each run says whether it repeats one value, which width it uses, and its length less one.
    """
    shapes.require_usable(*size)
    bits, at = f"{int.from_bytes(packed):0{8 * len(packed)}b}", 0

    def take(count: int) -> int:
        nonlocal at
        at += count
        if at > len(bits):
            raise ValueError("a brush mask is cut off")
        return int(bits[at - count : at], 2)

    total, value_bits = take(32), take(5) + 1
    widths = [take(4) + 1 for _ in range(4)]
    if total != 4 * size[0] * size[1] or value_bits > 8:
        raise ValueError(f"a brush mask is not one of {size[0]}x{size[1]} pixels")
    opacity, done = np.zeros(total // 4, np.uint8), 0
    while done < total:
        repeats, end = take(1), done + 1 + take(widths[take(2)])
        if not repeats:
            for place in range(done, min(end, total)):
                if (value := take(value_bits)) and place % 4 == 3:
                    opacity[place // 4] = value
        elif value := take(value_bits):
            opacity[done // 4 : end // 4] = value
        done = end
    return np.asarray(opacity > opacity.max() // 2).reshape(size[::-1])


def tracked(tracks: list[dict[str, Any]], recording: Recording) -> dict[int, list[Shape]]:
    """The boxes of a video's tracks, by frame."""
    if tracks and isinstance(recording, ImageFolder):
        raise ValueError("its boxes are on a video, and this recording is of images")
    frames = defaultdict(list)
    for number, track in enumerate(tracks):
        for frame, values in _boxes(track, recording):
            box = _box(values, recording.size)
            frames[frame].append(Shape(track["category"], box, Track(f"track {number}")))
            require_few_objects(len(frames[frame]))
    return frames


def _boxes(track: dict[str, Any], recording: Recording) -> Iterator[tuple[int, list[float]]]:
    """A box moves evenly from an enabled key frame to the next, or stays to the video's end.

    Label Studio counts from 1, at the rate that its project was set to, which need not be the
    video's.
    """
    keys = sorted(track["sequence"], key=lambda key: key["frame"])
    count, duration = track.get("framesCount"), track.get("duration")
    rate = count / duration if count and duration else None
    if keys and not rate and keys[-1].get("time"):
        rate = keys[-1]["frame"] / keys[-1]["time"]
    own_count = count or (rate or recording.frame_rate) / recording.frame_rate * len(recording)
    if rate and abs(own_count - len(recording)) > _MOST_FRAMES_APART:
        times = np.append(recording.times, recording.times[-1] + 1 / recording.frame_rate)
        places = np.searchsorted(times, [(key["frame"] - 1) / rate + 1e-3 for key in keys], "right")
    else:
        places = np.array([key["frame"] for key in keys], np.int64)
    firsts = (places - 1).clip(0, len(recording)).tolist()
    for place, (key, first) in enumerate(zip(keys, firsts, strict=True)):
        is_last = place + 1 == len(keys)
        end = max(len(recording), first + 1) if is_last else firsts[place + 1]
        start, goal = (
            np.array([one.get(name) or 0 for name in _BOX], np.float64)
            for one in (key, key if is_last else keys[place + 1])
        )
        for frame in range(first, end if key.get("enabled", True) else min(end, first + 1)):
            yield frame, (start + (goal - start) * (frame - first) / (end - first)).tolist()

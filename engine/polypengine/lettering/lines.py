"""Finds the lines of text in one picture."""

from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np

from polypengine.arrays import Picture
from polypengine.lettering import boxes
from polypengine.lettering.networks import character_confidences, text_probability
from polypengine.media.field_of_view import Box

_CONTEXT_SHARE = 0.1
"""The search reaches this far past the field of view, to see lines that run into it."""
_SMALLEST_SIDE = 640
_LARGEST_SIDE = 960
_LARGEST_ENLARGEMENT = 2.0
_CORE_PROBABILITY = 0.25
_TALLEST_CORE_SHARE = 0.12
"""Of the field of view. The detector also takes a lumen, or the whole octagon, for a letter."""


class Line(NamedTuple):
    """Something that the detector takes for a line of text."""

    text: Box
    box: Box
    """The text with a margin for accents, tails and a clock's wider digits."""
    sure: bool
    """Whether this picture alone shows it to be text, and not a row of highlights."""


def find_lines(
    picture: Picture, field: Box, known: Sequence[Box] = (), detail: float = 1.0
) -> list[Line]:
    """The lines in and near ``field``. Those inside a ``known`` area need no confirming.

    ``detail`` enlarges the picture further, which finds smaller text and takes longer.
    """
    size = picture.shape[1], picture.shape[0]
    region = boxes.grown(field, _CONTEXT_SHARE * field.width, _CONTEXT_SHARE * field.height, size)
    crop, longest = np.ascontiguousarray(region.crop(picture)), max(region.width, region.height)
    side = np.clip(longest, _SMALLEST_SIDE, _LARGEST_SIDE)
    scale = min(_LARGEST_ENLARGEMENT, detail * side / longest)
    tallest = max(16, _TALLEST_CORE_SHARE * min(field.width, field.height))
    cores = _cores(crop, scale)
    if any(min(core.width, core.height) > tallest for core, _ in cores):
        # Such a blob swallows the lines inside it.
        cores += _cores(without_shading(crop), scale)
    lines = []
    for core, score in cores:
        thickness = min(core.width, core.height)
        if thickness > tallest:
            continue
        core = core._replace(x=core.x + region.x, y=core.y + region.y)
        # The detector is trained to mark each line shrunk by a distance like this one.
        shrunk = 1 + 0.8 * boxes.area(core) / (core.width + core.height)
        tight = boxes.grown(core, shrunk, shrunk, size)
        along, across = shrunk + 1.5 * thickness + 2, shrunk + 0.4 * thickness + 1
        upright = core.height > 2 * core.width
        box = boxes.grown(core, *((across, along) if upright else (along, across)), size)
        sure = boxes.lies_in(tight, known) or _is_text(tight.crop(picture), core, score)
        lines.append(Line(tight, box, sure))
    return lines


def without_shading(picture: Picture) -> Picture:
    """Fine detail alone, on grey."""
    side = max(3, min(picture.shape[:2]) // 16)
    return np.asarray(cv2.addWeighted(picture, 1.5, cv2.blur(picture, (side, side)), -1.5, 128))


def _cores(picture: Picture, scale: float) -> list[tuple[Box, float]]:
    """Each detection's box and mean probability."""
    probability = text_probability(picture, scale)
    marked = (probability > _CORE_PROBABILITY).astype(np.uint8)
    count, labels, stats, _ = cv2.connectedComponentsWithStats(marked)
    found = []
    for label in range(1, count):
        box = Box(*stats[label, :4].tolist())
        if min(box.width, box.height) >= 2 and max(box.width, box.height) >= 5:
            found.append((box, float(box.crop(probability)[box.crop(labels) == label].mean())))
    return found


def _is_text(line: Picture, core: Box, score: float) -> bool:
    if score < 0.4:
        return False
    # The recogniser cannot read every script, but highlights do not form lines as clear as this.
    if score >= 0.75 and max(core.width, core.height) >= 4 * min(core.width, core.height):
        return True
    views = [np.rot90(line), np.rot90(line, -1)] if core.height > 2 * core.width else [line]
    for view in views:
        confidences = character_confidences(np.ascontiguousarray(view))
        if (confidences > 0.8).sum() >= 3 or ((confidences > 0.9).sum() >= 2 and score >= 0.6):
            return True
    return False

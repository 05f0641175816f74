"""A few frames with their masks as an import would leave them, for the user to judge."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from polypengine.arrays import Picture
from polypengine.masks.drawing import Placement, draw_mask
from polypengine.masks.packing import unpack
from polypengine.media.images import resize
from polypstudio.exchange.entries import POLYP
from polypstudio.exchange.importing.choices import some
from polypstudio.exchange.importing.planned import ImportPlan
from polypstudio.project.record import COLOURS

COUNT = 6
BOUNDS = (320, 240)
LEFT_OUT_COLOUR = (235, 235, 235)


class Preview(NamedTuple):
    """One frame with the imported polyps in colour, and what is left out as a thin white line."""

    frame: int
    picture: Picture
    caption: str


def previews(plan: ImportPlan, *, overwrite: bool) -> list[Preview]:
    kept = set(() if overwrite else plan.conflicts)
    shown = []
    with plan.recording.reader() as reader:
        for index in _sample(plan, kept):
            picture = _drawn(plan, index, reader.read(index))
            shown.append(Preview(index, picture, _caption(plan, index)))
    return shown


def _sample(plan: ImportPlan, kept: set[int]) -> list[int]:
    """A frame with no outline, one of each category, and then frames from first to last."""
    frames = sorted(plan.objects.keys() - kept - plan.same.keys())
    outlined = [index for index in frames if plan.objects[index]]
    empty = [index for index in frames if not plan.objects[index]]
    first_of: dict[str, int] = {}
    for index in outlined:
        for one in plan.objects[index]:
            first_of.setdefault(one.category, index)
    chosen = list(dict.fromkeys([*_most_doubtful(empty, outlined), *first_of.values()]))[:COUNT]
    for candidates in (outlined, empty):
        chosen += _spread([i for i in candidates if i not in chosen], COUNT - len(chosen))
    return sorted(chosen)


def _most_doubtful(empty: Sequence[int], outlined: Sequence[int]) -> list[int]:
    """The empty frame in the shortest gap between outlines, where a polyp is likeliest."""
    ends = np.array([-np.inf, *outlined, np.inf])
    gaps = np.diff(ends)[np.searchsorted(ends, empty) - 1]
    return [empty[int(gaps.argmin())]] if empty else []


def _spread(frames: Sequence[int], count: int) -> list[int]:
    """The last is always among them, since a wrong numbering is furthest out there."""
    count = min(count, len(frames))
    return [frames[(place + 1) * len(frames) // count - 1] for place in range(count)]


def _drawn(plan: ImportPlan, index: int, frame: Picture) -> Picture:
    size = frame.shape[1], frame.shape[0]
    placement = Placement(min(BOUNDS[0] / size[0], BOUNDS[1] / size[1]))
    width, height = (max(1, round(side * placement.scale)) for side in size)
    picture = np.array(resize(frame, width, height))
    for one in plan.objects[index]:
        if one.category not in plan.categories.polyps and not isinstance(one.pixels, str):
            mask = unpack(one.pixels, size)
            draw_mask(picture, mask, placement, colour=LEFT_OUT_COLOUR, fill=0, outline=1)
    planned = plan.frames.get(index)
    for place, packed in enumerate(planned.masks.values() if planned else ()):
        red, green, blue = bytes.fromhex(COLOURS[place % len(COLOURS)][1:])
        draw_mask(picture, unpack(packed, size), placement, colour=(red, green, blue))
    return picture


def _caption(plan: ImportPlan, index: int) -> str:
    found = dict.fromkeys(one.category for one in plan.objects[index])
    planned = plan.frames.get(index)
    if planned is None:
        outcome = "left alone"
    elif not planned.masks:
        outcome = "no polyp"
    else:
        polyps = [name for name in found if name in plan.categories.polyps]
        outcome = POLYP if len(plan.categories.counts) == 1 else some(polyps, 2)
        if planned.boxed:
            outcome += " (a box, to become a mask)"
        elif not planned.state.checked:
            outcome += " (unchecked)"
    left_out = [name for name in found if name not in plan.categories.polyps]
    return f"Frame {index:,}: {outcome}" + (f"\nLeft out: {some(left_out, 2)}" if left_out else "")

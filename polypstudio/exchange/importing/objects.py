"""From the objects that a file has on each frame to masks that do not overlap."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from polypengine.masks.packing import PackedMask, pack, unpack
from polypstudio.exchange.entries import UNNAMED, Label, MaskObject

SAME_BOX_OVERLAP = 0.6
"""A box that overlaps a mask's own box this much is taken to be round that mask."""


def box_overlap(one: PackedMask, other: PackedMask) -> float:
    """The intersection over union of two masks' boxes."""
    across = min(one.x + one.width, other.x + other.width) - max(one.x, other.x)
    down = min(one.y + one.height, other.y + other.height) - max(one.y, other.y)
    shared = max(0, across) * max(0, down)
    return shared / max(1, one.width * one.height + other.width * other.height - shared)


def without_repeats(objects: Sequence[MaskObject]) -> list[MaskObject]:
    """Drops a box that stands for an object which is also outlined."""
    drawn = [o for o in objects if not o.is_box and not isinstance(o.pixels, str)]

    def repeats(one: MaskObject, other: MaskObject) -> bool:
        if not one.is_box or isinstance(one.pixels, str) or isinstance(other.pixels, str):
            return False
        overlap, grouped = (
            box_overlap(one.pixels, other.pixels),
            one.label == other.label != UNNAMED,
        )
        return overlap > 0 if grouped else overlap >= SAME_BOX_OVERLAP

    return [one for one in objects if not any(repeats(one, other) for other in drawn)]


class Linker:
    """Labels the objects that have none, frame after frame, by where their like were last seen.

    A file's order says little: two polyps often swap places in it.
    """

    def __init__(self) -> None:
        self._seen: defaultdict[str, list[tuple[float, float]]] = defaultdict(list)

    def labelled(self, objects: Sequence[MaskObject]) -> list[MaskObject]:
        centres = {
            place: (one.pixels.x + one.pixels.width / 2, one.pixels.y + one.pixels.height / 2)
            for place, one in enumerate(objects)
            if one.label == UNNAMED and not isinstance(one.pixels, str)
        }
        pairs = sorted(
            (math.dist(centre, seen), place, slot)
            for place, centre in centres.items()
            for slot, seen in enumerate(self._seen[objects[place].category])
        )
        slots: dict[int, int] = {}
        taken = set()
        for _, place, slot in pairs:
            if place not in slots and (key := (objects[place].category, slot)) not in taken:
                slots[place] = slot
                taken.add(key)
        result = list(objects)
        for place, centre in centres.items():
            seen = self._seen[objects[place].category]
            slot = slots.get(place, len(seen))
            seen[slot : slot + 1] = [centre]
            result[place] = replace(objects[place], label=f"{objects[place].category} {slot + 1}")
        return result


def merged(
    objects: Sequence[MaskObject], size: tuple[int, int]
) -> tuple[dict[Label, PackedMask], bool]:
    """One mask for each label, and whether any overlapped. Shared pixels go to the first."""
    chosen = [(one.label, one.pixels) for one in objects if not isinstance(one.pixels, str)]
    if len(chosen) < 2:
        return dict(chosen), False
    masks: dict[Label, PackedMask] = {}
    taken, overlapped = np.zeros(size[::-1], np.bool_), False
    for label, packed in chosen:
        mask = unpack(packed, size)
        own = unpack(masks[label], size) if label in masks else False
        overlapped |= bool((mask & (taken ^ own)).any())
        masks[label] = pack((mask & ~taken) | own)
        taken |= mask
    return {label: packed for label, packed in masks.items() if packed.area}, overlapped

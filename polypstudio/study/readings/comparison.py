"""Compares two readings of one procedure: frame by frame, and lesion by lesion."""

import json
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from polypengine.masks.packing import shared_pixels
from polypstudio.project.reading_rows import ReadMask
from polypstudio.project.rows import State
from polypstudio.study.readings.pairs import Place, Reading, ReadingPair


class LesionMatching(NamedTuple):
    """Which lesions the two readings share. All are given by UUID."""

    pairs: dict[str, str]
    """From the first reading's lesion to the second's."""
    first_only: list[str]
    second_only: list[str]


def common_frames(pair: ReadingPair) -> list[Place]:
    """The frames that both readers checked."""
    return [place for place in pair.first.frames if place in pair.second.frames]


def is_usable(pair: ReadingPair, place: Place) -> bool:
    return State.UNUSABLE not in (pair.first.frames[place].state, pair.second.frames[place].state)


def dice(first: Sequence[ReadMask], second: Sequence[ReadMask]) -> float:
    """The Dice of two readers' masks in one frame. At least one reader must have a mask."""
    shared = sum(shared_pixels(a.packed, b.packed) for a in first for b in second)
    return 2 * shared / sum(mask.area for mask in (*first, *second))


def match_lesions(pair: ReadingPair) -> LesionMatching:
    """Lesions are the same if their masks overlap in a frame that both readers checked.

    Two that have no such frame in common are the same if they are in view at the same time.
    Each lesion gets one partner at most, the best-fitting first.
    """
    overlap: defaultdict[tuple[str, str], float] = defaultdict(float)
    for place, masks in pair.first.masks.items():
        for a in masks:
            for b in pair.second.masks.get(place, ()):
                overlap[a.lesion, b.lesion] += dice([a], [b])
    stills = {row.uuid for row in pair.procedure.recordings if row.stills}
    scores = {key: (score, 0) for key, score in overlap.items() if score}
    seen, also_seen = _in_view(pair.first, stills), _in_view(pair.second, stills)
    for one, frames in seen.items():
        for other, other_frames in also_seen.items():
            if (one, other) not in overlap and (together := len(frames & other_frames)):
                scores[one, other] = 0, together
    pairs: dict[str, str] = {}
    for one, other in sorted(scores, key=scores.__getitem__, reverse=True):
        if one not in pairs and other not in pairs.values():
            pairs[one] = other
    # A reader who was given only the checked frames cannot miss a lesion that has none.
    shown = pair.first.masks_by_lesion() if pair.second.limited else pair.first.lesions
    return LesionMatching(
        pairs,
        [key for key in pair.first.lesions if key not in pairs and key in shown],
        [key for key in pair.second.lesions if key not in pairs.values()],
    )


def _in_view(reading: Reading, stills: set[str]) -> dict[str, set[Place]]:
    """Each lesion's marked passages, and the frames in which it has a checked mask."""
    masks = reading.masks_by_lesion()
    return {
        key: {(mask.recording, mask.frame) for mask in masks[key]}
        | {
            (row.recording, frame)
            for row in rows
            for first, last in json.loads(row.passages)
            for frame in range(first, last + 1)
            if row.recording not in stills
        }
        for key, rows in reading.lesions.items()
    }

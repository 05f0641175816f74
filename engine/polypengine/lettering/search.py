"""Finds a recording's lettering in a sample of its frames."""

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

import numpy as np

from polypengine.arrays import Floats, Picture
from polypengine.lettering import boxes
from polypengine.lettering.lines import Line, find_lines
from polypengine.media.field_of_view import Box

_FEWEST_TO_COMBINE = 4
_COMBINED_DETAIL = 1.4
_LEAST_CORRELATION = 0.5


class Lettering(NamedTuple):
    """Where a recording's text is."""

    lasting: list[Box]
    """What recurs in the same place."""
    all: list[Box]
    """Also what only one or two samples have."""
    varies: bool
    """Whether frames have lettering of their own, so that each needs its own search."""


def find_lettering(
    samples: Sequence[Picture], field: Box, on_sample: Callable[[], None] = lambda: None
) -> Lettering:
    """``samples`` are frames of one size, and ``on_sample`` is called as each is done.

    A line counts if one frame shows it to be text, or if it stays in place from frame to frame.
    """
    sure: list[Box] = []
    sightings = []
    for picture in samples:
        sightings.append(find_lines(picture, field, sure))
        sure = boxes.merged([*sure, *(line.box for line in sightings[-1] if line.sure)])
        on_sample()
    often = max(3, len(samples) // 3)
    lasting = boxes.merged(
        line.box
        for lines in sightings
        for line in lines
        if _times_seen(line.box, sightings) >= (3 if line.sure else often)
    )
    with_their_own = sum(
        any(line.sure and not boxes.lies_in(line.text, lasting, 0.5) for line in lines)
        for lines in sightings
    )
    varies = with_their_own >= max(3, len(samples) // 4)
    faint = [
        line.box
        for picture in (_combined(samples) if len(samples) >= _FEWEST_TO_COMBINE else ())
        for line in find_lines(picture, field, sure, _COMBINED_DETAIL)
        if (line.sure or _times_seen(line.box, sightings) >= 2)
        and _samples_alike(line.text, picture, samples) >= often
    ]
    lasting = boxes.merged([*lasting, *faint])
    return Lettering(lasting, boxes.merged([*lasting, *sure]), varies)


def _samples_alike(box: Box, combined: Picture, samples: Sequence[Picture]) -> int:
    """How many samples have the same strokes there. Things that moved also leave patterns."""

    def edges(picture: Picture) -> Floats:
        found = np.diff(box.crop(picture).astype(np.float32), axis=1).ravel()
        return np.asarray(found / max(1.0, float(np.linalg.norm(found))), np.float32)

    pattern = edges(combined)
    return sum(float(edges(sample) @ pattern) > _LEAST_CORRELATION for sample in samples)


def _times_seen(box: Box, sightings: Sequence[Sequence[Line]]) -> int:
    def same(other: Box) -> bool:
        shared = boxes.area(boxes.intersection(box, other))
        return shared >= 0.5 * boxes.area(boxes.union(box, other))

    return sum(any(same(line.box) for line in lines) for lines in sightings)


def _combined(samples: Sequence[Picture]) -> list[Picture]:
    """Each pixel nearly at its darkest, and nearly at its brightest.

    The tissue evens out and faint lettering stands out.
    """
    rank = min(3, len(samples) // 2)
    inverted = _nth_darkest((~picture for picture in samples), rank)
    return [_nth_darkest(samples, rank), ~inverted]


def _nth_darkest(pictures: Iterable[Picture], rank: int) -> Picture:
    """An insertion sort that keeps only the first places, for every pixel at once."""
    darkest: list[Picture] = []
    for picture in pictures:
        for place, held in enumerate(darkest):
            darkest[place], picture = np.minimum(held, picture), np.maximum(held, picture)
        darkest = [*darkest, picture][:rank]
    return darkest[-1]

"""What a detection looks like, by its compact tokens: for splitting and comparing findings.

False alarms look much like polyps to the encoder. So these results are only suggestions, and
no finding may be hidden or given a verdict because of them.
"""

from collections.abc import Hashable, Iterable, Mapping
from typing import TypeAlias, TypeVar

import cv2
import numpy as np
from numpy.typing import NDArray

from polypengine.arrays import Floats
from polypengine.inference.prediction import LOGIT_STEP, Prediction
from polypengine.inference.tokens import WIDTH, CompactTokens, unit_length

Appearance: TypeAlias = Floats
"""(`WIDTH`,), of unit length: what the model outlines in one frame."""
Views: TypeAlias = Floats
"""(n, `WIDTH`), each of unit length: a finding's appearance at a few times. n may be 0."""

_Key = TypeVar("_Key", bound=Hashable)

# These cosine similarities were chosen on training frames, with drawn instruments.
CHANGE_SIMILARITY = 0.35
"""A finding is split where the seconds before and after are less similar than this."""
SAME_LESION_SIMILARITY = 0.78
LOOK_ALIKE_SIMILARITY = 0.6
"""Findings above this are worth seeing beside a rejected one."""

_WINDOW_SECONDS = 1.0
_SHORTEST_PART_SECONDS = 0.5
_FEWEST_FRAMES = 3
"""A part of a split finding, and each of a finding's `Views`, rests on at least this many."""
_MOST_VIEWS = 8


def appearance_of(prediction: Prediction, tokens: CompactTokens) -> Appearance:
    """The mean token under the model's mask, or under its likeliest part if there is no mask.

    Each axis is first standardised over the frame. That takes out the scope and the light, and
    stops the few widest axes, which mostly say "polyp or not", from outweighing the rest.
    """
    logits = prediction.logits
    inside = (logits > min(0, int(logits.max()) - 1 / LOGIT_STEP)).astype(np.float32)
    shares = cv2.resize(inside, tokens.shape[1::-1], interpolation=cv2.INTER_AREA).ravel()
    rows = tokens.reshape(-1, WIDTH).astype(np.float32)
    rows = (rows - rows.mean(axis=0)) / np.sqrt(rows.var(axis=0) + 1)
    return unit_length(np.asarray(shares**2 @ unit_length(rows), np.float32))


def changes(appearances: Floats, seconds: NDArray[np.float64]) -> list[int]:
    """The places at which something else is followed from then on, in order.

    ``appearances`` (n, `WIDTH`) are those of one finding's frames, at these times (n,).
    """
    found, parts = [], [(0, len(seconds))]
    while parts:
        start, stop = parts.pop()
        if (place := _clearest_change(appearances[start:stop], seconds[start:stop])) is not None:
            found.append(start + place)
            parts += [(start, start + place), (start + place, stop)]
    return sorted(found)


def _clearest_change(appearances: Floats, seconds: NDArray[np.float64]) -> int | None:
    count = len(seconds)
    places = np.arange(_FEWEST_FRAMES, count - _FEWEST_FRAMES + 1)
    if len(places):
        shorter = np.minimum(seconds[places - 1] - seconds[0], seconds[-1] - seconds[places])
        places = places[shorter >= _SHORTEST_PART_SECONDS]
    if not len(places):
        return None
    starts = np.searchsorted(seconds, seconds[places - 1] - _WINDOW_SECONDS)
    stops = np.searchsorted(seconds, seconds[places] + _WINDOW_SECONDS, "right")
    starts = np.minimum(starts, places - _FEWEST_FRAMES)
    stops = np.maximum(stops, places + _FEWEST_FRAMES)
    sums = np.cumsum(np.concatenate([np.zeros_like(appearances[:1]), appearances]), axis=0)
    before, after = sums[places] - sums[starts], sums[stops] - sums[places]
    similarities = (unit_length(before) * unit_length(after)).sum(axis=1)
    lowest = similarities.argmin()
    return int(places[lowest]) if similarities[lowest] < CHANGE_SIMILARITY else None


def views_of(appearances: Mapping[int, Appearance], frames: Iterable[int]) -> Views:
    """From those of the frames whose appearance is known, in time order."""
    known = [appearances[index] for index in frames if index in appearances]
    if not known:
        return np.zeros((0, WIDTH), np.float32)
    groups = np.array_split(known, min(max(len(known) // _FEWEST_FRAMES, 1), _MOST_VIEWS))
    return unit_length(np.stack([group.sum(axis=0) for group in groups]))


def similarity(one: Views, other: Views) -> float:
    """That of their two closest views, or -1 if either has none."""
    return float((one @ other.T).max(initial=-1))


def resembles(
    views: Views, lesions: Mapping[_Key, Views], rejected: Mapping[_Key, Views]
) -> tuple[_Key | None, list[_Key]]:
    """The lesion that a finding is likely to be, or else the rejected ones that it is like.

    Each counts only if it is closer than all of the other kind. The closest comes first.
    """
    as_lesion, as_rejected = (
        {key: similarity(views, other) for key, other in kind.items()}
        for kind in (lesions, rejected)
    )
    closest = max(as_lesion.values(), default=-1)
    if closest > SAME_LESION_SIMILARITY and closest >= max(as_rejected.values(), default=-1):
        return max(as_lesion, key=as_lesion.__getitem__), []
    alike = [key for key, one in as_rejected.items() if one > max(closest, LOOK_ALIKE_SIMILARITY)]
    return None, sorted(alike, key=as_rejected.__getitem__, reverse=True)

"""Ranks frames by how much checking them would help."""

from dataclasses import dataclass
from enum import StrEnum
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from polypengine.arrays import Floats, Mask
from polypengine.inference.summary import FrameSummary
from polypengine.media.frame_stats import THUMBNAIL

_NEAR_SECONDS = 0.4
"""Checking a frame lowers the priority of those within about this time."""
_DUPLICATE_GREY_LEVELS = 2.0
"""Thumbnails that differ by less than this many grey levels on average show the same view."""
_CANDIDATE_FRAMES = 3000
_QUEUE_FRAMES = 20
_FAMILIAR_UNKNOWN_SHARE = 0.15
"""Nineteen in twenty training frames have a lower share of unknown patches."""
_FOREIGN_UNKNOWN_SHARE = 0.3


class Reason(StrEnum):
    """Why a frame is in the queue. Each value is the caption to show, and is never stored."""

    MARKED = "Marked as a lesion"
    UNSURE = "The model is unsure"
    UNLIKE_NEIGHBOURS = "Unlike its neighbours"
    UNLIKE_PROPAGATED = "Unlike the propagated mask"
    UNFAMILIAR = "Unfamiliar content"
    NEW_VIEW = "A view not yet checked"


class Suggestion(NamedTuple):
    """A frame in the review queue, with the main reason for its priority."""

    frame: int
    reason: Reason


@dataclass(frozen=True, eq=False)
class ReviewState:
    """What people have done to each frame of a recording."""

    checked: Mask
    skipped: Mask
    """Poor stretches and rejected findings."""
    needs_mask: Mask
    """Where a person said that there is a lesion, and it has no mask yet."""
    propagated_boxes: Floats
    """(n, 4): the propagated mask's left, top, right and bottom; NaN where there is none."""
    unknown_share: Floats
    """The share of patches that UniAM takes for unknown; NaN where it has not been measured."""


def rank(
    summary: FrameSummary, times: NDArray[np.float64], cutoff: float, state: ReviewState
) -> list[Suggestion]:
    """The frames to check next, best first, without near-duplicates of each other."""
    known, propagated = np.flatnonzero(summary.quality), ~np.isnan(state.propagated_boxes[:, 0])
    detected = summary.scores > cutoff
    unlike = np.zeros(len(times))
    if len(known) > 1:
        steps = _box_distance(summary.boxes[known[:-1]], summary.boxes[known[1:]])
        unlike[known] = (np.r_[steps[0], steps] + np.r_[steps, steps[-1]]) / 2
    against = _box_distance(summary.boxes, np.nan_to_num(state.propagated_boxes)) * (
        summary.quality > 0
    )
    reasons = {
        Reason.MARKED: 10.0 * state.needs_mask,
        Reason.UNSURE: summary.doubt * ~propagated,
        Reason.UNLIKE_NEIGHBOURS: 0.5 * unlike * ~propagated,
        Reason.UNLIKE_PROPAGATED: (0.05 + 0.7 * against) * propagated,
        Reason.UNFAMILIAR: 0.8 * unfamiliarity(state.unknown_share),
        Reason.NEW_VIEW: 0.35 * (detected & ~propagated),
    }
    priority = (
        np.sum(list(reasons.values()), axis=0)
        * ~state.checked
        * (state.needs_mask | ~state.skipped)
    )
    checked = np.flatnonzero(state.checked)
    if len(checked):
        after = np.searchsorted(checked, np.arange(len(times))).clip(max=len(checked) - 1)
        sides = checked[[after, (after - 1).clip(min=0)]]
        priority *= _novelty(abs(times[sides] - times).min(axis=0))
        for side in sides:
            priority *= state.needs_mask | ~_same_view(summary, np.arange(len(times)), side)

    frames = np.argsort(-priority, kind="stable")[:_CANDIDATE_FRAMES]
    frames = frames[priority[frames] > 0]
    priority = priority[frames]
    picks: list[Suggestion] = []
    while len(picks) < _QUEUE_FRAMES and len(frames) and priority.max() > 0.01:
        pick = int(frames[priority.argmax()])
        picks.append(Suggestion(pick, max(reasons, key=lambda why: reasons[why][pick])))
        priority = (
            priority
            * _novelty(abs(times[frames] - times[pick]))
            * ~_same_view(summary, frames, np.array([pick]))
        )
    return picks


def unfamiliarity(unknown: Floats) -> Floats:
    """From shares of unknown patches to 0 for an ordinary frame, and 1 for a foreign one."""
    return np.interp(
        np.nan_to_num(unknown), (_FAMILIAR_UNKNOWN_SHARE, _FOREIGN_UNKNOWN_SHARE), (0, 1)
    ).astype(np.float32)


def _novelty(seconds: NDArray[np.float64]) -> NDArray[np.float64]:
    return np.asarray(1 - np.exp(-seconds / _NEAR_SECONDS))


def _same_view(summary: FrameSummary, frames: NDArray[np.int64], others: NDArray[np.int64]) -> Mask:
    one, other = (summary.stats[f][:, THUMBNAIL].astype(np.int16) for f in (frames, others))
    known = (summary.quality[frames] > 0) & (summary.quality[others] > 0)
    return np.asarray(known & (abs(one - other).mean(axis=1) < _DUPLICATE_GREY_LEVELS))


def _box_distance(one: Floats, other: Floats) -> NDArray[np.float64]:
    """1 - IoU for boxes (n, 4); 0 where both are empty."""
    common = (
        (np.minimum(one[:, 2:], other[:, 2:]) - np.maximum(one[:, :2], other[:, :2]))
        .clip(min=0)
        .prod(axis=1)
    )
    union = sum((boxes[:, 2:] - boxes[:, :2]).prod(axis=1) for boxes in (one, other)) - common
    return np.asarray((union - common) / np.maximum(union, 1), np.float64)

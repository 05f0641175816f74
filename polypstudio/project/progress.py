"""How far the review of a recording has got, in the forms that the queue and the report need."""

from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

from polypengine.arrays import Floats, Mask
from polypengine.review.queue import ReviewState
from polypstudio.project.policy import FramePolicy
from polypstudio.project.rows import LANDMARKS, SIGHTED, Mark


def review_state(
    policy: FramePolicy, propagated_boxes: Floats, detected_poor: Mask, unknown: Floats | None
) -> ReviewState:
    """``unknown`` is each frame's share of unfamiliar patches, if it has been measured."""
    return ReviewState(
        policy.checked,
        policy.rejected | policy.skippable(detected_poor),
        policy.marked(SIGHTED) & np.isnan(propagated_boxes[:, 0]),
        propagated_boxes,
        np.full(len(detected_poor), np.nan, np.float32) if unknown is None else unknown,
    )


def withdrawal_seconds(marks: Iterable[Mark], times: NDArray[np.float64]) -> float | None:
    """From the caecum mark to the exit mark, if there are both."""
    frames = {mark.kind: mark.first for mark in marks if mark.kind in LANDMARKS}
    return float(times[frames["exit"]] - times[frames["caecum"]]) if len(frames) == 2 else None

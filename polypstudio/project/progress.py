"""How far the review of a recording has got, in the forms that the queue and the report need."""

from collections.abc import Mapping

import numpy as np
from numpy.typing import NDArray

from polypengine.arrays import Floats, Mask
from polypengine.inference.summary import FrameSummary
from polypengine.review.appearance import Appearance
from polypengine.review.findings import Finding, finding_within, group_findings
from polypengine.review.queue import ReviewState
from polypstudio.project.policy import FramePolicy
from polypstudio.project.rows import PENDING, SIGHTED, State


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


def waiting_findings(
    policy: FramePolicy,
    summary: FrameSummary,
    times: NDArray[np.float64],
    cutoff: float,
    *,
    stills: bool,
    appearances: Mapping[int, Appearance] | None = None,
) -> list[Finding]:
    """The findings that await a verdict, in time order. Those whose ends a person set are kept."""
    settled = policy.settled(times, stills=stills)
    found = group_findings(summary, times, cutoff, settled, stills=stills, appearances=appearances)
    decided = policy.unusable | policy.in_states(State.NO_POLYP) | policy.in_passage
    found += [
        finding_within(summary, mark.first, mark.last)
        for mark in policy.marks
        if mark.kind == PENDING and not decided[mark.frames].all()
    ]
    return sorted(found)

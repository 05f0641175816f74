"""How far the review of a recording has got, in the forms that findings and the queue need."""

import numpy as np
from numpy.typing import NDArray

from polypengine.arrays import Mask
from polypengine.review.poor_frames import POOR_KINDS
from polypengine.review.queue import ReviewState
from polypstudio.project.rows import (
    ACCEPTED,
    DECIDED,
    LANDMARKS,
    REJECTED,
    SIGHTED,
    RecordingRow,
    State,
)
from polypstudio.project.store import Project

_MARGIN_SECONDS = 1.0
"""A verdict covers this much more, since a finding grows a little as analysis fills in."""


def review_state(project: Project, row: RecordingRow) -> ReviewState:
    state = ReviewState.untouched(row.frame_count)
    state.decided[:] = project.in_states(row, *DECIDED)
    sql = """SELECT frame, MIN(x), MIN(y), MAX(x + masks.width), MAX(y + masks.height)
        FROM frames JOIN masks USING (recording, frame)
        WHERE recording = ? AND state = ? GROUP BY frame"""
    for frame, *box in project.query(sql, row.uuid, State.PROPAGATED):
        state.carried[frame] = box
    state.skipped[:] = project.marked(row, REJECTED, *POOR_KINDS)
    state.leading[:] = project.marked(row, SIGHTED) & np.isnan(state.carried[:, 0])
    return state


def settled_frames(project: Project, row: RecordingRow, times: NDArray[np.float64]) -> Mask:
    """Where a person has already spoken, so that the model's detections need no verdict."""
    settled = project.marked(row, *POOR_KINDS)
    margin = 0 if row.stills else _MARGIN_SECONDS
    for mark in project.marks(row.uuid, ACCEPTED, REJECTED, SIGHTED):
        settled |= (times >= times[mark.first] - margin) & (times <= times[mark.last] + margin)
    return settled | project.in_states(row, State.NO_POLYP, State.UNUSABLE)


def withdrawal_seconds(
    project: Project, recording: str, times: NDArray[np.float64]
) -> float | None:
    """From the caecum mark to the exit mark, if there are both."""
    frames = {mark.kind: mark.first for mark in project.marks(recording, *LANDMARKS)}
    return float(times[frames["exit"]] - times[frames["caecum"]]) if len(frames) == 2 else None

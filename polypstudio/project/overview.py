"""Summaries that the window draws all the time, kept in step with each change."""

from collections import Counter, defaultdict

import numpy as np

from polypstudio.project.rows import Change, FrameRow, Mark, MaskRow, State
from polypstudio.project.store import Project

STATES = list(State)
CODES = {state: code for code, state in enumerate(STATES)}


class Overview:
    """How many frames of each recording are decided, and one recording frame by frame."""

    def __init__(self, project: Project) -> None:
        self._project = project
        sql = "SELECT recording, COUNT(*) FROM frames WHERE state != ? GROUP BY recording"
        self.decided: Counter[str] = Counter(dict(project.query(sql, State.PROPAGATED)))
        self.follow(None, 0)

    def follow(self, recording: str | None, frame_count: int) -> None:
        self._recording = recording
        self.states = np.zeros(frame_count, np.uint8)
        """Each frame's place in `STATES`."""
        self.lesion_frames: defaultdict[str, set[int]] = defaultdict(set)
        self.marks = self._project.marks(recording or "")
        query = self._project.query
        for frame, state in query("SELECT frame, state FROM frames WHERE recording = ?", recording):
            self.states[frame] = CODES[state]
        for frame, lesion in query(
            "SELECT frame, lesion FROM masks WHERE recording = ?", recording
        ):
            self.lesion_frames[lesion].add(frame)

    def update(self, change: Change) -> None:
        self.marks = self._project.marks(self._recording or "")
        for row_change in change.row_changes:
            for row, exists in zip(row_change, (False, True), strict=True):
                if isinstance(row, FrameRow):
                    self.decided[row.recording] += row.state.checked * (1 if exists else -1)
                    if row.recording == self._recording:
                        self.states[row.frame] = CODES[row.state] if exists else 0
                elif isinstance(row, MaskRow) and row.recording == self._recording:
                    frames = self.lesion_frames[row.lesion]
                    (frames.add if exists else frames.discard)(row.frame)

    def span(self, lesion: str) -> tuple[int, int] | None:
        """The lesion's first and last frame, by its masks and its marks."""
        ends = [
            end for mark in self.marks if mark.lesion == lesion for end in (mark.first, mark.last)
        ]
        frames = [*ends, *self.lesion_frames[lesion]]
        return (min(frames), max(frames)) if frames else None

    def mark_at(self, index: int, *kinds: str) -> Mark | None:
        return next((m for m in self.marks if m.kind in kinds and m.first <= index <= m.last), None)

    def find(self, states: set[State], start: int, step: int) -> int | None:
        """The nearest frame after (or before) ``start`` that is in one of these states."""
        matches = np.flatnonzero(np.isin(self.states, [CODES[state] for state in states]))
        ahead = matches[matches > start] if step > 0 else matches[matches < start][::-1]
        return int(ahead[0]) if len(ahead) else None

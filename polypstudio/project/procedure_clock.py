"""One clock through all the files of a procedure, and the times that are read from it."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from itertools import accumulate

import numpy as np
from numpy.typing import NDArray

from polypengine.errors import UserError
from polypstudio.project.clocks import length_of, stored_times
from polypstudio.project.opening import open_project_recording
from polypstudio.project.rows import LANDMARKS, Mark, RecordingRow
from polypstudio.project.store import Project


def frame_times(project: Project, row: RecordingRow) -> NDArray[np.float64] | None:
    """From the project, or else from the file. None if it has never been seen and is missing."""
    times = stored_times(project, row)
    if times is None:
        with suppress(UserError, OSError):
            times = open_project_recording(project, row).recording.times[: row.frame_count]
    return times if times is not None and len(times) == row.frame_count else None


class ProcedureClock:
    """Each file begins as the one before it ends. A pause between two files cannot be known."""

    def __init__(self, rows: Sequence[RecordingRow], times: Sequence[NDArray[np.float64]]) -> None:
        keys, lengths = [row.uuid for row in rows], [length_of(one) for one in times]
        self.times = dict(zip(keys, times, strict=True))
        """Each file's own frame times."""
        self.starts = dict(zip(keys, accumulate(lengths, initial=0.0), strict=False))
        self.length = sum(lengths)

    @classmethod
    def of(cls, project: Project, rows: Sequence[RecordingRow]) -> "ProcedureClock | None":
        """None if a file's times cannot be had."""
        times = [one for row in rows if (one := frame_times(project, row)) is not None]
        return cls(rows, times) if len(times) == len(rows) else None

    def seconds(self, recording: str, frame: int) -> float:
        return self.starts[recording] + float(self.times[recording][frame])

    def withdrawal_seconds(self, marks: Iterable[Mark]) -> float | None:
        """From the caecum to the exit, if both are marked. The marks are in playing order."""
        at = {kind: self.seconds(m.recording, m.first) for kind, m in landmarks(marks).items()}
        return at["exit"] - at["caecum"] if len(at) == 2 and at["exit"] > at["caecum"] else None


def landmarks(marks: Iterable[Mark]) -> dict[str, Mark]:
    """The first caecum and the last exit, since files that were joined may each have had one."""
    found: dict[str, Mark] = {}
    for mark in marks:
        if mark.kind in LANDMARKS and (mark.kind == "exit" or mark.kind not in found):
            found[mark.kind] = mark
    return found


def withdrawal_seconds(project: Project, row: RecordingRow) -> float | None:
    """Of the procedure that this recording belongs to."""
    rows = project.procedure_recordings(row.procedure)
    marks = [mark for one in rows for mark in project.marks(one.uuid, *LANDMARKS)]
    clock = ProcedureClock.of(project, rows) if len(marks) > 1 else None
    return clock.withdrawal_seconds(marks) if clock else None

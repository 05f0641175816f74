"""Leads the reader of a limited reading copy from one assigned frame to the next."""

import numpy as np

from polypstudio.project.policy import FramePolicy
from polypstudio.project.procedures import all_procedures
from polypstudio.project.reading_rows import Assignment
from polypstudio.workspace.state import WorkspaceState


async def go_to_assigned(state: WorkspaceState, procedure: str | None = None) -> None:
    """Go to the next frame to read, in this ``procedure`` or else from the frame in view."""
    project, current = state.require_project().project, state.current
    left = project.assigned_frames_left()
    rows = [row for one in all_procedures(project) for row in one.recordings]
    here = current.row if current and procedure is None else None
    wanted = (row == here or row.procedure == procedure for row in rows)
    start = next((place for place, is_wanted in enumerate(wanted) if is_wanted), 0)
    for turn, row in enumerate([*rows[start:], *rows[: start + 1]]):
        if not left[row.uuid]:
            continue
        waiting = np.zeros(row.frame_count, np.bool_)
        for run in project.every(Assignment, row.uuid):
            waiting[run.first : run.last + 1] = True
        waiting &= ~FramePolicy.of(project, row).checked
        if here and not turn:
            waiting[: state.playback.index + 1] = False
        if waiting.any():
            await state.go_to(row.uuid, int(waiting.argmax()))
            state.hint.emit(f"Frames left to read: {left.total():,}")
            return
    history = state.require_project().history
    step = history.last_step
    state.notice.emit("Every assigned frame has been read.", lambda: history.last_step is step)
    state.show_worklist(True)

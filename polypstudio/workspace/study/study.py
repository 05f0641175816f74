"""The study's parts of the workspace, and the keys that they take over."""

from collections.abc import Awaitable, Callable
from time import monotonic

from polypstudio.project.rows import State
from polypstudio.workspace.review import FrameReview
from polypstudio.workspace.selection import Selection
from polypstudio.workspace.state import WorkspaceState
from polypstudio.workspace.study.adjudication import Adjudication
from polypstudio.workspace.study.assigned import go_to_assigned
from polypstudio.workspace.study.worklist import LiveWorklist

LOOK_SECONDS = 0.5
"""Enter opens a procedure, and one more press within this time is not meant as an approval."""


class Study:
    """Redirects the usual keys for an adjudicator, and for the reader of a limited copy."""

    def __init__(self, state: WorkspaceState, selection: Selection, review: FrameReview) -> None:
        self._state, self._opened_at = state, -float("inf")
        self.worklist = LiveWorklist(state)
        self.adjudication = Adjudication(state, selection, review)

    @property
    def is_limited(self) -> bool:
        """Whether this is a reading copy in which only some frames are to be read."""
        return self._state.opened is not None and self._state.opened.limited

    async def open(self, procedure: str) -> None:
        project = self._state.require_project().project
        left = project.assigned_frames_left()
        if any(left[row.uuid] for row in project.procedure_recordings(procedure)):
            await go_to_assigned(self._state, procedure)
        else:
            await self.worklist.open(procedure)
        self._opened_at = monotonic()

    async def go_on(self, usual: Callable[[], Awaitable[object]]) -> None:
        """Go to the next disagreement or assigned frame. In any other project, run ``usual``."""
        if self.adjudication.current is not None:
            await self.adjudication.skip()
        elif self.is_limited:
            await go_to_assigned(self._state)
        elif not self._state.on_worklist or await self.worklist.open_first_waiting():
            await usual()

    async def give(self, verdict: State | None, usual: Callable[[], Awaitable[object]]) -> None:
        """A verdict on the frame in view. None approves it."""
        if verdict is None and monotonic() - self._opened_at < LOOK_SECONDS:
            return
        if self.adjudication.in_view:
            await self.adjudication.give(verdict)
            return
        current, index = self._state.require_recording(), self._state.playback.index
        await usual()
        if self.is_limited and current.policy.checked[index]:
            await self._state.go_to(current.row.uuid, index)
            await go_to_assigned(self._state)

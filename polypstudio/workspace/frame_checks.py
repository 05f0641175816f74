"""Leads the user through the frames that Adapt wants checked, one sheet for each recording."""

from collections.abc import Iterable

from psygnal import Signal

from polypengine.adaptation.recordings import FrameKey
from polypstudio.project.policy import FramePolicy
from polypstudio.workspace.outlining.commands import SheetCommands
from polypstudio.workspace.outlining.contents import ChosenContents, Contents
from polypstudio.workspace.state import WorkspaceState


class FrameChecks:
    """The frames that are still to be shown. They are kept if the user leaves the sheet early."""

    finished = Signal()
    """The last of them has been shown."""

    def __init__(self, state: WorkspaceState, sheets: SheetCommands) -> None:
        self._state, self._sheets = state, sheets
        self._waiting: dict[str, list[int]] = {}
        self._recordings = 0
        self._project = state.opened
        sheets.finished.connect(self._follow_sheet)
        state.project_changed.connect(self._follow_project)

    @property
    def frames_left(self) -> int:
        return sum(len(self._unchecked(uuid)) for uuid in self._waiting)

    def offer(self, frames: Iterable[FrameKey]) -> None:
        """Frames of a recording that is not in the project are left out."""
        opened = self._state.opened
        uuids = {row.fingerprint: row.uuid for row in opened.project.recordings()} if opened else {}
        self._waiting = {}
        for key, index in frames:
            if key in uuids:
                self._waiting.setdefault(uuids[key], []).append(index)
        self._recordings = len(self._waiting)

    async def go_on(self) -> None:
        """Show the next recording's frames."""
        for uuid in list(self._waiting):
            if frames := self._unchecked(uuid):
                await self._state.go_to(uuid, frames[0])
                title = "Frames to check"
                if self._recordings > 1:
                    place = self._recordings - len(self._waiting) + 1
                    title += f", recording {place} of {self._recordings}"
                if await self._sheets.open_chosen(frames, title):
                    return
            del self._waiting[uuid]
        self.finished.emit()

    def _unchecked(self, uuid: str) -> list[int]:
        project = self._state.require_project().project
        if (row := project.recording(uuid)) is None:
            return []
        policy = FramePolicy.of(project, row)
        waiting = policy.on_sheet_of_stretch & ~policy.checked
        return sorted(index for index in self._waiting[uuid] if waiting[index])

    def _follow_sheet(self, contents: Contents) -> None:
        if isinstance(contents, ChosenContents):
            self._waiting.pop(self._state.require_recording().row.uuid, None)
            self._state.act(self.go_on)

    def _follow_project(self) -> None:
        if self._project is not self._state.opened:
            self._project, self._waiting = self._state.opened, {}

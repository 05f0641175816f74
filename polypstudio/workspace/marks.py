"""The commands that mark stretches of time: a lesion's ends, landmarks, tags and poor ones."""

from polypengine.review.poor_frames import POOR_KINDS, Stretch
from polypstudio.editing import marks
from polypstudio.formatting import counted
from polypstudio.project.rows import TAGS
from polypstudio.workspace.interfaces import Question
from polypstudio.workspace.opened import OpenRecording
from polypstudio.workspace.selection import Selection
from polypstudio.workspace.state import WorkspaceState
from polypstudio.workspace.summary import ReviewSummary


class MarkCommands:
    """Sets and clears marks at the frame in view, and knows whether poor stretches are skipped."""

    def __init__(self, state: WorkspaceState, selection: Selection, summary: ReviewSummary) -> None:
        self._state, self._selection, self._summary = state, selection, summary
        self.skipping = False
        summary.changed.connect(self._skip)

    async def sight(self, *, is_first: bool) -> None:
        self._state.playback.pause()
        context, index = self._selection.context(), self._state.playback.index
        current = self._state.require_recording()
        before = self._state.require_procedure().file_at(current.start - 1)
        across = None
        if not is_first and before is not current and isinstance(before, OpenRecording):
            across = marks.sight_across_cut(self._selection.context(before), context, index)
        lesion, change = across or marks.sight(context, index, is_first=is_first)
        if await self._state.do(change):
            self._selection.select(lesion)

    async def set_landmark(self, kind: str) -> None:
        index = self._state.playback.index
        await self._state.do(marks.set_landmark(self._selection.context(), kind, index))

    async def tag(self, kind: str) -> None:
        """Put one of `TAGS` on the selected stretch, or take it off if all of it has that tag."""
        if (frames := self._selection.stretch) is None:
            self._state.hint.emit("Select a stretch first: Shift-drag on the timeline, or I and O")
            return
        outcome = "taken off" if self.is_tagged(kind) else "put on"
        if await self._state.do(marks.tag(self._selection.context(), kind, frames)):
            self._state.hint.emit(f"“{TAGS[kind]}” {outcome} {counted(len(frames), 'frame')}")

    def is_tagged(self, kind: str) -> bool:
        """Whether all of the selected stretch has this tag."""
        current, frames = self._state.current, self._selection.stretch
        if current is None or frames is None:
            return False
        return bool(current.policy.marked(kind)[frames.start : frames.stop].all())

    async def mark_poor(self) -> None:
        """Mark the selected stretch, as a kind that the user picks, or else all detected ones."""
        if (frames := self._selection.stretch) is None:
            stretches = (await self._summary.fresh()).poor
        else:
            kinds = {kind: kind.replace("_", " ") for kind in POOR_KINDS}
            kind = await self._state.ask(Question("This stretch is:", kinds, as_list=True))
            if kind is None:
                return
            stretches = (Stretch(kind, frames[0], frames[-1]),)
        change = marks.mark_poor(self._selection.context(), stretches)
        if await self._state.do(change) or not change.row_changes:
            self._selection.set_stretch(None)
            self._state.hint.emit(f"Poor stretches newly marked: {len(change.row_changes):,}")

    async def clear(self) -> None:
        await self._state.do(marks.clear(self._selection.context(), self._selection.frames()))

    async def toggle_skipping(self) -> None:
        self.skipping = not self.skipping
        self._state.playback.pause()
        await self._summary.fresh()
        self._skip()

    def _skip(self) -> None:
        self._state.playback.skip = self._summary.lists.skippable if self.skipping else None

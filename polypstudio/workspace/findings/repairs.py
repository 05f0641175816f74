"""The commands that move the ends of findings and passages, and that cut them."""

from functools import partial

from psygnal import Signal

from polypstudio.editing import repairs
from polypstudio.editing.mark_edit import Span
from polypstudio.editing.repairs import End, is_rejected, lesion_of
from polypstudio.formatting import counted
from polypstudio.workspace.findings.review import FindingReview
from polypstudio.workspace.findings.verdicts import masks_note
from polypstudio.workspace.selection import Selection
from polypstudio.workspace.state import WorkspaceState
from polypstudio.workspace.summary import ReviewSummary


class FindingRepairs:
    """The end that is being dragged, if one is, and the cut at the frame in view."""

    drag_changed = Signal()

    def __init__(
        self,
        state: WorkspaceState,
        selection: Selection,
        summary: ReviewSummary,
        findings: FindingReview,
    ) -> None:
        self._state, self._selection, self._summary = state, selection, summary
        self._findings = findings
        self.held: End | None = None
        self._frame = 0
        for signal in (state.recording_changed, state.project_changed, state.about_to_act):
            signal.connect(self.drop)

    def end(self, span: Span, *, is_first: bool) -> End | None:
        """None for stills, which have no order in time."""
        row = self._state.require_recording().row
        return (
            None if row.stills else End.of(span, is_first, self._findings.listed(), row.frame_count)
        )

    def name(self, span: Span) -> str:
        if lesion := self._state.require_recording().overview.lesions.get(lesion_of(span) or ""):
            return lesion.name
        return "Rejected finding" if is_rejected(span) else "Finding"

    def extents(self) -> dict[Span, range]:
        """The frames that spans would have if the end were let go now."""
        return self.held.extents(self._frame) if self.held else {}

    def grab(self, end: End) -> None:
        self._state.about_to_act.emit()
        self.held = end
        self.drag(end.frame)

    def drag(self, frame: int) -> None:
        """The picture follows, so that the user sees which frame becomes the end."""
        if (end := self.held) is not None:
            self._frame = end.nearest_allowed(frame)
            self._state.playback.seek(self._frame)
            length = counted(len(self.extents()[end.span]), "frame")
            verb = "starts" if end.is_first else "ends"
            self._state.hint.emit(f"{self.name(end.span)} {verb} here: {length}. Esc cancels")
            self.drag_changed.emit()

    def release(self) -> None:
        """Save the drag, as a command of its own."""
        if (end := self.held) is not None:
            self._state.act(partial(self._move, end, self._frame))

    def drop(self) -> bool:
        """Give the drag up. False if there is none."""
        held, self.held = self.held, None
        if held is not None:
            self._state.hint.emit("")
            self.drag_changed.emit()
        return held is not None

    async def cut(self) -> None:
        """Make two of the finding or the passage here. This frame starts the second."""
        self._state.playback.pause()
        index, lesion = self._state.playback.index, self._selection.lesion
        chosen = [span for file, span in self._findings.chosen() if file is self._state.current]
        listed = [*chosen, *self._findings.listed()]
        here = [
            one for one in (*listed, *self._findings.passages()) if one.first < index <= one.last
        ]
        own = [one for one in here if lesion and lesion_of(one) == lesion]
        if not here:
            self._state.hint.emit("Go inside a finding, to the frame that starts its second part")
            return
        span, context = (own or here)[0], self._selection.context()
        if await self._state.do(repairs.cut(context, span, index, self._findings.detections())):
            await self._summary.fresh()
            self._findings.choose_at(index)
            advice = "Y and Del judge the part in view" if span in listed else "Drag them apart"
            self._state.hint.emit(f"Cut in two. {advice}")

    async def _move(self, end: End, frame: int) -> None:
        context, name = self._selection.context(), self.name(end.span)
        change = repairs.move_end(context, end, frame, self._findings.detections())
        if await self._state.do(change):
            await self._summary.fresh()
            self._findings.choose_at(frame)
            left = range(end.frame, frame) if end.is_first else range(frame + 1, end.frame + 1)
            note = masks_note(self._state.require_recording(), change, lesion_of(end.span), left)
            self._state.hint.emit(f"{name} now {'starts' if end.is_first else 'ends'} here{note}")

"""Leads an adjudicator through the disagreements between two readings, the worst first."""

from enum import Enum, auto

import numpy as np
from psygnal import Signal

from polypengine.arrays import Mask
from polypengine.errors import UserError
from polypengine.masks.packing import unpack
from polypstudio.project.reading_rows import (
    Decision,
    ReadFrame,
    ReadLesion,
    ReadMask,
    ReadRecording,
)
from polypstudio.project.rows import Change, RecordingRow, State
from polypstudio.study.readings.decisions import decide
from polypstudio.study.readings.disagreements import Choice, Disagreement, Disagreements
from polypstudio.study.readings.later_work import replaces_later_work
from polypstudio.workspace.interfaces import Question
from polypstudio.workspace.review import FrameReview
from polypstudio.workspace.selection import Selection
from polypstudio.workspace.state import WorkspaceState

READER_COLOURS = "#ffd60a", "#38b6ff"
"""Yellow and blue, which colour-blind readers can tell apart."""
_COMPARED_ROWS = frozenset([RecordingRow, ReadRecording, ReadLesion, ReadFrame, ReadMask])
"""The kinds of row that the list of disagreements is made from."""
_LATER_WORK = Question(
    "This was edited after the readings were taken in, and neither reading shows that edit.",
    {True: "Replace the edit"},
    cautious=True,
)


class Showing(Enum):
    """What the frame of a disagreement shows."""

    COMPARING = auto()
    """Both readers' outlines."""
    BLANK = auto()
    """No outline, since the adjudicator is about to draw."""
    DRAWN = auto()
    """What the adjudicator has drawn."""


class Adjudication:
    """The disagreement in hand, and the commands that settle it."""

    changed = Signal()

    def __init__(self, state: WorkspaceState, selection: Selection, review: FrameReview) -> None:
        self._state, self._selection, self._review = state, selection, review
        self._found: Disagreements | None = None
        self._opened, self._was_in_view = state.opened, False
        self.waiting: list[Disagreement] = []
        self.current: Disagreement | None = None
        self.stage = Showing.COMPARING
        state.project_changed.connect(self._follow_project)
        state.changed.connect(self._follow_change)
        state.edited.connect(self._follow_stroke)
        state.travelled.connect(self.compare_again)
        state.worklist_toggled.connect(self._follow_project)
        state.playback.frame_changed.connect(self._follow_frame)
        review.draft_changed.connect(self._follow_draft)

    @property
    def in_view(self) -> bool:
        """Whether the frame of the disagreement is the one that was asked for last."""
        current, playback = self._state.current, self._state.playback
        return not playback.covered and bool(current and self._is_at(playback.index))

    @property
    def hides_labels(self) -> bool:
        """Whether the final reading's own masks are out of sight, so that none may be edited."""
        return self.in_view and self.stage == Showing.COMPARING

    def outlines(self, index: int) -> list[tuple[Mask, str]] | None:
        """What that frame shows in place of its own masks, with colours; None if it shows those."""
        one = self.current
        if (
            one is None
            or not self._is_at(index)
            or self.stage == Showing.DRAWN
            or self._review.draft
        ):
            return None
        size = self._state.require_recording().recording.frame_size(index)
        return [
            (np.asarray(np.any([unpack(row.packed, size) for row in rows], axis=0)), colour)
            for rows, colour in zip((one.first, one.second), READER_COLOURS, strict=True)
            if rows and self.stage == Showing.COMPARING
        ]

    def offers(self, choice: Choice) -> bool:
        return self.current is not None and choice in self.current.choices

    async def start(self) -> None:
        project = self._state.require_project().project
        if not self._state.reader.sees_model:
            raise UserError("Leave blind mode to see both readings.")
        found = await self._state.run("Comparing the readings", lambda _: Disagreements(project))
        self._found, self.waiting = found, found.open()
        await self._present(0)

    def stop(self) -> None:
        if self._found is not None:
            self._found, self.current, self.waiting = None, None, []
            self.changed.emit()

    async def skip(self, step: int = 1) -> None:
        if self.current is not None:
            await self._present(self.waiting.index(self.current) + step)

    async def take(self, choice: Choice) -> None:
        """Take one of the readings, or their union or overlap."""
        if await self._is_seen(Showing.COMPARING) and self.offers(choice):
            await self._decide(choice)

    async def draw_anew(self) -> None:
        if (one := self.current) is not None and self.offers(Choice.OWN):
            await self._state.go_to(*one.place)
            lesions = {row.lesion for row in one.first}
            known = self._state.require_recording().overview.lesions
            self._selection.select(min(lesions) if len(lesions & known.keys()) == 1 else None)
            self._set_stage(Showing.BLANK)

    def compare_again(self) -> bool:
        """Show both outlines again. False if they were in view already."""
        drawing = self.in_view and self.stage != Showing.COMPARING
        self._set_stage(Showing.COMPARING)
        return drawing

    async def give(self, verdict: State | None) -> None:
        """The adjudicator's own verdict on the frame, or with None the outline just drawn."""
        if not self.offers(Choice.OWN):
            self._state.hint.emit("Press 1 or 2 to take a reader's answer")
        elif verdict is None and self.stage != Showing.DRAWN:
            self._state.hint.emit("Take an outline, or press 5 and draw your own")
        elif await self._is_seen(self.stage):
            await self._decide(Choice.OWN, verdict)

    def _is_at(self, index: int) -> bool:
        one, current = self.current, self._state.current
        return one is not None and current is not None and one.place == (current.row.uuid, index)

    async def _is_seen(self, stage: Showing) -> bool:
        """If what is to be decided is not on screen, it is brought there and nothing is decided."""
        if (one := self.current) is None:
            return False
        playback, settings = self._state.playback, self._state.settings
        at_rest = self.in_view and playback.settled is not None and not playback.playing
        if at_rest and settings.overlay.visible and self.stage == stage:
            return True
        settings.update_overlay(visible=True)
        self._set_stage(stage)
        await self._state.go_to(*one.place)
        self._state.hint.emit("Look at the outlines, then press the key again")
        return False

    async def _decide(self, choice: Choice, verdict: State | None = None) -> None:
        one = self.current
        assert one is not None
        place, context = self.waiting.index(one), self._selection.context()
        change = decide(context, one, choice, verdict)
        is_unseen = self.stage != Showing.DRAWN and replaces_later_work(
            context.project, one, change
        )
        if is_unseen and not await self._state.ask(_LATER_WORK):
            return
        if await self._state.do(change):
            await self._present(place)

    async def _present(self, place: int) -> None:
        if not self.waiting:
            self.stop()
            history = self._state.require_project().history
            step = history.last_step
            self._state.notice.emit(
                "No disagreement is left to settle.", lambda: history.last_step is step
            )
            return
        self.current = self.waiting[place % len(self.waiting)]
        self._set_stage(Showing.COMPARING)
        self._state.settings.update_overlay(visible=True)
        await self._state.go_to(*self.current.place)
        self._selection.set_stretch(None)
        self._selection.select(None)

    def _set_stage(self, stage: Showing) -> None:
        self.stage = stage
        self.changed.emit()

    def _follow_project(self) -> None:
        state = self._state
        if self._opened is not state.opened or state.on_worklist or not state.reader.sees_model:
            self._opened = state.opened
            self.stop()

    def _follow_change(self, change: Change) -> None:
        if self._found is None or self.current is None:
            return
        if change.kinds & _COMPARED_ROWS:
            self.stop()
        elif Decision in change.kinds:
            before, self.waiting = set(self.waiting), self._found.open()
            reopened = [one for one in self.waiting if one not in before]  # by an undo
            still = [self.current] * (self.current in self.waiting)
            self.current = next(iter([*reopened, *still, *self.waiting]), None)
            self._set_stage(Showing.COMPARING)

    def _follow_stroke(self, change: Change) -> None:
        is_there = self.current and (change.recording, change.frame) == self.current.place
        if is_there and self.stage == Showing.BLANK:
            self._set_stage(Showing.DRAWN)

    def _follow_frame(self) -> None:
        if self._was_in_view != self.in_view:
            self._was_in_view = self.in_view
            self.changed.emit()

    def _follow_draft(self) -> None:
        draft = self._review.draft
        if draft is not None and self._is_at(draft.index):
            if self.stage == Showing.BLANK:
                draft.start_empty()
            elif self.stage == Showing.COMPARING:
                self._review.abandon()
                self._state.hint.emit("Press 5 first, to draw anew")

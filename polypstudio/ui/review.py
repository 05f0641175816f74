"""Turns the user's verdicts and edits on the frame in view into changes to the project."""

from collections.abc import Callable
from functools import partial
from typing import cast

import numpy as np
from PySide6.QtCore import QObject, Signal

from polypengine.arrays import Mask
from polypengine.inference.prediction import Prediction
from polypengine.progress import OnProgress, ignore_progress
from polypstudio.editing import review
from polypstudio.editing.context import EditContext
from polypstudio.editing.draft import Draft, Proposal
from polypstudio.formatting import counted
from polypstudio.jobs.predictor import Predictor
from polypstudio.project.overview import CODES
from polypstudio.project.record import SAME_LESION_SECONDS
from polypstudio.project.rows import ACCEPTED, REJECTED, SIGHTED, Change, State
from polypstudio.ui.dialogs import ask, run_task
from polypstudio.ui.workspace import Workspace


class Review(QObject):
    hint = Signal(str)
    """Why a key did nothing, shown briefly over the picture."""
    selection_changed = Signal()
    stretch_changed = Signal()
    draft_changed = Signal()

    def __init__(self, workspace: Workspace) -> None:
        super().__init__(workspace)
        self.workspace, self.playback = workspace, workspace.playback
        self.selected: str | None = None
        self.stretch: range | None = None
        self.draft: Draft | None = None
        self._selected_at = 0
        self.playback.subject_changed.connect(self._reset)
        self.playback.frame_changed.connect(self._check_selection)
        workspace.changed.connect(self._check_selection)
        self.draft_changed.connect(self._share_the_cores)

    def context(self) -> EditContext:
        space, analysed = self.workspace, self.playback.analysed
        assert space.project is not None and space.row is not None and analysed is not None
        return EditContext(
            space.project,
            space.row,
            analysed.recording,
            space.preferences.reviewer,
            space.blind,
            self.selected,
        )

    # What is selected

    def select(self, lesion: str | None) -> None:
        self._selected_at = self.playback.index
        if lesion != self.selected:
            self.selected = lesion
            self.selection_changed.emit()

    def lesion_in_hand(self) -> str | None:
        """The selected lesion, or else the only one in this frame or in the recording."""
        space = self.workspace
        if self.selected is not None or space.overview is None:
            return self.selected
        if mark := space.overview.mark_at(self.playback.index, ACCEPTED, SIGHTED):
            return mark.lesion
        marked = {key: frames for key, frames in space.overview.lesion_frames.items() if frames}
        here = [key for key, frames in marked.items() if self.playback.index in frames]
        candidates = here or list(marked)
        return candidates[0] if len(candidates) == 1 else None

    def set_stretch(self, one_end: int | None, other_end: int = 0) -> None:
        self.stretch = None
        if one_end is not None and self.workspace.row is not None:
            first, last = np.clip(
                sorted((one_end, other_end)), 0, self.workspace.row.frame_count - 1
            )
            self.stretch = range(int(first), int(last) + 1)
        self.stretch_changed.emit()

    def start_stretch(self) -> None:
        here = self.playback.index
        self.set_stretch(here, max(here, self.stretch[-1]) if self.stretch else here)

    def end_stretch(self) -> None:
        here = self.playback.index
        self.set_stretch(min(here, self.stretch[0]) if self.stretch else here, here)

    # Drawing

    def begin(self) -> Draft | None:
        """Start an edit from what is on screen."""
        self.playback.pause()
        shown = self.playback.shown
        if shown is None or shown.error:
            return None
        if shown.index != self.playback.index:
            self.playback.seek(shown.index)  # the user is pointing at this frame, not the next
        self.workspace.preferences.set_look("visible", True)
        self.draft = Draft(
            self.context(), shown.index, self._proposal(shown.prediction, shown.index)
        )
        self.draft_changed.emit()
        return self.draft

    def commit(self, tool: str) -> None:
        try:
            if self.draft is not None:
                self.workspace.do(self.draft.change(tool))
        finally:
            self.abandon()

    def abandon(self) -> None:
        if self.draft is not None:
            self.draft = None
            self.draft_changed.emit()

    def reshape(self, tool: str, operation: Callable[[Mask], Mask]) -> None:
        if self.playback.settled and (draft := self.begin()):
            draft.reshape(operation)
            self.commit(tool)

    def copy_previous(self) -> None:
        if (shown := self.playback.settled) and (draft := self.begin()):
            if not draft.copy_previous(self._proposal(shown.previous_prediction, shown.index - 1)):
                self.hint.emit("The frame before has no mask to copy")
            self.commit("copy the previous mask")

    # Verdicts

    def approve(self) -> None:
        if self.stretch is not None:
            self._approve_stretch(self.stretch)
            return
        self.playback.pause()
        if (shown := self.playback.settled) is None:
            return
        context, frame = self.context(), range(shown.index, shown.index + 1)
        stored, proposal = (
            context.project.frame(context.row.uuid, shown.index),
            self._proposal(shown.prediction, shown.index),
        )
        if not self.workspace.preferences.look.visible and not (stored and stored.state.checked):
            self.workspace.preferences.set_look("visible", True)
            self.hint.emit("The mask was hidden. Look at it, then approve")
        elif stored is None and context.blind:
            self.hint.emit(
                "Blind mode has nothing to approve: draw the polyp, or press N for no polyp"
            )
        elif stored is None and (shown.prediction is None or shown.prediction.coarse):
            self.hint.emit("Not approved: the model has not finished this frame")
        else:
            change = review.approve(context, frame, lambda _: cast(Proposal, proposal))
            if stored is None and not change.row_changes:
                self.hint.emit(
                    "A lesion is marked here: outline it, or press N if it is out of sight"
                )
            else:
                self._conclude(change, frame)

    def mark(self, state: State) -> None:
        if (frames := self._frames()) is None:
            return
        context, keep = self.context(), False
        if len(frames) > 1 and (count := self._count(frames, State.APPROVED, State.CORRECTED)):
            question = f"{count:,} of these frames have a checked mask."
            answer = ask(
                self.workspace.window, question, "Keep those masks", f"Mark all “{state.label}”"
            )
            if answer is None:
                return
            keep = answer == "Keep those masks"
        work = partial(review.mark, context, frames, state, keep)
        self._conclude(self._build(frames, "Marking the stretch", work), frames)

    def revert(self) -> None:
        if frames := self._frames():
            self.workspace.do(
                self._build(
                    frames, "Clearing the stretch", partial(review.revert, self.context(), frames)
                )
            )
            self.set_stretch(None)

    def jump(self, state: State, step: int) -> None:
        assert self.workspace.overview is not None
        states = {state} if state.checked else {State.UNREVIEWED, State.PROPAGATED}
        found = self.workspace.overview.find(states, self.playback.index, step)
        if found is None:
            self.hint.emit(
                f"No {state.label.lower()} frame {'after' if step > 0 else 'before'} this one"
            )
        else:
            self.playback.seek(found)

    def _approve_stretch(self, frames: range) -> None:
        context, analysed, playback = self.context(), self.playback.analysed, self.playback
        assert analysed is not None
        if context.blind and self._count(frames, State.UNREVIEWED):
            self.hint.emit("Blind mode has nothing to approve on unreviewed frames")
            return
        cutoff = self.workspace.preferences.look.cutoff

        def work(on_progress: OnProgress) -> Change:
            with Predictor(playback.model, playback.notice.emit).predicting(analysed) as predict:

                def propose(index: int) -> Proposal:
                    return Proposal(predict(index).mask(cutoff), playback.model.fingerprint)

                return review.approve(context, frames, propose, on_progress)

        playback.pause()
        with playback.analyser.resting():
            change = run_task(
                self.workspace.window, f"Approving {counted(len(frames), 'frame')}", work
            )
        self._conclude(change, frames)

    def _frames(self) -> range | None:
        """The selected stretch, or else the frame on screen."""
        self.playback.pause()
        shown = self.playback.settled
        return self.stretch or (range(shown.index, shown.index + 1) if shown else None)

    def _build(self, frames: range, title: str, work: Callable[[OnProgress], Change]) -> Change:
        return (
            work(ignore_progress)
            if len(frames) == 1
            else run_task(self.workspace.window, title, work)
        )

    def _conclude(self, change: Change, frames: range) -> None:
        if self.workspace.do(change) or not change.row_changes:
            self.set_stretch(None)
            self.playback.seek(frames.stop)

    def _count(self, frames: range, *states: State) -> int:
        assert self.workspace.overview is not None
        codes = self.workspace.overview.states[frames.start : frames.stop]
        return int(np.isin(codes, [CODES[state] for state in states]).sum())

    def _proposal(self, prediction: Prediction | None, index: int) -> Proposal | None:
        """As the user sees it: with nothing where they rejected the finding."""
        if prediction is None or self.workspace.blind or self.workspace.overview is None:
            return None
        if self.workspace.overview.mark_at(index, REJECTED):
            return Proposal(
                np.zeros(prediction.size[::-1], np.bool_), self.playback.model.fingerprint
            )
        return Proposal(
            prediction.mask(self.workspace.preferences.look.cutoff), self.playback.model.fingerprint
        )

    def _share_the_cores(self) -> None:
        self.playback.analyser.drawing = self.draft is not None

    def _reset(self) -> None:
        self.abandon()
        self.select(None)
        self.set_stretch(None)

    def _check_selection(self) -> None:
        """Let go of a lesion that is gone or long past, lest the next polyp join it."""
        space, analysed = self.workspace, self.playback.analysed
        if (
            self.selected is None
            or analysed is None
            or space.project is None
            or space.overview is None
        ):
            return
        times = analysed.recording.times
        near = times[[self._selected_at, *space.overview.lesion_frames[self.selected]]]
        first, last = space.overview.span(self.selected) or (0, -1)
        long_past = np.abs(near - times[self.playback.index]).min() > SAME_LESION_SECONDS
        long_past = long_past and not first <= self.playback.index <= last
        if long_past or space.project.lesion(self.selected) is None:
            self.select(None)

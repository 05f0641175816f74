"""Turns the user's edits and verdicts on the frame in view into changes to the project."""

from collections.abc import Callable
from functools import partial

import numpy as np
from psygnal import Signal

from polypengine.arrays import Mask
from polypengine.inference.prediction import Prediction
from polypstudio.editing import review
from polypstudio.editing.draft import Draft, Proposal
from polypstudio.jobs.player import Shown
from polypstudio.project.policy import Refusal
from polypstudio.project.rows import Change, State
from polypstudio.workspace import stretches
from polypstudio.workspace.outlining.commands import SheetCommands
from polypstudio.workspace.procedure.navigation import Navigation
from polypstudio.workspace.selection import Selection
from polypstudio.workspace.state import WorkspaceState

_REFUSALS = {
    Refusal.HIDDEN: "This frame has a label that blind mode hides. Leave blind mode to change it",
    Refusal.NOT_SEEN: "The mask was hidden. Look at it, then press the key again",
    Refusal.NO_MODEL: "Blind mode has nothing to approve: draw the polyp, or press N for no polyp",
    Refusal.NOT_ANALYSED: "Not approved: the model has not finished this frame",
    Refusal.LESION_MISSED: "A lesion is marked here: outline it, or press N if it is out of sight",
}


class FrameReview:
    """The edit in progress on the frame in view, and the commands that label frames."""

    draft_changed = Signal()

    def __init__(
        self,
        state: WorkspaceState,
        selection: Selection,
        sheets: SheetCommands,
        navigation: Navigation,
    ) -> None:
        self._sheets, self._navigation = sheets, navigation
        self._state, self._selection, self._playback = state, selection, state.playback
        self.draft: Draft | None = None
        self._just_approved: int | None = None
        state.recording_changed.connect(self.abandon)
        for signal in (state.recording_changed, state.edited, state.travelled):
            signal.connect(self._forget_approval)

    @property
    def approved_frame_just_left(self) -> int | None:
        """Approving moves on by a frame. This is the approved one, until anything else is done."""
        left = self._just_approved
        return left if left is not None and self._playback.index == left + 1 else None

    # Drawing

    def begin(self) -> Draft | None:
        """Start an edit from what is on screen."""
        self._playback.pause()
        shown = self._playback.shown
        if shown is None or shown.error or self._playback.covered:
            return None
        if shown.index != self._playback.index:
            self._playback.seek(shown.index)  # the user is pointing at this frame, not the next
        if self._state.require_recording().policy.hidden[shown.index]:
            self._refuse(Refusal.HIDDEN)
            return None
        self._state.settings.update_overlay(visible=True)
        proposal = self._proposal(shown.prediction, shown.index)
        self._set_draft(Draft(self._selection.context(), shown.index, proposal))
        return self.draft

    def commit(self, tool: str) -> None:
        """Save the edit, as a command of its own."""
        if (draft := self.draft) is not None:
            self._state.act(partial(self._save, draft, tool), mid_edit=True)
        self.abandon()

    def abandon(self) -> None:
        if self.draft is not None:
            self._set_draft(None)

    async def reshape(self, tool: str, operation: Callable[[Mask], Mask]) -> None:
        if draft := self._begin_by_key():
            draft.reshape(operation)
            await self._save(draft, tool)

    async def copy_previous(self) -> None:
        if (draft := self._begin_by_key()) and (shown := self._playback.shown):
            if not draft.copy_previous(self._proposal(shown.previous_prediction, shown.index - 1)):
                self._state.hint.emit("The frame before has no mask to copy")
            await self._save(draft, "copy the previous mask")

    # Verdicts

    async def approve(self) -> None:
        self._playback.pause()
        frames = self._selection.frames()
        if len(frames) > 1:
            await self._sheets.open_stretch(frames)
            return
        shown = self._frame_in_view()
        if shown and await self._conclude(self._approval(shown), frames):
            self._just_approved = shown.index

    async def mark(self, state: State) -> None:
        """Mark the frame or the stretch "no polyp" or "unusable"."""
        self._playback.pause()
        context, frames, change = self._selection.context(), self._selection.frames(), None
        if len(frames) > 1:
            by_samples = partial(self._sheets.open_samples, frames)
            change = await stretches.marking(self._state, context, frames, state, by_samples)
        elif self._frame_in_view():
            change = review.mark(context, frames, state)
        await self._conclude(change, frames)

    async def revert(self) -> None:
        self._playback.pause()
        context, frames, change = self._selection.context(), self._selection.frames(), None
        if len(frames) > 1:
            change = await stretches.reverting(self._state, context, frames)
        elif self._frame_in_view():
            change = review.revert(context, frames)
        if change is not None:
            await self._state.do(change)
            self._selection.set_stretch(None)

    def jump(self, state: State, step: int) -> None:
        """Go to the next or the previous frame in this state. Propagated counts as unreviewed."""
        index = self._state.position
        matches = np.concatenate(
            [
                file.start
                + np.flatnonzero(
                    file.policy.in_states(state) if state.checked else ~file.policy.checked
                )
                for file in self._state.require_procedure().readable
            ]
        )
        ahead = matches[matches > index] if step > 0 else matches[matches < index][::-1]
        if len(ahead):
            self._navigation.seek(int(ahead[0]))
        else:
            side = "after" if step > 0 else "before"
            self._state.hint.emit(f"No {state.label.lower()} frame {side} this one")

    def _frame_in_view(self) -> Shown | None:
        """The one frame that a verdict is for, if it is on screen and may be labelled."""
        shown, (index,) = self._playback.settled, self._selection.frames()
        if shown is None or shown.index != index:
            self._playback.seek(index)
            return None
        if self._state.require_recording().policy.hidden[index]:
            self._refuse(Refusal.HIDDEN)
            return None
        return shown

    def _approval(self, shown: Shown) -> Change | None:
        context = self._selection.context()
        policy, prediction = context.policy(), shown.prediction
        finished = prediction if prediction and not prediction.coarse else None
        proposal = self._proposal(finished, shown.index)
        has_mask = bool(proposal.mask.any()) if proposal else None
        if refusal := policy.refuses_approval(
            shown.index,
            overlay_visible=self._state.settings.overlay.visible,
            has_mask=False if policy.rejected[shown.index] else has_mask,
        ):
            self._refuse(refusal)
            return None
        if policy.unreviewed[shown.index] and not has_mask:
            return review.confirm_empty(context, shown.index, self._state.model.fingerprint)
        return review.approve(context, shown.index, proposal)

    def _begin_by_key(self) -> Draft | None:
        """A key edits and saves at once, so the mask must have been on screen before it."""
        if self._playback.settled and not self._state.settings.overlay.visible:
            self._refuse(Refusal.NOT_SEEN)
            return None
        return self.begin() if self._playback.settled else None

    def _refuse(self, refusal: Refusal) -> None:
        if refusal == Refusal.NOT_SEEN:
            self._state.settings.update_overlay(visible=True)
        self._state.hint.emit(_REFUSALS[refusal])

    async def _save(self, draft: Draft, tool: str) -> None:
        self.abandon()
        await self._state.do(draft.change(tool))

    async def _conclude(self, change: Change | None, frames: range) -> bool:
        if change is None or (change.row_changes and not await self._state.do(change)):
            return False
        self._selection.set_stretch(None)
        if self._sheets.sheet is None:
            self._navigation.step(frames.stop - self._playback.index)
        else:  # a move to the next file would close it
            self._playback.seek(frames.stop)
        return True

    def _proposal(self, prediction: Prediction | None, index: int) -> Proposal | None:
        """The model's mask, if that frame shows it."""
        if prediction is None or not self._state.require_recording().policy.shows_prediction[index]:
            return None
        mask = prediction.mask(self._state.settings.overlay.cutoff)
        return Proposal(mask, self._state.model.fingerprint)

    def _set_draft(self, draft: Draft | None) -> None:
        self.draft, self._state.service.drawing = draft, draft is not None
        self.draft_changed.emit()

    def _forget_approval(self) -> None:
        self._just_approved = None

"""The Lesions menu: asks what it must, then hands over to `editing.lesions`."""

from PySide6.QtWidgets import QInputDialog

from polypengine.errors import UserError
from polypstudio.editing import lesions
from polypstudio.formatting import counted
from polypstudio.project.rows import Lesion
from polypstudio.ui.dialogs import ask
from polypstudio.ui.review import Review


class LesionCommands:
    def __init__(self, review: Review) -> None:
        self._review, self._space = review, review.workspace

    def add(self) -> None:
        context = self._review.context()
        lesion, change = lesions.add(context.project, context.row.uuid)
        if self._space.do(change):
            self._review.select(lesion.uuid)
            self._review.hint.emit(f"What you draw now belongs to {lesion.name}")

    def select_next(self) -> None:
        """Go round the recording's lesions, and through none."""
        context = self._review.context()
        keys = [None, *(lesion.uuid for lesion in context.project.lesions(context.row.uuid))]
        self._review.select(keys[(keys.index(self._review.selected) + 1) % len(keys)])

    def split(self) -> None:
        context = self._review.context()
        if self._space.do(
            lesions.split(context.project, self._in_hand(), self._review.playback.index)
        ):
            self._review.select(context.project.lesions(context.row.uuid)[-1].uuid)

    def merge(self) -> None:
        lesion = self._in_hand()
        target = self._other(lesion, f"{lesion.name} is the same lesion as:")
        if target and self._space.do(lesions.merge(self._review.context().project, lesion, target)):
            self._review.select(target.uuid)

    def reassign(self) -> None:
        lesion, here = self._in_hand(), self._review.playback.index
        frames = self._review.stretch or range(here, here + 1)
        where = "this frame" if len(frames) == 1 else f"these {len(frames):,} frames"
        target = self._other(lesion, f"In {where}, give {lesion.name}'s mask to:")
        if target and self._space.do(
            lesions.reassign(self._review.context().project, lesion, target, frames)
        ):
            self._review.set_stretch(None)
            self._review.select(target.uuid)

    def delete(self) -> None:
        lesion, overview = self._in_hand(), self._space.overview
        count = len(overview.lesion_frames[lesion.uuid]) if overview else 0
        question = (
            f"Delete {lesion.name}, its record and its masks in {counted(count, 'frame')}? "
            "Frames left with no mask become unreviewed."
        )
        if ask(self._space.window, question, "Delete"):
            self._space.do(lesions.delete(self._review.context().project, lesion))

    def _in_hand(self) -> Lesion:
        lesion = self._review.context().project.lesion(self._review.lesion_in_hand())
        if lesion is None:
            raise UserError("Select a lesion in the list first.")
        return lesion

    def _other(self, lesion: Lesion, prompt: str) -> Lesion | None:
        others = {
            one.name: one
            for one in self._review.context().project.lesions(lesion.recording)
            if one != lesion
        }
        if not others:
            raise UserError(
                "This recording has no other lesion. Add one with Lesions > New lesion."
            )
        name, chosen = QInputDialog.getItem(
            self._space.window, "PolypStudio", prompt, list(others), editable=False
        )
        return others[name] if chosen else None

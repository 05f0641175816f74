"""The commands on lesions. Each asks what it must, and then hands over to `editing.lesions`."""

from psygnal import Signal

from polypengine.errors import UserError
from polypstudio.editing import lesions
from polypstudio.formatting import clock, counted
from polypstudio.project.rows import Lesion
from polypstudio.workspace.interfaces import Question
from polypstudio.workspace.procedure.navigation import Navigation
from polypstudio.workspace.procedure.spans import lesions_meeting, tell_apart
from polypstudio.workspace.selection import Selection
from polypstudio.workspace.state import WorkspaceState


class LesionCommands:
    """Adds, edits, splits, merges and deletes the lesions of the procedure in view."""

    told_apart = Signal()
    """The user has said that two lesions which meet at a cut are not one."""

    def __init__(self, state: WorkspaceState, selection: Selection, navigation: Navigation) -> None:
        self._state, self._selection, self._navigation = state, selection, navigation

    async def add(self) -> None:
        current = self._state.require_recording()
        lesion, change = lesions.add(current.project, current.row.uuid)
        if await self._state.do(change):
            self._selection.select(lesion.uuid)
            self._state.hint.emit(f"What you draw now belongs to {lesion.name}")

    async def edit(self, lesion: str, field: str, text: str) -> None:
        """Set one field of a lesion's record from what was typed."""
        project = self._state.require_project().project
        if stored := project.lesion(lesion):
            await self._state.do(lesions.edit(project, stored, field, text))

    async def visit(self, lesion: Lesion) -> None:
        """Go to where a lesion is first seen, in whichever procedure and file, and select it."""
        state = self._state
        if state.procedure is None or state.procedure.file(lesion.recording) is None:
            await state.go_to(lesion.recording, None)
        state.show_worklist(False)
        if span := state.require_procedure().span(lesion.uuid):
            self._navigation.seek(span[0])
        self._selection.select(lesion.uuid)

    def describe(self, lesion: Lesion) -> str:
        """When it is seen on the procedure's clock, and how many masks it has."""
        procedure = self._state.require_procedure()
        if (span := procedure.span(lesion.uuid)) is None:
            return "no mask yet"
        seen = "–".join(clock(procedure.times[end]) for end in span)
        masks = len(procedure.positions_of(lesion.uuid))
        return f"{seen}, {counted(masks, 'mask')}" if masks else seen

    def select_next(self) -> None:
        """Go round the procedure's lesions, with a stop at no selection."""
        keys = [None, *self._state.require_recording().overview.lesions]
        self._selection.select(keys[(keys.index(self._selection.lesion) + 1) % len(keys)])

    async def split(self) -> None:
        current, index = self._state.require_recording(), self._state.playback.index
        if await self._state.do(
            lesions.split(current.project, self._current(), index, current.row.uuid)
        ):
            self._selection.select([*current.overview.lesions][-1])

    async def merge(self) -> None:
        lesion, project = self._current(), self._state.require_project().project
        target = await self._other(lesion, f"{lesion.name} is the same lesion as:")
        if target and await self._state.do(lesions.merge(project, lesion, target)):
            self._selection.select(target.uuid)

    def meeting_at_cut(self) -> tuple[Lesion, Lesion] | None:
        """Two lesions that may be one polyp which a cut between files has parted."""
        pairs = lesions_meeting(self._state.procedure) if self._state.procedure else []
        return next(iter(pairs), None)

    async def merge_at_cut(self) -> None:
        """Ask whether the two lesions that meet at a cut are one."""
        if (pair := self.meeting_at_cut()) is None:
            return
        (earlier, later), project = pair, self._state.require_project().project
        self._require_whole(earlier)
        self._require_whole(later)
        text = f"{earlier.name} is in view as one file ends, and {later.name} as the next begins."
        answers = {True: f"Yes, merge them into {earlier.name}", False: "No, two lesions"}
        is_same = await self._state.ask(Question(f"{text} Are they the same polyp?", answers))
        if is_same:
            await self._state.do(lesions.merge(project, later, earlier))
        elif is_same is not None:
            tell_apart(project, earlier.uuid, later.uuid)
            self.told_apart.emit()

    async def reassign(self) -> None:
        lesion, frames = self._current(), self._selection.frames()
        current = self._state.require_recording()
        where = "this frame" if len(frames) == 1 else f"these {counted(len(frames), 'frame')}"
        target = await self._other(lesion, f"In {where}, give {lesion.name}'s mask to:")
        if target and await self._state.do(
            lesions.reassign(current.project, lesion, target, frames, current.row.uuid)
        ):
            self._selection.set_stretch(None)
            self._selection.select(target.uuid)

    async def delete(self) -> None:
        lesion, current = self._current(), self._state.require_recording()
        frames = counted(len(self._state.require_procedure().positions_of(lesion.uuid)), "frame")
        text = f"Delete {lesion.name}, its record and its masks in {frames}? "
        text += "Frames left with no mask become unreviewed."
        if await self._state.ask(Question(text, {True: "Delete"})):
            await self._state.do(lesions.delete(current.project, lesion))

    def _current(self) -> Lesion:
        if (lesion := self._selection.current_lesion()) is None:
            raise UserError("Select a lesion in the list first.")
        self._require_whole(lesion)
        return lesion

    def _require_whole(self, lesion: Lesion) -> None:
        if self._state.require_procedure().is_partly_hidden(lesion.uuid):
            raise UserError(f"Blind mode hides part of {lesion.name}. Leave it to do this.")

    async def _other(self, lesion: Lesion, prompt: str) -> Lesion | None:
        known = self._state.require_recording().overview.lesions.values()
        if not (others := {one: one.name for one in known if one != lesion}):
            raise UserError(
                "This procedure has no other lesion. Add one with Lesions > New lesion."
            )
        return await self._state.ask(Question(prompt, others, as_list=True))

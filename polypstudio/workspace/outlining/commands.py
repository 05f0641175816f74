"""Opening and leaving the sheet, and going from one lesion to the next."""

from collections.abc import Coroutine, Sequence

import numpy as np
from psygnal import Signal

from polypengine.inference.summary import EXACT
from polypengine.progress import OnProgress, Progress
from polypstudio.jobs.predictor import Predictor
from polypstudio.workspace.commands import Command
from polypstudio.workspace.outlining.background import Outlining
from polypstudio.workspace.outlining.contents import (
    ChosenContents,
    Contents,
    LesionContents,
    SampleContents,
    StretchContents,
)
from polypstudio.workspace.outlining.sheet import Sheet
from polypstudio.workspace.selection import Selection
from polypstudio.workspace.state import WorkspaceState


class SheetCommands:
    """Holds the one sheet that may be open."""

    changed = Signal()
    """A sheet has opened, changed or closed."""
    finished = Signal(Contents)
    """A sheet with these contents has closed, because no page was left."""

    def __init__(
        self, state: WorkspaceState, selection: Selection, outlining: Outlining, go_on: Command
    ) -> None:
        """``go_on`` runs when a lesion's last page has been approved."""
        self._state, self._selection, self._outlining = state, selection, outlining
        self._go_on = go_on
        self.sheet: Sheet | None = None
        self._suggested: set[int] = set()
        self._reader = state.reader
        state.recording_changed.connect(self.close)
        state.project_changed.connect(self._follow_reader)

    @property
    def showing(self) -> Sheet | None:
        """The sheet, while it stands in the picture's place."""
        return self.sheet if self._state.playback.covered else None

    def open_lesion(self, lesion: str) -> bool:
        """False if none of its frames is left to check."""
        self.close()
        self._outlining.outline(lesion)
        return self._open(self._lesion_contents(lesion))

    def open_current(self) -> None:
        """The sheet that the user left, or else the one of the lesion in view."""
        sheet, index = self.sheet, self._state.playback.index
        lesion = self._selection.current_lesion()
        if sheet and (lesion is None or sheet.contents.covered()[index]):
            if sheet.contents.lesion:
                self._outlining.outline(sheet.contents.lesion)
            sheet.show()
        elif lesion is None:
            self._state.hint.emit("Go to a lesion, or select one, to see its sheet")
        elif not self._open_in_any_file(lesion.uuid):
            self._state.hint.emit(f"{lesion.name} has no frame left to check")

    async def open_stretch(self, frames: range) -> None:
        state, current = self._state, self._state.require_recording()
        if current.summary is None:
            state.hint.emit("Blind mode has nothing to approve")
            return
        title = f"Finding the masks of frames {frames[0]:,}–{frames[-1]:,}"
        await self._analyse(frames, title)
        self._open_selection(StretchContents(current, state.settings.overlay.cutoff, frames))

    async def open_chosen(self, frames: Sequence[int], title: str) -> bool:
        """False if none of them is left to check."""
        self.close()
        await self._analyse(frames, "Finding the masks")
        current, cutoff = self._state.require_recording(), self._state.settings.overlay.cutoff
        return self._open(ChosenContents(current, cutoff, frames, title))

    def open_samples(self, frames: range) -> None:
        current, cutoff = self._state.require_recording(), self._state.settings.overlay.cutoff
        self._open_selection(SampleContents(current, cutoff, frames))

    def close(self) -> None:
        if self.sheet is not None:
            self.sheet.close()

    def go_back(self) -> bool:
        """To the sheet that the user left for a correction. False if they left none."""
        if self.sheet is None or self.sheet.correcting is None:
            return False
        self.sheet.show()
        return True

    async def concluding(self, verdict: Command) -> None:
        """Run a command that may conclude the correction of one of the sheet's frames."""
        index, sheet = self._state.playback.index, self.sheet
        if isinstance(result := verdict(), Coroutine):
            await result
        if sheet is not None and index == sheet.correcting:
            # In its turn, which is after any edit that the command has queued.
            self._state.act(sheet.return_if_checked, mid_edit=True)

    def next_in_lesion(self) -> bool:
        """Go to the most doubtful frame of the lesion in view. False once that lesion is done."""
        lesion, playback = self._selection.current_lesion(), self._state.playback
        if lesion is None or self._state.require_recording().row.stills:
            return False
        is_open = self.sheet is not None and self.sheet.contents.lesion == lesion.uuid
        contents = (
            self.sheet.contents if self.sheet and is_open else self._lesion_contents(lesion.uuid)
        )
        if not contents.covered()[playback.index]:
            return False
        if not (pages := contents.pages(self._suggested)):
            self._suggested.clear()
            return False
        checked = np.flatnonzero(
            contents.covered() & self._state.require_recording().policy.checked
        )

        def need(frame: int) -> tuple[float, int, int]:
            """Among equally doubtful frames, the one farthest from a checked one teaches most."""
            outline = contents.outline(frame)
            distance = int(abs(checked - frame).min()) if len(checked) else 0
            return outline.doubt if outline.reason else 0, distance, -frame

        self._suggested.add(index := max((frame for page in pages for frame in page), key=need))
        playback.seek(index)
        reason = contents.outline(index).reason
        self._state.hint.emit(f"{lesion.name}: {reason.lower() if reason else 'not checked yet'}")
        return True

    def _open_in_any_file(self, lesion: str) -> bool:
        """The sheet of the file in view, or else that of the next with frames left to check."""
        if self.open_lesion(lesion):
            return True
        state = self._state
        for file in state.require_procedure().starting_with(state.require_recording())[1:]:
            if (left := file.showing(lesion) & ~file.policy.checked & ~file.policy.hidden).any():
                state.show(file, int(left.argmax()))
                if self.open_lesion(lesion):
                    return True
        return False

    async def _analyse(self, frames: Sequence[int], title: str) -> None:
        """Only a final prediction may be approved."""
        state, current = self._state, self._state.require_recording()
        if current.summary is None:
            return
        policy = current.policy
        unfinished = policy.shows_prediction & policy.on_sheet_of_stretch
        unfinished &= current.summary.quality != EXACT
        missing = [index for index in frames if unfinished[index]]

        def analyse(on_progress: OnProgress) -> None:
            with Predictor(state.service).predicting(current.analysed) as predict:
                for done, index in enumerate(missing):
                    on_progress(Progress("Analysing", done, len(missing)))
                    predict(index)

        if missing:
            await state.run(title, analyse)

    def _lesion_contents(self, lesion: str) -> LesionContents:
        current, cutoff = self._state.require_recording(), self._state.settings.overlay.cutoff
        return LesionContents(current, cutoff, lesion, self._outlining.outlines[lesion])

    def _open_selection(self, contents: Contents) -> None:
        self.close()
        if self._open(contents):
            self._selection.set_stretch(None)
        else:
            self._state.hint.emit("No frame of this stretch is left to check")

    def _open(self, contents: Contents) -> bool:
        sheet = self.sheet = Sheet(self._state, self._selection, self._outlining, contents)
        sheet.changed.connect(self.changed.emit)
        sheet.ended.connect(self._end)
        if started := sheet.start():
            self._selection.select(contents.lesion)
        else:
            sheet.close()
        return started

    def _end(self, finished: bool) -> None:
        sheet, self.sheet = self.sheet, None
        self.changed.emit()
        if finished and sheet is not None:
            outcome = sheet.outcome()
            if sheet.contents.lesion:
                self._selection.select(None)
                self._state.act(self._go_on)
            self._state.act(lambda: self._state.hint.emit(outcome))
            self.finished.emit(sheet.contents)

    def _follow_reader(self) -> None:
        before, self._reader = self._reader, self._state.reader
        if before != self._reader:
            self.close()

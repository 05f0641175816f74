"""The sheet, on which the user checks many frames a page at a time."""

import time
from collections.abc import Callable, Iterable

import numpy as np
from psygnal import Signal, SignalInstance

from polypengine.review.sheet import PAGE_FRAMES
from polypstudio.editing.history import UndoStep
from polypstudio.editing.sheet import label_page
from polypstudio.formatting import counted
from polypstudio.jobs.sheet_cells import CellStyle
from polypstudio.project.rows import Change, FrameRow, Mark, MaskRow, State
from polypstudio.workspace.outlining.background import Outlining
from polypstudio.workspace.outlining.cells import PageCells
from polypstudio.workspace.outlining.contents import Contents
from polypstudio.workspace.outlining.page import Page, Tile
from polypstudio.workspace.selection import Selection
from polypstudio.workspace.state import WorkspaceState

_RESORT_SECONDS = 2.0
"""A page that has been complete for longer is not sorted again when the last doubts come in."""


class Sheet:
    """One open sheet. It stays open behind the picture while the user corrects a frame."""

    changed = Signal()
    ended = Signal(bool)
    """It has closed; True if that was because no page was left."""

    def __init__(
        self, state: WorkspaceState, selection: Selection, outlining: Outlining, contents: Contents
    ) -> None:
        self._state, self._selection, self._outlining = state, selection, outlining
        self._playback, self.contents = state.playback, contents
        self._cells = PageCells(state, contents, self._take_cell)
        self.page, self.pages_left = Page(contents, []), 0
        self.place = 0
        """Which of the page's cells the keys act on."""
        self.whole, self._side = contents.starts_whole, 192
        self.correcting: int | None = None
        """The frame that the user left the sheet for."""
        self._skipped: list[Page] = []
        self._approved: list[tuple[UndoStep, Page]] = []
        self._left_alone: set[int] = set()
        self._complete_at: float | None = None
        self._is_sorted = self._is_closed = False
        self._connections: list[tuple[SignalInstance, Callable[..., None]]] = [
            (state.changed, self._follow_change),
            (state.travelled, self._follow_undo),
            (state.settings.overlay_changed, self._refresh),
            (state.playback.covered_changed, self._cells.forget_shown),
            (outlining.arrived, self._follow_outlines),
            (outlining.finished, self._sort_again),
            (outlining.changed, self._refresh),
        ]
        for signal, slot in self._connections:
            signal.connect(slot)

    # What a widget draws

    def tiles(self) -> list[Tile]:
        cells = self._cells.cells
        return [self.page.tile(i, cells.get(i), waiting=self._awaits(i)) for i in self.page.frames]

    def summary(self) -> str:
        policy, covered = self._state.require_recording().policy, self.contents.covered()
        checked, total = int((covered & policy.checked).sum()), int(covered.sum())
        parts = [f"{checked:,} of {counted(total, 'frame')} checked"]
        if empty := self.contents.count_without_mask():
            parts.append(f"{empty:,} with no mask")
        parts.append(f"{counted(self.pages_left, 'page')} to go")
        return " · ".join(parts)

    def forecast(self) -> str:
        return self.page.forecast(self._cells.cells)

    @property
    def is_complete(self) -> bool:
        """Whether every cell shows what approving would store."""
        return all(self._cells.is_current(i) and not self._awaits(i) for i in self.page.frames)

    def note_shown(self, tiles: Iterable[Tile]) -> None:
        """Called by whatever has put these tiles on the screen."""
        for tile in tiles:
            self._cells.note_shown(tile.frame, tile.picture)

    def set_cell_side(self, pixels: int) -> None:
        if pixels != self._side:
            self._side = pixels
            self._refresh()

    # Moving about

    def start(self) -> bool:
        """Show the first page. False if there is nothing to check."""
        if not self._turn():
            return False
        self.show()
        return True

    def show(self) -> None:
        self.correcting = None
        self._playback.cover(self.page.frames[self.place])
        self.changed.emit()

    def close(self, *, finished: bool = False) -> None:
        if self._is_closed:
            return
        self._is_closed = True
        for signal, slot in self._connections:
            signal.disconnect(slot)
        self._cells.close()
        if self._playback.covered:
            self._playback.seek(self._playback.index)
        self.ended.emit(finished)

    def highlight(self, place: int) -> None:
        if 0 <= place < len(self.page.frames):
            self.place = place
            self.show()

    def toggle_whole(self) -> None:
        self.whole = not self.whole
        self._refresh()

    def set_rate(self, rate: float | None) -> None:
        before, self.contents.rate = self.contents.rate, rate
        self._skipped.clear()
        if not self._turn():
            self.contents.rate = before
            self._state.hint.emit("At that rate, no frame is left to check")
        self.show()

    def next_page(self) -> None:
        self._skipped.append(self.page)
        if not self._turn():
            self._skipped.pop()
            self._state.hint.emit("This is the last page")
        self.show()

    def previous_page(self) -> None:
        if self._skipped:
            self._set_page(self._skipped.pop(), self.pages_left + 1)
            self.show()

    # Verdicts

    def strike(self, verdict: State = State.NO_POLYP) -> None:
        """Strike out the highlighted frame, or take that back. It is then shown whole."""
        self.page.toggle(self.page.frames[self.place], verdict)
        self._refresh()

    def strike_empty(self) -> None:
        """Strike out every frame of the page that has no mask and no detection."""
        for index in self.page.frames:
            cell = self._cells.cells.get(index)
            if cell is None or self._awaits(index) or index in self.page.verdicts:
                continue
            if not cell.masks.has_mask(self.contents.lesion) and not cell.other_detection:
                self.page.toggle(index, State.NO_POLYP)
        self._refresh()

    def correct(self) -> None:
        """Show the highlighted frame in full, until it is checked or the user comes back."""
        self.page.touched, self.correcting = True, self.page.frames[self.place]
        self.page.verdicts.pop(self.correcting, None)
        self._playback.seek(self.correcting)
        self._selection.select(self.contents.lesion)
        self._refresh()

    def return_if_checked(self) -> None:
        current, index = self._state.current, self.correcting
        if current and index is not None and current.policy.checked[index] and not self._is_closed:
            self.show()

    async def approve(self) -> None:
        state, page, cells = self._state, self.page, self._cells
        if not state.settings.overlay.visible:
            state.settings.update_overlay(visible=True)
            state.hint.emit("The outlines were hidden. Look at them, then press Enter again")
            return
        if not self.is_complete or not all(map(cells.was_seen, page.frames)):
            state.hint.emit("This page has only just changed. Look at it, then press Enter")
            return
        context, labels = self._selection.context(), page.to_label(cells.cells)
        lesion, model = self.contents.lesion, state.model.fingerprint
        change = self.contents.completed(
            context, label_page(context, labels, page.verdicts, lesion, model)
        )
        if change.row_changes:
            if not await state.do(change):
                return
            if step := state.require_project().history.last_step:
                self._approved.append((step, page))
        self._left_alone.update(page.frames - labels.keys())
        if not self._turn() and self._skipped:
            self._skipped.clear()
            self._turn()
        if self.page is page:
            self.close(finished=True)
        else:
            self.show()

    def outcome(self) -> str:
        """A sentence on where the work stands."""
        policy, covered = self._state.require_recording().policy, self.contents.covered()
        checked = counted(int((covered & policy.checked).sum()), "frame")
        left = int((covered & ~policy.checked).sum())
        return f"{self.contents.title}: {checked} checked" + f", {left:,} unchecked" * bool(left)

    # Keeping the page up to date

    def _awaits(self, index: int) -> bool:
        lesion, checked = self.contents.lesion, self._state.require_recording().policy.checked
        return bool(lesion and not checked[index] and self._outlining.awaits(lesion, index))

    def _turn(self) -> bool:
        """Go to the first page of what is left. False, with the page kept, if nothing is."""
        lesion, overview = self.contents.lesion, self._state.require_recording().overview
        if lesion:  # a frame that has got a mask since it was passed over is worth another look
            self._left_alone -= overview.frames_of(lesion)
        passed = self._left_alone.union(*(page.frames for page in self._skipped))
        if pages := self.contents.pages(passed):
            self._set_page(Page(self.contents, self._first_of(pages)), len(pages))
        return bool(pages)

    def _first_of(self, pages: list[list[int]]) -> list[int]:
        """Until the doubts are known, a page spread through the passage teaches the most."""
        lesion = self.contents.lesion
        unknown = (
            lesion and self._outlining.lesion == lesion and not self._outlining.outlines[lesion]
        )
        self._is_sorted = not unknown
        if self._is_sorted or len(pages) == 1:
            return pages[0]
        frames = sorted(index for page in pages for index in page)
        return [frames[round(place)] for place in np.linspace(0, len(frames) - 1, PAGE_FRAMES)]

    def _set_page(self, page: Page, pages_left: int) -> None:
        self.page, self.pages_left, self.place, self._complete_at = page, pages_left, 0, None
        if self.contents.lesion:
            self._outlining.put_first(self.contents.lesion, page.frames)
        self._refresh()

    def _sort_again(self, lesion: str) -> None:
        in_use = self._complete_at and time.monotonic() - self._complete_at > _RESORT_SECONDS
        if lesion != self.contents.lesion or self._is_sorted or in_use or self.page.touched:
            return
        if self._turn() and self._playback.covered:
            self.show()

    def _refresh(self, *, outdated: Iterable[int] = ()) -> None:
        if self._is_closed or self._state.current is None:
            return
        overlay = self._state.settings.overlay
        red, green, blue = bytes.fromhex(overlay.mask_colour[1:])
        style = CellStyle(
            self._side, self.whole, overlay.visible, overlay.cutoff, (red, green, blue)
        )
        whole = style._replace(whole=True)
        styles = {i: whole if i in self.page.verdicts else style for i in self.page.frames}
        self._cells.want(styles, outdated)
        self.changed.emit()

    def _take_cell(self) -> None:
        if self._complete_at is None and self.is_complete:
            self._complete_at = time.monotonic()
        self.changed.emit()

    def _follow_outlines(self, _: str, frames: list[int]) -> None:
        self._refresh(outdated=frames)

    def _follow_change(self, change: Change) -> None:
        current, lesion = self._state.current, self.contents.lesion
        if current is None or (lesion and lesion not in current.overview.lesions):
            self.close()
            return
        if change.is_large:
            self._refresh(outdated=self.page.frames)
            return
        rows = (before or after for before, after in change.row_changes)
        self._refresh(outdated=[row.frame for row in rows if isinstance(row, FrameRow | MaskRow)])
        ends_moved = lesion and Mark in change.kinds
        if ends_moved and not self.contents.covered()[self.page.frames].all() and not self._turn():
            self.close()

    def _follow_undo(self) -> None:
        history, page = self._state.require_project().history, None
        while self._approved and not history.holds(self._approved[-1][0]):
            page = self._approved.pop()[1]
        if page is not None:
            self._left_alone -= {*page.frames}
            self._set_page(page, self.pages_left + 1)
            if self._playback.covered:
                self.show()

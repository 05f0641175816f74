"""The pictures of the page in view, and the record of which ones the user has had time to see."""

import time
from collections.abc import Callable, Iterable, Mapping
from functools import partial

from polypengine.arrays import Picture
from polypstudio.editing.sheet import ShownMasks
from polypstudio.jobs.sheet_cells import CellPainter, CellStyle, SheetCell
from polypstudio.jobs.worker import Job, Worker
from polypstudio.log import explain
from polypstudio.project.policy import FramePolicy
from polypstudio.workspace.outlining.contents import Contents
from polypstudio.workspace.state import WorkspaceState

LOOK_SECONDS = 0.6
"""A mask must have been on screen this long, so that a repeated key approves nothing unseen."""


class PageCells:
    """Has a worker draw each cell again whenever its frame or its style changes."""

    def __init__(
        self, state: WorkspaceState, contents: Contents, on_change: Callable[[], object]
    ) -> None:
        current = state.require_recording()
        self._state, self._contents, self._on_change = state, contents, on_change
        self._painter = CellPainter(current.project, current.row.uuid, current.analysed)
        self._worker = Worker("sheet", self._failed)
        self.cells: dict[int, SheetCell] = {}
        """An outdated cell stays until its successor has come."""
        self._styles: dict[int, CellStyle] = {}
        self._waiting: dict[int, object] = {}
        """For each outdated cell, a token that the worker's answer must bear."""
        self._seen: dict[int, tuple[ShownMasks, float]] = {}
        self._has_failed = self._is_closed = False

    def close(self) -> None:
        self._is_closed = True
        self._waiting.clear()
        self._worker.stop(self._painter.close)

    def want(self, styles: Mapping[int, CellStyle], outdated: Iterable[int] = ()) -> None:
        changed = {index for index, style in styles.items() if self._styles.get(index) != style}
        changed |= styles.keys() & {*outdated}
        self._styles = dict(styles)
        for kept in (self.cells, self._waiting, self._seen):
            for index in kept.keys() - styles.keys():
                del kept[index]
        self._waiting |= {index: object() for index in changed}
        if changed and not self._has_failed:
            # In time order, because a video is quickest to read forwards.
            wanted = [(i, styles[i], token) for i, token in sorted(self._waiting.items())]
            policy = self._state.require_recording().policy
            self._worker.submit(partial(self._paint, wanted, policy))

    def is_current(self, index: int) -> bool:
        return index in self.cells and index not in self._waiting

    def note_shown(self, index: int, picture: Picture | None) -> None:
        cell = self.cells.get(index)
        if cell is None or cell.picture is not picture or not cell.style.outlines:
            return
        if index not in self._seen or self._seen[index][0] != cell.masks:
            self._seen[index] = cell.masks, time.monotonic()

    def forget_shown(self) -> None:
        self._seen.clear()

    def was_seen(self, index: int) -> bool:
        if not self.is_current(index) or index not in self._seen:
            return False
        masks, since = self._seen[index]
        return masks == self.cells[index].masks and time.monotonic() - since >= LOOK_SECONDS

    def _paint(
        self, wanted: list[tuple[int, CellStyle, object]], policy: FramePolicy, job: Job[None]
    ) -> None:
        lesion, proposes = self._contents.lesion, self._contents.proposes
        for index, style, token in wanted:
            job.report()
            if self._waiting.get(index) is token and not self._has_failed:
                cell = self._painter.cell(index, policy, style, lesion, proposes)
                self._state.runner.post(partial(self._take, index, token, cell))

    def _take(self, index: int, token: object, cell: SheetCell) -> None:
        if self._waiting.get(index) is token:
            del self._waiting[index]
            self.cells[index] = cell
            self._on_change()

    def _failed(self, error: Exception) -> None:
        self._has_failed = True
        text = f"The sheet cannot be drawn: {explain(error)}"
        self._state.post_notice(text, lambda: not self._is_closed)

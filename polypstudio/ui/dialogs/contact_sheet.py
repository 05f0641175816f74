"""Thumbnails of what a de-identified export will show, so that leftover text is seen first."""

from collections.abc import Callable
from functools import partial

import numpy as np
from PySide6.QtCore import QSize, Qt, Signal
from PySide6.QtWidgets import QDialog, QListWidget, QListWidgetItem, QVBoxLayout

from polypengine.arrays import Picture
from polypengine.errors import UserError, describe
from polypengine.media.images import resize
from polypstudio.exchange.blanking import Blanker, search_recording
from polypstudio.exchange.items import chosen_frames
from polypstudio.exchange.options import ExportOptions
from polypstudio.jobs.worker import Job, Worker
from polypstudio.log import explain
from polypstudio.project.opening import open_project_recording
from polypstudio.project.rows import RecordingRow
from polypstudio.project.store import Project
from polypstudio.ui.theme import label, picture_icon
from polypstudio.workspace.workspace import Workspace

_THUMBNAILS = 12
_KEPT_WIDTH = 640


class ContactSheet(QListWidget):
    """A sheet that fills in the background, with at least one frame of every recording."""

    filled = Signal()

    def __init__(self, space: Workspace) -> None:
        super().__init__()
        self.setAccessibleName("Contact sheet")
        self.setViewMode(QListWidget.ViewMode.IconMode)
        self.setMovement(QListWidget.Movement.Static)
        self.setResizeMode(QListWidget.ResizeMode.Adjust)
        self.setIconSize(QSize(208, 140))
        self.setGridSize(QSize(220, 168))
        self.setTextElideMode(Qt.TextElideMode.ElideMiddle)
        self.complete = False
        self._space = space
        self._worker = Worker("contact sheet", lambda error: space.post_notice(explain(error)))
        self.itemActivated.connect(self._enlarge)

    def fill(self, project: Project, rows: list[RecordingRow], options: ExportOptions) -> None:
        self.clear()
        self.complete = False
        each = max(1, _THUMBNAILS // max(1, len(rows)))
        wanted = []
        for row in rows:
            frames = chosen_frames(project, row, options)
            spread = np.unique(frames[np.linspace(0, len(frames) - 1, each).astype(int)])
            wanted.append((row, spread.tolist()))
        self._worker.submit(partial(self._render, project, wanted))

    def stop(self) -> None:
        self._worker.stop()

    def _render(
        self, project: Project, wanted: list[tuple[RecordingRow, list[int]]], job: Job[None]
    ) -> None:
        def post(update: Callable[[], None]) -> None:
            self._space.runner.post(lambda: None if job.interrupted.is_set() else update())

        for row, frames in wanted:
            try:
                with open_project_recording(project, row, job.report).recording as recording:
                    search = search_recording(row, recording, job.report)
                    blanker = Blanker(row, recording, search, len(frames))
                    for index in frames:
                        job.report()
                        picture = recording.read(index)
                        picture = blanker.certain(picture).apply(picture)
                        scale = min(1, _KEPT_WIDTH / picture.shape[1])
                        size = (max(1, round(side * scale)) for side in picture.shape[1::-1])
                        post(
                            partial(
                                self._add, f"{row.name}, frame {index:,}", resize(picture, *size)
                            )
                        )
            except (UserError, OSError) as error:
                post(partial(self._add, describe(error), None))
        post(self._finish)

    def _add(self, text: str, picture: Picture | None) -> None:
        item = QListWidgetItem(text, self)
        if picture is not None:
            item.setIcon(picture_icon(picture))

    def _finish(self) -> None:
        self.complete = True
        self.filled.emit()

    def _enlarge(self, item: QListWidgetItem) -> None:
        viewer, picture = QDialog(self), label()
        viewer.setWindowTitle(item.text())
        viewer.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        picture.setPixmap(item.icon().pixmap(_KEPT_WIDTH, _KEPT_WIDTH))
        QVBoxLayout(viewer).addWidget(picture)
        viewer.open()

"""Thumbnails of what a de-identified export will show, so that leftover text is seen first."""

from functools import partial

import numpy as np
from PySide6.QtCore import QSize, Qt, Signal
from PySide6.QtGui import QIcon, QPixmap
from PySide6.QtWidgets import QDialog, QListWidget, QListWidgetItem, QVBoxLayout

from polypengine.arrays import Picture
from polypengine.errors import UserError, describe
from polypengine.media.images import resize
from polypengine.progress import OnProgress, Progress
from polypstudio.exchange.blanking import Blanker, search_recording
from polypstudio.exchange.items import chosen_frames
from polypstudio.exchange.options import ExportOptions
from polypstudio.jobs.task import Task
from polypstudio.project import links
from polypstudio.project.opening import open_indexed
from polypstudio.project.rows import RecordingRow
from polypstudio.project.store import Project
from polypstudio.ui.legend import as_image
from polypstudio.ui.theme import label

_THUMBNAILS = 12
_KEPT_WIDTH = 640


class ContactSheet(QListWidget):
    """It fills in the background, with at least one frame of every recording."""

    filled = Signal()
    _ready = Signal(object, str, object)

    def __init__(self) -> None:
        super().__init__()
        self.setAccessibleName("Contact sheet")
        self.setViewMode(QListWidget.ViewMode.IconMode)
        self.setMovement(QListWidget.Movement.Static)
        self.setResizeMode(QListWidget.ResizeMode.Adjust)
        self.setIconSize(QSize(208, 140))
        self.setGridSize(QSize(220, 168))
        self.setTextElideMode(Qt.TextElideMode.ElideMiddle)
        self.complete = False
        self._task: Task[None] | None = None
        self._round = object()
        self._ready.connect(self._add, Qt.ConnectionType.QueuedConnection)
        self.itemActivated.connect(self._enlarge)

    def fill(self, project: Project, rows: list[RecordingRow], options: ExportOptions) -> None:
        self.stop()
        self.clear()
        self.complete, self._round = False, object()
        each = max(1, _THUMBNAILS // max(1, len(rows)))
        wanted = []
        for row in rows:
            frames = chosen_frames(project, row, options)
            spread = np.unique(frames[np.linspace(0, len(frames) - 1, each).astype(int)])
            wanted.append((links.link(project, row), spread.tolist()))
        this_round = self._round
        self._task = Task(
            partial(self._render, this_round, wanted),
            lambda: self._ready.emit(this_round, "", None),
        )

    def stop(self) -> None:
        if self._task is not None:
            self._task.cancel()
            self._task.wait()

    def _render(
        self,
        this_round: object,
        wanted: list[tuple[links.Link, list[int]]],
        on_progress: OnProgress,
    ) -> None:
        for link, frames in wanted:
            try:
                path = links.locate(link, on_progress)
                with open_indexed(
                    path, stills=bool(link.row.stills), on_progress=on_progress
                ) as recording:
                    search = search_recording(link.row, recording, on_progress)
                    blanker = Blanker(link.row, recording, search, len(frames))
                    for index in frames:
                        on_progress(Progress("Contact sheet", 0, 0))
                        picture = recording.read(index)
                        picture = blanker.certain(picture).apply(picture)
                        scale = min(1, _KEPT_WIDTH / picture.shape[1])
                        small = resize(
                            picture, *(max(1, round(side * scale)) for side in picture.shape[1::-1])
                        )
                        self._ready.emit(this_round, f"{link.row.name}, frame {index:,}", small)
            except (UserError, OSError) as error:
                self._ready.emit(this_round, describe(error), None)

    def _add(self, this_round: object, text: str, picture: Picture | None) -> None:
        if this_round is not self._round:
            return
        if not text:
            self.complete = True
            self.filled.emit()
            return
        item = QListWidgetItem(text, self)
        if picture is not None:
            item.setIcon(QIcon(QPixmap.fromImage(as_image(picture).copy())))

    def _enlarge(self, item: QListWidgetItem) -> None:
        viewer, picture = QDialog(self), label()
        viewer.setWindowTitle(item.text())
        viewer.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        picture.setPixmap(item.icon().pixmap(_KEPT_WIDTH, _KEPT_WIDTH))
        QVBoxLayout(viewer).addWidget(picture)
        viewer.open()

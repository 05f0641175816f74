"""The project's recordings, each with how much of it has been reviewed."""

from collections.abc import Mapping
from functools import partial

from PySide6.QtCore import QModelIndex, QPersistentModelIndex, QRectF, QSignalBlocker, QSize, Qt
from PySide6.QtGui import QAction, QColor, QPainter
from PySide6.QtWidgets import (
    QHBoxLayout,
    QListWidget,
    QListWidgetItem,
    QStyle,
    QStyledItemDelegate,
    QStyleOptionViewItem,
    QVBoxLayout,
    QWidget,
)

from polypstudio.formatting import counted
from polypstudio.project.rows import Change, RecordingRow
from polypstudio.ui.theme import ACCENT, LINE, MUTED, SELECTED, TEXT
from polypstudio.ui.widgets import aside, button, label, named, tooltip
from polypstudio.workspace.workspace import Workspace


class RecordingsPanel(QWidget):
    """The list from which a recording is brought into view."""

    def __init__(self, space: Workspace, actions: Mapping[str, QAction]) -> None:
        super().__init__()
        self._space = space
        self._rows: list[RecordingRow] = []
        self.list = aside(named(QListWidget(), "Recordings"))
        self.list.setItemDelegate(_Progress(self))
        self.list.setUniformItemSizes(True)
        self.list.setMinimumHeight(32)
        self.list.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.list.setContextMenuPolicy(Qt.ContextMenuPolicy.ActionsContextMenu)
        self.list.addActions([actions[name] for name in ("details", "import", "locate", "remove")])
        # Queued, because opening may rebuild the list under the click that is being handled.
        self.list.currentRowChanged.connect(self._open, Qt.ConnectionType.QueuedConnection)
        top = QHBoxLayout()
        top.setSpacing(0)
        top.addWidget(label("Recordings", "heading"), 1)
        for name in ("add", "add_folder", "analyse_all", "details"):
            top.addWidget(button(actions[name]))
        layout = QVBoxLayout(self)
        layout.setContentsMargins(8, 4, 8, 8)
        layout.addLayout(top)
        layout.addWidget(self.list)
        space.project_changed.connect(self._rebuild)
        space.recording_changed.connect(self._mark_current)
        space.changed.connect(self._follow)

    def chosen(self) -> RecordingRow | None:
        """The highlighted recording, even if it could not be opened."""
        return self._rows[self.list.currentRow()] if self.list.currentRow() >= 0 else None

    def progress(self, place: int) -> tuple[RecordingRow, int]:
        row = self._rows[place]
        return row, self._space.opened.checked_counts[row.uuid] if self._space.opened else 0

    def _open(self) -> None:
        if row := self.chosen():
            self._space.act(partial(self._space.go_to, row.uuid, None))

    def _follow(self, change: Change) -> None:
        if RecordingRow in change.kinds:
            self._rebuild()
        self.list.viewport().update()

    def _rebuild(self) -> None:
        with QSignalBlocker(self.list):
            self.list.clear()
            self._rows = self._space.opened.project.recordings() if self._space.opened else []
            for row in self._rows:
                QListWidgetItem(row.name, self.list).setToolTip(
                    tooltip(f"{row.name}\n{row.patient}".strip())
                )
        self._mark_current()

    def _mark_current(self) -> None:
        current = self._space.opened and self._space.opened.wanted
        with QSignalBlocker(self.list):
            places = (i for i, row in enumerate(self._rows) if current and row.uuid == current.uuid)
            self.list.setCurrentRow(next(places, -1))


class _Progress(QStyledItemDelegate):
    def __init__(self, panel: RecordingsPanel) -> None:
        super().__init__(panel)
        self._panel = panel

    def sizeHint(
        self, option: QStyleOptionViewItem, index: QModelIndex | QPersistentModelIndex
    ) -> QSize:
        return QSize(60, 2 * self._panel.fontMetrics().height() + 20)

    def paint(
        self,
        painter: QPainter,
        option: QStyleOptionViewItem,
        index: QModelIndex | QPersistentModelIndex,
    ) -> None:
        row, checked = self._panel.progress(index.row())
        if option.state & QStyle.StateFlag.State_Selected:
            painter.fillRect(option.rect, QColor(SELECTED))
        area, metrics = QRectF(option.rect).adjusted(7, 5, -7, -6), painter.fontMetrics()
        progress = f"{checked:,} of {counted(row.frame_count, 'frame')} checked"
        lines = {TEXT: row.name, MUTED: f"{progress} · {row.split}" if row.split else progress}
        for number, (colour, text) in enumerate(lines.items()):
            painter.setPen(QColor(colour))
            text = metrics.elidedText(text, Qt.TextElideMode.ElideMiddle, int(area.width()))
            painter.drawText(
                area.adjusted(0, number * metrics.height(), 0, 0), Qt.AlignmentFlag.AlignTop, text
            )
        for colour, share in ((LINE, 1), (ACCENT, checked / row.frame_count)):
            painter.fillRect(
                QRectF(area.left(), area.bottom() - 3, area.width() * share, 3), QColor(colour)
            )

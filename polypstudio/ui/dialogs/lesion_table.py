"""One table that lists and edits the whole project's lesions."""

from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

from PySide6.QtCore import (
    QAbstractTableModel,
    QModelIndex,
    QSortFilterProxyModel,
    Qt,
)
from PySide6.QtGui import QAction
from PySide6.QtWidgets import (
    QDialog,
    QLineEdit,
    QTableView,
    QVBoxLayout,
    QWidget,
)

from polypstudio.project.procedures import Procedure, all_procedures
from polypstudio.project.record import LESION, LIST, Field
from polypstudio.project.rows import Lesion
from polypstudio.study.worklist import lesions_by_procedure
from polypstudio.ui.theme import swatch
from polypstudio.ui.widgets import CellEditors, Index, label, named
from polypstudio.workspace.workspace import Workspace

_Role = Qt.ItemDataRole
_FIXED = ["Procedure", "Patient", "Lesion", "First frame", "Last frame", "Frames"]
_LESION_COLUMN = 2
_WIDTHS = 130, 70, 62, 84, 84, 62, 110, 78, 80, 48, 48, 150, 80, 86


class _Line(NamedTuple):
    lesion: Lesion
    fixed: tuple[Any, ...]


def _line(
    procedure: Procedure, lesion: Lesion, spans: list[dict[str, tuple[int, int, int]]]
) -> _Line:
    """The first frame is that of the first file in which it shows, and the last of the last."""
    seen = [own[lesion.uuid] for own in spans if lesion.uuid in own]
    frames = (seen[0][0], seen[-1][1]) if seen else (None, None)
    fixed = procedure.name, procedure.patient, lesion.number, *frames, sum(s[2] for s in seen)
    return _Line(lesion, fixed)


def _keys(lines: list[_Line], fields: list[Field | None]) -> list[str]:
    return [line.lesion.uuid for line in lines] + [field.key for field in fields if field]


class _Model(QAbstractTableModel):
    def __init__(self, parent: QWidget, space: Workspace) -> None:
        super().__init__(parent)
        self._space = space
        self.lines: list[_Line] = []
        self.fields: list[Field | None] = [None] * len(_FIXED)
        """For each column, the field of the record that it holds, if any."""

    def reload(self) -> None:
        lines, fields = [], []
        if opened := self._space.opened:
            project, lesions = opened.project, lesions_by_procedure(opened.project)
            fields = sorted(project.fields(LESION), key=lambda field: field.key == "note")
            for one in all_procedures(project):
                own = lesions[one.uuid]
                spans = [project.spans(row.uuid) for row in one.recordings if own]
                lines += [_line(one, lesion, spans) for lesion in own]
        columns: list[Field | None] = [*([None] * len(_FIXED)), *fields]
        same = _keys(lines, columns) == _keys(self.lines, self.fields)
        if not same:
            self.beginResetModel()
        self.lines, self.fields = lines, columns
        if not same:
            self.endResetModel()
        elif lines:  # the cursor stays where it is
            self.dataChanged.emit(self.index(0, 0), self.index(len(lines) - 1, len(columns) - 1))

    def choices(self, column: int) -> Sequence[str]:
        return field.values if (field := self.fields[column]) and field.kind == LIST else ()

    def rowCount(self, parent: Index | None = None) -> int:
        return 0 if parent is not None and parent.isValid() else len(self.lines)

    def columnCount(self, parent: Index | None = None) -> int:
        return len(self.fields)

    def headerData(
        self, section: int, orientation: Qt.Orientation, role: int = _Role.DisplayRole
    ) -> Any:
        if role == _Role.DisplayRole and orientation == Qt.Orientation.Horizontal:
            return field.label if (field := self.fields[section]) else _FIXED[section]
        return None

    def flags(self, index: Index) -> Qt.ItemFlag:
        flags = super().flags(index)
        return flags | Qt.ItemFlag.ItemIsEditable if self.fields[index.column()] else flags

    def data(self, index: Index, role: int = _Role.DisplayRole) -> Any:
        (lesion, fixed), field = self.lines[index.row()], self.fields[index.column()]
        if role == _Role.DisplayRole:
            return lesion.value(field.key) if field else fixed[index.column()]
        if role == _Role.EditRole and field:
            return lesion.text(field.key)
        if role == _Role.DecorationRole and index.column() == _LESION_COLUMN:
            return swatch(lesion.colour)
        return None

    def setData(self, index: Index, value: Any, role: int = _Role.EditRole) -> bool:
        if field := self.fields[index.column()]:
            lesion = self.lines[index.row()].lesion.uuid
            self._space.act(partial(self._space.lesions.edit, lesion, field.key, str(value)))
        return field is not None


class LesionTable(QDialog):
    """The table of all lesions. It is not modal, and shares Undo and Redo with the window."""

    def __init__(self, window: QWidget, space: Workspace) -> None:
        super().__init__(window)
        self.setWindowTitle("All lesions")
        self.resize(1240, 460)
        self.addActions(
            [a for name in ("undo", "redo") for a in window.findChildren(QAction, name)]
        )
        self._space = space
        self._model = _Model(self, space)
        self._sorted = QSortFilterProxyModel(self)
        self._sorted.setSourceModel(self._model)
        self._sorted.setFilterKeyColumn(-1)
        self._sorted.setFilterCaseSensitivity(Qt.CaseSensitivity.CaseInsensitive)
        search = named(QLineEdit(placeholderText="Filter", clearButtonEnabled=True), "Filter")
        search.textChanged.connect(self._sorted.setFilterFixedString)
        self.view = named(QTableView(wordWrap=False), "All lesions")
        self.view.setAlternatingRowColors(True)
        self.view.setModel(self._sorted)
        self.view.setItemDelegate(CellEditors(self, self._model.choices))
        self.view.setSortingEnabled(True)
        self.view.sortByColumn(-1, Qt.SortOrder.AscendingOrder)
        self.view.verticalHeader().hide()
        self.view.horizontalHeader().setStretchLastSection(True)
        self._model.modelReset.connect(self._set_widths)
        self.view.activated.connect(self._visit)
        layout = QVBoxLayout(self)
        advice = "Double-click a value to change it, or a procedure's name to see the lesion."
        for widget in (search, self.view, label(advice, "muted")):
            layout.addWidget(widget)
        for signal in (space.changed, space.project_changed):
            signal.connect(self._reload)

    def present(self) -> None:
        self.show()
        self._reload()
        self.raise_()
        self.activateWindow()

    def _reload(self) -> None:
        if self.isVisible():
            self._model.reload()

    def _set_widths(self) -> None:
        for column, width in enumerate(_WIDTHS):
            self.view.setColumnWidth(column, width)

    def _visit(self, index: QModelIndex) -> None:
        if self._model.fields[index.column()] is None:
            lesion, _ = self._model.lines[self._sorted.mapToSource(index).row()]
            self._space.act(partial(self._space.lesions.visit, lesion))

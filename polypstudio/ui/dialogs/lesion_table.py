"""One table that lists and edits the whole project's lesions."""

from functools import partial
from typing import Any, NamedTuple, TypeAlias

from PySide6.QtCore import (
    QAbstractItemModel,
    QAbstractTableModel,
    QModelIndex,
    QPersistentModelIndex,
    QSortFilterProxyModel,
    Qt,
)
from PySide6.QtGui import QAction
from PySide6.QtWidgets import (
    QComboBox,
    QDialog,
    QLineEdit,
    QStyledItemDelegate,
    QStyleOptionViewItem,
    QTableView,
    QVBoxLayout,
    QWidget,
)

from polypstudio.project.record import CHOICES, LABELS
from polypstudio.project.rows import Lesion
from polypstudio.ui.theme import choice_box, label, named, swatch
from polypstudio.workspace.workspace import Workspace

_Index: TypeAlias = QModelIndex | QPersistentModelIndex
_Role = Qt.ItemDataRole
_FIXED = ["Recording", "Patient", "Lesion", "First frame", "Last frame", "Frames"]
_LESION_COLUMN = 2
_FIELDS: list[str | None] = [*([None] * len(_FIXED)), *LABELS]


class _Line(NamedTuple):
    lesion: Lesion
    fixed: tuple[Any, ...]


class _Model(QAbstractTableModel):
    def __init__(self, parent: QWidget, space: Workspace) -> None:
        super().__init__(parent)
        self._space = space
        self.lines: list[_Line] = []

    def reload(self) -> None:
        lines = []
        if opened := self._space.opened:
            project = opened.project
            spans = {
                key: span
                for row in project.recordings()
                for key, span in project.spans(row.uuid).items()
            }
            lines = [
                _Line(
                    one, (row.name, row.patient, one.number, *spans.get(one.uuid, (None, None, 0)))
                )
                for row in project.recordings()
                for one in project.lesions(row.uuid)
            ]
        if [line.lesion.uuid for line in lines] != [line.lesion.uuid for line in self.lines]:
            self.beginResetModel()
            self.lines = lines
            self.endResetModel()
        elif lines:  # the same lesions, so the cursor stays where it is
            self.lines = lines
            self.dataChanged.emit(self.index(0, 0), self.index(len(lines) - 1, len(_FIELDS) - 1))

    def rowCount(self, parent: _Index | None = None) -> int:
        return 0 if parent is not None and parent.isValid() else len(self.lines)

    def columnCount(self, parent: _Index | None = None) -> int:
        return len(_FIELDS)

    def headerData(
        self, section: int, orientation: Qt.Orientation, role: int = _Role.DisplayRole
    ) -> Any:
        if role == _Role.DisplayRole and orientation == Qt.Orientation.Horizontal:
            return [*_FIXED, *LABELS.values()][section]
        return None

    def flags(self, index: _Index) -> Qt.ItemFlag:
        flags = super().flags(index)
        return flags | Qt.ItemFlag.ItemIsEditable if _FIELDS[index.column()] else flags

    def data(self, index: _Index, role: int = _Role.DisplayRole) -> Any:
        (lesion, fixed), field = self.lines[index.row()], _FIELDS[index.column()]
        if role == _Role.DisplayRole:
            return getattr(lesion, field) if field else fixed[index.column()]
        if role == _Role.EditRole and field:
            return lesion.text(field)
        if role == _Role.DecorationRole and index.column() == _LESION_COLUMN:
            return swatch(lesion.colour)
        return None

    def setData(self, index: _Index, value: Any, role: int = _Role.EditRole) -> bool:
        if field := _FIELDS[index.column()]:
            lesion = self.lines[index.row()].lesion.uuid
            self._space.act(partial(self._space.lesions.edit, lesion, field, str(value)))
        return field is not None


class _Editors(QStyledItemDelegate):
    def __init__(self, parent: QWidget, space: Workspace) -> None:
        super().__init__(parent)
        self._space = space

    def createEditor(self, parent: QWidget, option: QStyleOptionViewItem, index: _Index) -> QWidget:
        field = _FIELDS[index.column()]
        if field in CHOICES and field and self._space.opened:
            return choice_box(parent, self._space.opened.project.choices(field))
        return QLineEdit(parent)

    def setModelData(self, editor: QWidget, model: QAbstractItemModel, index: _Index) -> None:
        text = editor.currentText() if isinstance(editor, QComboBox) else editor.property("text")
        model.setData(index, text)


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
        self.view.setItemDelegate(_Editors(self, space))
        self.view.setSortingEnabled(True)
        self.view.sortByColumn(-1, Qt.SortOrder.AscendingOrder)
        self.view.verticalHeader().hide()
        self.view.horizontalHeader().setStretchLastSection(True)
        for column, width in enumerate((130, 70, 62, 84, 84, 62, 110, 78, 80, 48, 48, 150, 80, 86)):
            self.view.setColumnWidth(column, width)
        self.view.activated.connect(self._visit)
        layout = QVBoxLayout(self)
        advice = "Double-click a value to change it, or a recording's name to see the lesion."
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

    def _visit(self, index: QModelIndex) -> None:
        if _FIELDS[index.column()] is None:
            lesion, _ = self._model.lines[self._sorted.mapToSource(index).row()]
            self._space.act(partial(self._space.lesions.visit, lesion))

"""The worklist as a Qt table model, with its order, its filter and its editors."""

from functools import partial
from typing import Any

from PySide6.QtCore import QAbstractTableModel, Qt
from PySide6.QtGui import QColor
from PySide6.QtWidgets import QWidget

from polypstudio.editing.procedures import DONE
from polypstudio.project.procedures import Procedure
from polypstudio.study.worklist import Cell, Column, Subset
from polypstudio.ui.theme import MUTED, WARNING
from polypstudio.ui.widgets import Index, tooltip
from polypstudio.workspace.workspace import Workspace

_Role = Qt.ItemDataRole


class WorklistModel(QAbstractTableModel):
    """An edit never moves or hides a line. Only sorting and filtering do."""

    def __init__(self, parent: QWidget, space: Workspace) -> None:
        super().__init__(parent)
        self._space, self._live = space, space.study.worklist
        self.lines: list[Procedure] = []
        self.columns: list[Column] = []
        self._known: set[str] = set()
        self._text, self._subset = "", Subset.ALL
        self._order: tuple[str, bool] | None = None
        self._live.changed.connect(self._follow)
        self._live.statuses_changed.connect(self._follow_statuses)

    def cell(self, row: int, column: int) -> Cell:
        if (table := self._live.table) is None:
            return Cell("")
        return table.cell(self.lines[row], self.columns[column].key, self._live.statuses)

    def set_filter(self, text: str, subset: Subset) -> None:
        self._text, self._subset = text, subset
        self._arrange()

    def sort(self, column: int, order: Qt.SortOrder = Qt.SortOrder.AscendingOrder) -> None:
        descending = order == Qt.SortOrder.DescendingOrder
        known = 0 <= column < len(self.columns)
        self._order = (self.columns[column].key, descending) if known else None
        self._arrange()

    def rowCount(self, parent: Index | None = None) -> int:
        return 0 if parent is not None and parent.isValid() else len(self.lines)

    def columnCount(self, parent: Index | None = None) -> int:
        return len(self.columns)

    def headerData(
        self, section: int, orientation: Qt.Orientation, role: int = _Role.DisplayRole
    ) -> Any:
        is_title = role == _Role.DisplayRole and orientation == Qt.Orientation.Horizontal
        return self.columns[section].title if is_title else None

    def flags(self, index: Index) -> Qt.ItemFlag:
        column, flags = self.columns[index.column()], super().flags(index)
        if column.key == DONE:
            return flags | Qt.ItemFlag.ItemIsUserCheckable
        return flags | Qt.ItemFlag.ItemIsEditable if column.editable else flags

    def data(self, index: Index, role: int = _Role.DisplayRole) -> Any:
        column, cell = self.columns[index.column()], partial(self.cell, index.row(), index.column())
        if column.key == DONE:
            state = Qt.CheckState.Checked if cell().number else Qt.CheckState.Unchecked
            return state if role == _Role.CheckStateRole else None
        if role in (_Role.DisplayRole, _Role.EditRole):
            return cell().text
        if role == _Role.ToolTipRole:
            return tooltip(detail) if (detail := cell().detail) else None
        if role == _Role.ForegroundRole and (cell().warning or cell().text == "0"):
            return QColor(WARNING if cell().warning else MUTED)
        if role == _Role.TextAlignmentRole and column.numeric:
            return Qt.AlignmentFlag.AlignCenter
        return None

    def setData(self, index: Index, value: Any, role: int = _Role.EditRole) -> bool:
        if role == _Role.CheckStateRole:
            value = "yes" if Qt.CheckState(value) == Qt.CheckState.Checked else "no"
        cell = self.lines[index.row()].uuid, self.columns[index.column()].key, str(value)
        self._space.act(partial(self._live.edit, [cell]), mid_edit=True)
        return True

    def _follow(self) -> None:
        table = self._live.table
        now = {one.uuid: one for one in table.procedures} if table else {}
        titles = [[c.title for c in one] for one in (self.columns, table.columns if table else [])]
        if table is None or now.keys() != self._known or titles[0] != titles[1]:
            self._arrange()
        else:
            self.lines, self.columns = [now[one.uuid] for one in self.lines], table.columns
            self._redraw()

    def _follow_statuses(self) -> None:
        if self._subset == Subset.FINDINGS and self._chosen() != self.lines:
            self._arrange()
        else:
            self._redraw()

    def _redraw(self) -> None:
        if self.lines:
            last = self.index(len(self.lines) - 1, len(self.columns) - 1)
            self.dataChanged.emit(self.index(0, 0), last)

    def _chosen(self) -> list[Procedure]:
        if (table := self._live.table) is None:
            return []
        statuses, reader = self._live.statuses, self._space.reader.name
        lines = table.filtered(self._text, self._subset, reader, statuses)
        if self._order and self._order[0] in (column.key for column in table.columns):
            key, descending = self._order
            lines.sort(key=lambda one: table.cell(one, key, statuses).order, reverse=descending)
        return lines

    def _arrange(self) -> None:
        table = self._live.table
        self.beginResetModel()
        self.lines, self.columns = self._chosen(), table.columns if table else []
        self._known = {one.uuid for one in table.procedures} if table else set()
        self.endResetModel()

"""The page that a study opens on: one line for each procedure."""

import csv
import io
from collections.abc import Awaitable, Callable, Mapping, Sequence
from functools import partial

from PySide6.QtCore import QEvent, QItemSelectionModel, QModelIndex, Qt
from PySide6.QtGui import QAction, QKeyEvent, QKeySequence
from PySide6.QtWidgets import (
    QAbstractItemDelegate,
    QApplication,
    QComboBox,
    QHBoxLayout,
    QHeaderView,
    QLineEdit,
    QSizePolicy,
    QTableView,
    QVBoxLayout,
    QWidget,
)

from polypstudio.editing.procedures import NAME, PATIENT
from polypstudio.study.worklist import LENGTH, Subset
from polypstudio.ui.study.worklist_model import WorklistModel
from polypstudio.ui.widgets import CellEditors, label, labelled_button, named, set_role
from polypstudio.workspace.workspace import Workspace

_ADVICE = (
    "Enter, or a double click on a length or a count, opens a procedure. Type into a cell to "
    "change it, or paste cells from a spreadsheet."
)
_STEPS = (
    "add",
    "analyse_all",
    "read_table",
    "split_study",
    "reading_copy",
    "take_in_reading",
    "results",
)
_WIDTHS = {PATIENT: 110, NAME: 170, LENGTH: 115}
_CELL_PADDING = 26


class WorklistView(QTableView):
    """A table that takes the keys of a spreadsheet."""

    def __init__(self, space: Workspace) -> None:
        super().__init__(wordWrap=False)
        self._space, self._live = space, space.study.worklist
        self.lines = WorklistModel(self, space)
        self.setModel(self.lines)
        self.setItemDelegate(CellEditors(self, lambda at: self.lines.columns[at].choices))
        self.setAlternatingRowColors(True)
        self.setSortingEnabled(True)
        self.sortByColumn(-1, Qt.SortOrder.AscendingOrder)
        self.verticalHeader().hide()
        self.verticalHeader().setSectionResizeMode(QHeaderView.ResizeMode.Fixed)
        self.horizontalHeader().setStretchLastSection(True)
        self.horizontalHeader().setHighlightSections(False)
        self.doubleClicked.connect(self._open_by_mouse)
        self.lines.modelReset.connect(self._lay_out)
        space.about_to_act.connect(self._keep_typing)

    def selected(self) -> list[str]:
        """The UUIDs of the procedures that have a selected cell, from the top."""
        rows = sorted({index.row() for index in self.selectedIndexes()})
        return [self.lines.lines[row].uuid for row in rows]

    def open_current(self) -> None:
        if (index := self.currentIndex()).isValid():
            self._space.act(partial(self._space.study.open, self.lines.lines[index.row()].uuid))

    def event(self, event: QEvent) -> bool:
        """A letter that begins typing in a cell is not also a command."""
        if event.type() == QEvent.Type.ShortcutOverride and isinstance(event, QKeyEvent):
            plain = Qt.KeyboardModifier.ControlModifier not in event.modifiers()
            typed = plain and event.text().isprintable() and event.text()
            if typed and self._is_editable(self.currentIndex()):
                event.accept()
                return True
        return super().event(event)

    def keyPressEvent(self, event: QKeyEvent) -> None:
        if self.state() == QTableView.State.EditingState:
            super().keyPressEvent(event)
        elif event.key() in (Qt.Key.Key_Return, Qt.Key.Key_Enter):
            self.open_current()
        elif event.matches(QKeySequence.StandardKey.Copy):
            self._copy()
        elif event.matches(QKeySequence.StandardKey.Paste):
            self._paste(QApplication.clipboard().text())
        elif event.matches(QKeySequence.StandardKey.Delete):
            cells = [
                (self.lines.lines[one.row()].uuid, self.lines.columns[one.column()].key, "")
                for one in filter(self._is_editable, self.selectedIndexes())
            ]
            self._space.act(partial(self._live.edit, cells))
        else:
            super().keyPressEvent(event)

    def closeEditor(self, editor: QWidget, hint: QAbstractItemDelegate.EndEditHint) -> None:
        """Enter moves down a line, so that a column of codes can be typed in one go."""
        super().closeEditor(editor, hint)
        if hint == QAbstractItemDelegate.EndEditHint.SubmitModelCache:
            down = QTableView.CursorAction.MoveDown
            self.setCurrentIndex(self.moveCursor(down, Qt.KeyboardModifier.NoModifier))

    def _is_editable(self, index: QModelIndex) -> bool:
        return index.isValid() and Qt.ItemFlag.ItemIsEditable in index.flags()

    def _open_by_mouse(self, index: QModelIndex) -> None:
        if not self.lines.columns[index.column()].editable:
            self.open_current()

    def _keep_typing(self) -> None:
        if self.state() == QTableView.State.EditingState:
            self.setFocus()  # an editor that loses the keyboard saves its text

    def _block(self) -> tuple[list[int], list[int]]:
        """The rows and the columns that have a selected cell."""
        cells = self.selectedIndexes()
        return sorted({one.row() for one in cells}), sorted({one.column() for one in cells})

    def _copy(self) -> None:
        (rows, columns), text = self._block(), io.StringIO()
        writer = csv.writer(text, "excel-tab", lineterminator="\n")
        writer.writerows([self.lines.cell(y, x).text for x in columns] for y in rows)
        QApplication.clipboard().setText(text.getvalue())

    def _paste(self, text: str) -> None:
        rows, columns = self._block()
        if rows:
            # Below and beside the selection, a larger block goes on into the next cells.
            down = [*rows, *range(rows[-1] + 1, len(self.lines.lines))]
            across = [*columns, *range(columns[-1] + 1, len(self.lines.columns))]
            keys = [self.lines.lines[y].uuid for y in down]
            targets = [self.lines.columns[x] for x in across]
            fill = len(rows), len(columns)
            self._space.act(partial(self._live.paste, text, keys, targets, fill))

    def _lay_out(self) -> None:
        """The cursor starts on the procedure that was in view last, where no key edits it."""
        metrics, opened = self.fontMetrics(), self._space.opened
        for place, column in enumerate(self.lines.columns):
            least = _WIDTHS.get(column.key, 0) or (
                90 if column.choices or not column.numeric else 0
            )
            width = metrics.horizontalAdvance(column.title) + _CELL_PADDING
            self.setColumnWidth(place, max(least, width))
        if self.lines.lines and opened:
            last = opened.wanted and opened.project.recording(opened.wanted.uuid)
            rows = (
                n for n, one in enumerate(self.lines.lines) if last and one.uuid == last.procedure
            )
            keys = [column.key for column in self.lines.columns]
            index = self.lines.index(next(rows, 0), keys.index(LENGTH))
            how = QItemSelectionModel.SelectionFlag.ClearAndSelect
            self.selectionModel().setCurrentIndex(index, how)


class WorklistPage(QWidget):
    """The worklist, under its filter and the steps of a study."""

    def __init__(self, space: Workspace, actions: Mapping[str, QAction]) -> None:
        super().__init__()
        self._space, live = space, space.study.worklist
        self.view = named(WorklistView(space), "Worklist")
        self.search = named(QLineEdit(placeholderText="Filter", clearButtonEnabled=True), "Filter")
        self.search.setMaximumWidth(260)
        self.subset = named(QComboBox(), "Which procedures")
        self.subset.addItems([*Subset])
        self.search.textChanged.connect(self._filter)
        self.search.returnPressed.connect(self.view.setFocus)
        self.subset.currentIndexChanged.connect(self._filter)
        self.totals, self.reviewer = label(role="muted"), label(role="muted")
        self.reviewer.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Preferred)

        own: dict[str, Callable[[], None]] = {
            "Open": self.view.open_current,
            "Join into one procedure…": partial(self._on_selected, live.join),
            "Separate its files…": partial(self._on_selected, live.separate),
        }
        for text, handler in own.items():
            self.view.addAction(text, handler)
        self.view.setContextMenuPolicy(Qt.ContextMenuPolicy.ActionsContextMenu)

        steps, filters = QHBoxLayout(), QHBoxLayout()
        steps.addWidget(label("Worklist", "verdict"))
        steps.addWidget(self.reviewer, 1)
        for name in _STEPS:
            steps.addWidget(labelled_button(actions[name]))
        for widget in (self.search, self.subset, self.totals):
            filters.addWidget(widget)
        filters.addStretch()
        opening, *grouping = map(labelled_button, self.view.actions())
        set_role(opening, "primary")
        for button in (*grouping, opening):
            filters.addWidget(button)
        layout = QVBoxLayout(self)
        layout.addLayout(steps)
        layout.addLayout(filters)
        layout.addWidget(self.view, 1)
        layout.addWidget(label(_ADVICE, "muted", wrap=True))
        self.setFocusProxy(self.view)
        live.changed.connect(self._describe)

    def _on_selected(self, command: Callable[[Sequence[str]], Awaitable[None]]) -> None:
        self._space.act(partial(command, self.view.selected()))

    def _filter(self) -> None:
        self.view.lines.set_filter(self.search.text(), Subset(self.subset.currentText()))
        self._describe()

    def _describe(self) -> None:
        if (table := self._space.study.worklist.table) is None:
            return
        shown = len(self.view.lines.lines)
        filtered = f"Showing {shown:,} of " * (shown < len(table.procedures))
        self.totals.setText(filtered + table.totals())
        self.reviewer.setText(f"Reviewing as {self._space.reader.name}")

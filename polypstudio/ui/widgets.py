"""The small widgets and helpers that the panels and dialogs share."""

import html
from collections.abc import Callable, Sequence
from typing import TypeAlias, TypeVar

from PySide6.QtCore import QAbstractItemModel, QModelIndex, QPersistentModelIndex, QSize, Qt
from PySide6.QtGui import QAction
from PySide6.QtWidgets import (
    QComboBox,
    QLabel,
    QLineEdit,
    QStyledItemDelegate,
    QStyleOptionViewItem,
    QToolButton,
    QWidget,
)

Index: TypeAlias = QModelIndex | QPersistentModelIndex
_Widget = TypeVar("_Widget", bound=QWidget)


class CellEditors(QStyledItemDelegate):
    """A list for a table's column that has choices, and otherwise a line of text."""

    def __init__(self, parent: QWidget, choices: Callable[[int], Sequence[str]]) -> None:
        super().__init__(parent)
        self._choices = choices

    def createEditor(self, parent: QWidget, option: QStyleOptionViewItem, index: Index) -> QWidget:
        choices = self._choices(index.column())
        return choice_box(parent, [*choices]) if choices else QLineEdit(parent)

    def setEditorData(self, editor: QWidget, index: Index) -> None:
        """Only once, since a redraw would otherwise replace what is being typed."""
        line = editor.lineEdit() if isinstance(editor, QComboBox) else editor
        if isinstance(line, QLineEdit) and not editor.property("filled"):
            editor.setProperty("filled", True)
            line.setText(index.data(Qt.ItemDataRole.EditRole))
            line.selectAll()

    def setModelData(self, editor: QWidget, model: QAbstractItemModel, index: Index) -> None:
        text = editor.currentText() if isinstance(editor, QComboBox) else editor.property("text")
        if text != index.data(Qt.ItemDataRole.EditRole):
            model.setData(index, text)


def button(action: QAction) -> QToolButton:
    made = QToolButton()
    made.setDefaultAction(action)
    made.setIconSize(QSize(18, 18))
    return made


def labelled_button(action: QAction) -> QToolButton:
    made = aside(button(action))
    made.setToolButtonStyle(Qt.ToolButtonStyle.ToolButtonTextBesideIcon)
    return made


def choice_box(parent: QWidget | None, choices: list[str]) -> QComboBox:
    """A list that also takes a typed value."""
    box = QComboBox(parent, editable=True, insertPolicy=QComboBox.InsertPolicy.NoInsert)
    box.setSizeAdjustPolicy(QComboBox.SizeAdjustPolicy.AdjustToMinimumContentsLengthWithIcon)
    box.setMaxVisibleItems(16)
    box.addItems(["", *choices])
    return box


def label(text: str = "", role: str = "", *, wrap: bool = False) -> QLabel:
    """A label that never reads its text as HTML. Every label is made here."""
    made = QLabel(text, wordWrap=wrap, textFormat=Qt.TextFormat.PlainText)
    made.setProperty("role", role)
    return made


def set_role(widget: QWidget, role: str) -> None:
    """Change the look that the style sheet gives it."""
    if widget.property("role") != role:
        widget.setProperty("role", role)
        widget.style().polish(widget)


def named(widget: _Widget, name: str) -> _Widget:
    """Give a widget with no text of its own the name that a screen reader says."""
    widget.setAccessibleName(name)
    return widget


def aside(widget: _Widget) -> _Widget:
    """A click on this widget leaves the keyboard with the picture; Tab still reaches it."""
    widget.setFocusPolicy(Qt.FocusPolicy.TabFocus)
    return widget


def reading_milliseconds(text: str) -> int:
    """How long a passing message stays."""
    return max(3500, 70 * len(text))


def tooltip(text: str) -> str:
    """Tooltips have no plain-text mode, so users' text is escaped."""
    return f"<p style='white-space: pre'>{html.escape(text)}</p>"

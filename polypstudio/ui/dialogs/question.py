"""Shows one of the workspace's questions: as buttons, as a list, or over a sheet of frames."""

from collections.abc import Callable
from typing import Any, TypeVar

from PySide6.QtCore import QSize
from PySide6.QtWidgets import (
    QComboBox,
    QDialog,
    QDialogButtonBox,
    QInputDialog,
    QListWidget,
    QListWidgetItem,
    QMessageBox,
    QPushButton,
    QVBoxLayout,
    QWidget,
)

from polypstudio.ui.dialogs.messages import message_box, topmost
from polypstudio.ui.theme import aside, label, named, picture_icon
from polypstudio.workspace.interfaces import Question

_Answer = TypeVar("_Answer")


def open_question(
    window: QWidget, question: Question[_Answer], on_answer: Callable[[_Answer | None], None]
) -> None:
    dialog: QDialog
    if question.as_list:
        dialog, place = _list(window, question)
    elif question.pictures:
        dialog, place = _sheet(window, question)
    else:
        dialog, place = _buttons(window, question)

    def finished() -> None:
        chosen = place()
        dialog.deleteLater()
        on_answer(None if chosen is None else [*question.answers][chosen])

    dialog.setProperty("transient", True)
    dialog.finished.connect(finished)
    dialog.open()


def _buttons(window: QWidget, question: Question[Any]) -> tuple[QDialog, Callable[[], int | None]]:
    box, role = (
        message_box(window, question.text, QMessageBox.Icon.Question),
        QMessageBox.ButtonRole,
    )
    buttons = [box.addButton(text, role.AcceptRole) for text in question.answers.values()]
    box.setEscapeButton(cancel := box.addButton(question.cancel, role.RejectRole))
    box.setDefaultButton(cancel if question.cautious else buttons[0])
    return box, lambda: next((i for i, b in enumerate(buttons) if b is box.clickedButton()), None)


def _list(window: QWidget, question: Question[Any]) -> tuple[QDialog, Callable[[], int | None]]:
    dialog, items = QInputDialog(topmost(window)), [*question.answers.values()]
    dialog.setWindowTitle("PolypStudio")
    dialog.setLabelText(question.text)
    dialog.setComboBoxItems(items)
    box = dialog.findChild(QComboBox)
    return dialog, lambda: box.currentIndex() if box and dialog.result() else None


def _sheet(window: QWidget, question: Question[Any]) -> tuple[QDialog, Callable[[], int | None]]:
    dialog, sheet = QDialog(topmost(window)), aside(named(QListWidget(), "Frames"))
    dialog.setWindowTitle("PolypStudio")
    dialog.resize(window.size() * 0.9)
    sheet.setViewMode(QListWidget.ViewMode.IconMode)
    sheet.setMovement(QListWidget.Movement.Static)
    sheet.setResizeMode(QListWidget.ResizeMode.Adjust)
    sheet.setSelectionMode(QListWidget.SelectionMode.NoSelection)
    sheet.setIconSize(QSize(*question.pictures[0][1].shape[1::-1]))
    sheet.setSpacing(4)
    for caption, picture in question.pictures:
        QListWidgetItem(picture_icon(picture), caption, sheet)
    row, role = QDialogButtonBox(), QDialogButtonBox.ButtonRole
    buttons: list[QPushButton] = []
    for place, text in enumerate(question.answers.values(), 1):
        buttons.append(row.addButton(text, role.ActionRole))
        buttons[-1].clicked.connect(lambda _=False, code=place: dialog.done(code))
    cancel = row.addButton(question.cancel, role.RejectRole)
    row.rejected.connect(dialog.reject)
    layout = QVBoxLayout(dialog)
    for widget in (label(question.text, wrap=True), sheet, row):
        layout.addWidget(widget)
    default = cancel if question.cautious else buttons[0]
    default.setDefault(True)
    default.setFocus()
    return dialog, lambda: dialog.result() - 1 if dialog.result() else None

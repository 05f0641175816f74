"""Shows one of the workspace's questions, as buttons or as a list."""

from collections.abc import Callable
from typing import Any, TypeVar

from PySide6.QtCore import Qt
from PySide6.QtWidgets import (
    QComboBox,
    QDialog,
    QInputDialog,
    QLabel,
    QMessageBox,
    QWidget,
)

from polypstudio.ui.dialogs.messages import message_box, topmost
from polypstudio.workspace.interfaces import Question

_Answer = TypeVar("_Answer")


def open_question(
    window: QWidget, question: Question[_Answer], on_answer: Callable[[_Answer | None], None]
) -> None:
    dialog, place = (_list if question.as_list else _buttons)(window, question)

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
    for text in dialog.findChildren(QLabel):
        text.setTextFormat(Qt.TextFormat.PlainText)
    box = dialog.findChild(QComboBox)
    return dialog, lambda: box.currentIndex() if box and dialog.result() else None

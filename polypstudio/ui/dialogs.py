"""Messages, questions and progress. All text is shown as text."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TypeVar, cast

from PySide6.QtCore import QEventLoop, Qt, QTimer, Signal
from PySide6.QtWidgets import (
    QDialog,
    QDialogButtonBox,
    QMessageBox,
    QProgressBar,
    QVBoxLayout,
    QWidget,
)

from polypengine.errors import UserError, describe
from polypengine.progress import OnProgress
from polypstudio.jobs.task import Cancelled, Task
from polypstudio.ui.theme import label

_Result = TypeVar("_Result")
_QUIET_MS = 500


def _box(parent: QWidget, text: str, kind: QMessageBox.Icon) -> QMessageBox:
    box = QMessageBox(kind, "PolypStudio", text, parent=parent.window())
    box.setTextFormat(Qt.TextFormat.PlainText)
    return box


def tell(parent: QWidget, text: str, kind: QMessageBox.Icon = QMessageBox.Icon.Warning) -> None:
    box = _box(parent, text, kind)
    box.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
    box.open()


def ask(parent: QWidget, text: str, *answers: str, cancel: str = "Cancel") -> str | None:
    """The chosen answer, or None for ``cancel``. The first answer is the default."""
    box = _box(parent, text, QMessageBox.Icon.Question)
    buttons = [box.addButton(answer, QMessageBox.ButtonRole.AcceptRole) for answer in answers]
    box.setEscapeButton(box.addButton(cancel, QMessageBox.ButtonRole.RejectRole))
    box.setDefaultButton(buttons[0])
    box.exec()
    chosen = next(
        (a for a, button in zip(answers, buttons, strict=True) if box.clickedButton() is button),
        None,
    )
    box.deleteLater()
    return chosen


@contextmanager
def reporting(parent: QWidget) -> Iterator[None]:
    """Around anything that the user starts: bad input becomes a dialog, and Cancel just ends it."""
    try:
        yield
    except Cancelled:
        pass
    except (UserError, OSError) as error:
        tell(parent, describe(error))


def confirm_buttons(dialog: QDialog, accept: str) -> QDialogButtonBox:
    buttons = QDialogButtonBox(
        QDialogButtonBox.StandardButton.Ok | QDialogButtonBox.StandardButton.Cancel
    )
    buttons.button(QDialogButtonBox.StandardButton.Ok).setText(accept)
    buttons.accepted.connect(dialog.accept)
    buttons.rejected.connect(dialog.reject)
    return buttons


class ProgressDialog(QDialog):
    ended = Signal()

    def __init__(self, parent: QWidget, title: str, work: Callable[[OnProgress], object]) -> None:
        super().__init__(parent.window(), modal=True)
        self.setWindowTitle("PolypStudio")
        self.setMinimumWidth(420)
        self._stage, self._bar = label(role="muted"), QProgressBar(maximum=0)
        buttons = QDialogButtonBox(QDialogButtonBox.StandardButton.Cancel)
        buttons.rejected.connect(self.reject)
        layout = QVBoxLayout(self)
        for widget in (label(title, wrap=True), self._bar, self._stage, buttons):
            layout.addWidget(widget)
        self._loop, self._over = QEventLoop(self), False
        self.ended.connect(self._end, Qt.ConnectionType.QueuedConnection)
        self._ticker = QTimer(self, interval=100)
        self._ticker.timeout.connect(self._refresh)
        self.task = Task(work, self.ended.emit)

    def wait(self) -> None:
        """Keep the window drawing until the work ends. Quick work shows no dialog."""
        QTimer.singleShot(_QUIET_MS, self._loop, self._loop.quit)
        self._loop.exec(QEventLoop.ProcessEventsFlag.ExcludeUserInputEvents)
        if not self._over:
            self._ticker.start()
            self.show()
            self._loop.exec()
        if not self._over:  # the program is quitting
            self.task.cancel()
        self._ticker.stop()
        self.hide()

    def reject(self) -> None:
        """Cancel asks the work to stop; the dialog goes when it has."""
        self.task.cancel()
        self._stage.setText("Cancelling…")

    def _end(self) -> None:
        self._over = True
        self._loop.quit()

    def _refresh(self) -> None:
        if (progress := self.task.progress) and not self.task.cancelled:
            self._stage.setText(progress.stage)
            self._bar.setMaximum(1000 if progress.total > 0 else 0)
            self._bar.setValue(1000 * progress.done // max(1, progress.total))


def run_task(parent: QWidget, title: str, work: Callable[[OnProgress], _Result]) -> _Result:
    """Do ``work`` on another thread, and return its result or raise its error or `Cancelled`."""
    dialog = ProgressDialog(parent, title, work)
    try:
        dialog.wait()
        return cast(_Result, dialog.task.result())
    finally:
        dialog.deleteLater()

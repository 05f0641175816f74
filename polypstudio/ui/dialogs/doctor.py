"""The dialog that runs `polypstudio doctor --thorough` and shows its report."""

from pathlib import Path

from PySide6.QtCore import Qt, QTimer
from PySide6.QtGui import QFontDatabase, QGuiApplication
from PySide6.QtWidgets import (
    QDialog,
    QFileDialog,
    QHBoxLayout,
    QPlainTextEdit,
    QProgressBar,
    QPushButton,
    QVBoxLayout,
    QWidget,
)

from polypengine.errors import describe
from polypengine.files import atomic_write
from polypstudio.jobs.doctor_process import DoctorJob
from polypstudio.predictions.model_choice import ModelChoice
from polypstudio.ui.dialogs.messages import tell
from polypstudio.ui.widgets import label, named

_POLL_MILLISECONDS = 200
_INTRODUCTION = (
    "This tests the model, its speed, clicks and adaptation on this computer, with the demo clip. "
    "It takes a few minutes, and other work meanwhile lowers the speeds. The report holds no "
    "patient data, user name or file path, so you can send it with a question."
)


def show_doctor(window: QWidget, model: ModelChoice) -> None:
    """Open the dialog, or bring forward the one that is open."""
    dialog = next((one for one in window.findChildren(DoctorDialog) if one.isVisible()), None)
    dialog = dialog or DoctorDialog(window, model)
    dialog.show()
    dialog.raise_()


class DoctorDialog(QDialog):
    """Runs the thorough check and shows its report as it grows. Closing it stops the check."""

    def __init__(self, window: QWidget, model: ModelChoice) -> None:
        super().__init__(window)
        self.setWindowTitle("Check this computer")
        self.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        room = self.screen().availableSize()
        self.resize(min(980, room.width()), min(620, room.height() - 50))
        self.job = DoctorJob(model.path, model.device)
        self.status, self._bar = label(wrap=True), named(QProgressBar(), "Progress")
        self._bar.setTextVisible(False)
        self.report = named(QPlainTextEdit(readOnly=True), "Report")
        self.report.setFont(QFontDatabase.systemFont(QFontDatabase.SystemFont.FixedFont))
        self.report.setLineWrapMode(QPlainTextEdit.LineWrapMode.WidgetWidth)
        self.buttons: dict[str, QPushButton] = {}
        row = QHBoxLayout()
        for name, text, command in (
            ("copy", "Copy report", self._copy),
            ("save", "Save report…", self._choose_file),
            ("cancel", "Cancel", self._cancel),
            ("close", "Close", self.reject),
        ):
            self.buttons[name] = QPushButton(text, autoDefault=False)
            self.buttons[name].clicked.connect(command)
            row.addWidget(self.buttons[name])
        row.insertStretch(2)
        layout = QVBoxLayout(self)
        layout.setSpacing(10)
        for widget in (label(_INTRODUCTION, wrap=True), self.status, self._bar, self.report):
            layout.addWidget(widget)
        layout.addLayout(row)
        self._timer = QTimer(self, interval=_POLL_MILLISECONDS)
        self._timer.timeout.connect(self._follow)
        self._timer.start()
        self.finished.connect(self._cancel)
        self._follow()

    def _follow(self) -> None:
        job = self.job
        job.poll()
        # A report with nothing in it would only say that it is unfinished.
        text = job.report.text() if job.report.facts or job.report.problems else ""
        if text != self.report.toPlainText():
            self.report.setPlainText(text)
            self.report.verticalScrollBar().setValue(self.report.verticalScrollBar().maximum())
        self._bar.setRange(0, job.progress.total)
        self._bar.setValue(job.progress.done)
        self.status.setText(self._outcome() if job.ended else f"{job.progress.stage}…")
        for name in ("copy", "save"):
            self.buttons[name].setEnabled(bool(text))
        for widget in (self._bar, self.buttons["cancel"]):
            widget.setVisible(not job.ended)
        self.buttons["close"].setVisible(job.ended)
        if job.ended:
            self._timer.stop()

    def _outcome(self) -> str:
        report = self.job.report
        if report.problems:
            return "Something does not work. The end of the report says what."
        return "No problems found." if report.finished else "The check was cancelled."

    def _cancel(self) -> None:
        self.job.cancel()
        self._follow()

    def _copy(self) -> None:
        QGuiApplication.clipboard().setText(self.report.toPlainText())

    def _choose_file(self) -> None:
        suggestion = str(Path.home() / "polypstudio-check.txt")
        if name := QFileDialog.getSaveFileName(self, "Save the report", suggestion, "*.txt")[0]:
            try:
                with atomic_write(Path(name)) as scratch:
                    scratch.write_text(self.report.toPlainText() + "\n", "utf-8")
            except OSError as error:
                tell(self, f"{name} could not be written: {error.strerror or describe(error)}")

"""Starts the window."""

import signal
import sys
import threading
from functools import partial
from pathlib import Path

from PySide6.QtCore import QTimer
from PySide6.QtWidgets import QMessageBox, QWidget

from polypengine.errors import UserError
from polypengine.shipped import MODEL, resource
from polypstudio.jobs.adaptation import interrupted
from polypstudio.jobs.worker import wait_for_workers
from polypstudio.log import explain, start_log
from polypstudio.predictions.model_choice import ModelChoice
from polypstudio.settings import SettingsFile
from polypstudio.ui.dialogs.messages import message_box, tell
from polypstudio.ui.display import start_qt
from polypstudio.ui.main_window import MainWindow
from polypstudio.ui.theme import apply_theme
from polypstudio.workspace.models import checked_model

_LONGEST_SHUTDOWN_SECONDS = 60


def run_window(path: Path | None, model: Path | None, device: str | None) -> int:
    """With no ``model`` or ``device``, the settings say which."""
    start_log()
    app = start_qt()
    app.setApplicationName("PolypStudio")
    app.setDesktopFileName("polypstudio")
    apply_theme(app)
    settings = SettingsFile()
    window = MainWindow(_choose_model(settings, model, device), settings)
    space = window.workspace

    def start_analysis() -> None:
        # Last, because importing torch would hold up the first picture.
        space.runner.post(lambda: space.playback.analyser.start(), 0.1)

    def start() -> None:
        if path is not None:
            window.open(path)
        if interrupted():
            text = "An adaptation was interrupted. Model > Adapt resumes it."
            space.notice.emit(text, lambda: space.adaptation.job is None)
        space.act(start_analysis)

    def report_thread_error(failure: threading.ExceptHookArgs) -> None:
        space.runner.post(partial(report_error, window, failure.exc_value or failure.exc_type()))

    sys.excepthook = lambda _, error, __: report_error(window, error)
    threading.excepthook = report_thread_error
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # every edit is on disk, so Ctrl+C may just end it
    # The GUI thread takes the interpreter's lock many times for each frame that it draws.
    sys.setswitchinterval(0.001)
    window.show()
    QTimer.singleShot(0, window, start)
    code = app.exec()
    # The window has gone by now. The analyser still has its last predictions to write.
    wait_for_workers(_LONGEST_SHUTDOWN_SECONDS if space.is_shut_down else 0)
    return code


def report_error(window: QWidget, error: BaseException) -> None:
    """For an error that nothing else caught. The window stays up."""
    text = explain(error)
    if not window.findChild(QMessageBox):  # an error in drawing would come again and again
        tell(window, text)


def _choose_model(settings: SettingsFile, path: Path | None, device: str | None) -> ModelChoice:
    """If the chosen model cannot be used, the shipped one is offered in its place."""
    values, shipped = settings.values, resource(MODEL)
    path = path or values.model or shipped
    try:
        return checked_model(path, device or values.device, values.mode)
    except UserError as error:
        stage, advice = QWidget(), " Install PolypStudio again." if path == shipped else ""
        box, role = (
            message_box(stage, f"{error}.{advice}", QMessageBox.Icon.Warning),
            QMessageBox.ButtonRole,
        )
        if path != shipped:
            box.addButton("Use the shipped model", role.AcceptRole)
        box.setEscapeButton(leave := box.addButton("Quit", role.RejectRole))
        box.exec()
        if box.clickedButton() is leave:
            raise
    settings.update(model=None)
    return _choose_model(settings, shipped, device)

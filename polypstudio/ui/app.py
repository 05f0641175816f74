"""Starts the window."""

import signal
import sys
import traceback
from pathlib import Path
from types import TracebackType

from PySide6.QtCore import QTimer
from PySide6.QtWidgets import QApplication, QMessageBox, QWidget

from polypengine.errors import UserError, describe
from polypengine.shipped import MODEL, resource
from polypstudio.jobs.model import ModelChoice
from polypstudio.ui.dialogs import ask, tell
from polypstudio.ui.main_window import MainWindow
from polypstudio.ui.theme import apply_theme


def run_window(path: Path | None, model: Path, device: str) -> int:
    app = QApplication(sys.argv[:1])
    app.setApplicationName("PolypStudio")
    apply_theme(app)
    try:
        choice = ModelChoice(model, device)
    except UserError as error:
        stage = QWidget()
        if model == resource(MODEL):
            ask(stage, f"{error}. Install PolypStudio again.", "Quit")
            raise
        if not ask(stage, f"{error}.", "Use the shipped model", cancel="Quit"):
            raise
        choice = ModelChoice(resource(MODEL), device)
    window = MainWindow(choice)

    def report(
        kind: type[BaseException], error: BaseException, trace: TracebackType | None
    ) -> None:
        text = describe(error)
        if not isinstance(error, UserError | OSError):
            traceback.print_exception(kind, error, trace)
            text = (
                f"Something went wrong in PolypStudio itself: {text}\n\nYour saved edits are safe."
            )
        if not window.findChild(QMessageBox):  # an error in drawing would come again and again
            tell(window, text)

    def start() -> None:
        if path is not None:
            window.open(path)
        # Last, because importing torch would hold up the first picture.
        QTimer.singleShot(100, window, window.playback.analyser.start)

    sys.excepthook = report
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # every edit is on disk, so Ctrl+C may just end it
    # The GUI thread takes the interpreter's lock many times for each frame that it draws.
    sys.setswitchinterval(0.001)
    window.show()
    QTimer.singleShot(0, window, start)
    return app.exec()

"""Starts the window."""

import signal
import sys
from pathlib import Path

from PySide6.QtCore import QTimer
from PySide6.QtWidgets import QMessageBox, QWidget

from polypengine.errors import UserError, describe
from polypengine.shipped import MODEL, resource
from polypstudio.jobs.adaptation import interrupted
from polypstudio.log import note_fault, start_log
from polypstudio.predictions.model_choice import ModelChoice
from polypstudio.ui.dialogs import ask, tell
from polypstudio.ui.display import start_qt
from polypstudio.ui.main_window import MainWindow
from polypstudio.ui.preferences import open_store
from polypstudio.ui.theme import apply_theme


def run_window(path: Path | None, model: Path | None, device: str | None) -> int:
    """With no ``model`` or ``device``, the settings say which."""
    start_log()
    app = start_qt()
    app.setApplicationName("PolypStudio")
    app.setDesktopFileName("polypstudio")
    store = open_store()
    model = model or Path(str(store.value("model", "")) or resource(MODEL))
    device = device or str(store.value("device", "auto"))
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
        store.remove("model")
    window = MainWindow(choice)

    def start() -> None:
        if path is not None:
            window.open(path)
        if interrupted():
            window.banner.add_notice("An adaptation was interrupted. Model > Adapt resumes it.")
        # Last, because importing torch would hold up the first picture.
        QTimer.singleShot(100, window, window.playback.analyser.start)

    sys.excepthook = lambda _, error, __: report_error(window, error)
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # every edit is on disk, so Ctrl+C may just end it
    # The GUI thread takes the interpreter's lock many times for each frame that it draws.
    sys.setswitchinterval(0.001)
    window.show()
    QTimer.singleShot(0, window, start)
    return app.exec()


def report_error(window: QWidget, error: BaseException) -> None:
    """For an error that nothing else caught. The window stays up."""
    text = describe(error)
    if not isinstance(error, UserError | OSError):
        text = f"Something went wrong in PolypStudio itself: {text}"
        text += f"\n\nYour saved edits are safe. {note_fault(error)}"
    if not window.findChild(QMessageBox):  # an error in drawing would come again and again
        tell(window, text)

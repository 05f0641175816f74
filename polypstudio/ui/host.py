"""The window's side of the workspace's two interfaces: asking the user, and running work."""

from collections.abc import Callable
from concurrent.futures import Future
from pathlib import Path
from typing import TypeVar

from PySide6.QtCore import QCoreApplication, QObject, Qt, QTimer, Signal
from PySide6.QtWidgets import QFileDialog, QWidget

from polypengine.progress import OnProgress
from polypstudio.jobs.worker import start_task
from polypstudio.project.database import SUFFIX
from polypstudio.ui.dialogs.messages import tell
from polypstudio.ui.dialogs.progress import ProgressDialog
from polypstudio.ui.dialogs.question import open_question
from polypstudio.workspace.interfaces import PathKind, Question

_Result = TypeVar("_Result")
_QUIET_SECONDS = 0.5
"""Work that ends within this time shows no progress dialog."""


class QtAsker:
    """Asks the user through dialogs."""

    def __init__(self, window: QWidget) -> None:
        self._window = window

    def ask(self, question: Question[_Result]) -> Future[_Result | None]:
        answer: Future[_Result | None] = Future()
        open_question(self._window, question, answer.set_result)
        return answer

    def choose_path(self, kind: PathKind, title: str, suggestion: Path) -> Future[Path | None]:
        arguments, projects = (self._window, title, str(suggestion)), f"Projects (*{SUFFIX})"
        if kind == PathKind.FOLDER:
            name = QFileDialog.getExistingDirectory(*arguments)
        elif kind == PathKind.PROJECT:
            name = QFileDialog.getOpenFileName(*arguments, projects)[0]
        else:
            name = QFileDialog.getSaveFileName(*arguments, projects)[0]
        answer: Future[Path | None] = Future()
        answer.set_result(Path(name) if name else None)
        return answer

    def tell(self, problem: str) -> None:
        tell(self._window, problem)


class QtRunner(QObject):
    """Runs callbacks on the GUI thread, and long work behind a progress dialog."""

    _posted = Signal(object, float)

    def __init__(self, window: QWidget) -> None:
        # It outlives the window, because a worker that is stopping may still post to it.
        super().__init__(QCoreApplication.instance())
        self._window: QWidget | None = window
        self._posted.connect(self._call, Qt.ConnectionType.QueuedConnection)

    def run(self, title: str, work: Callable[[OnProgress], _Result]) -> Future[_Result]:
        job = start_task(work)

        def show_progress() -> None:
            if self._window is not None and not job.done():
                dialog = ProgressDialog(self._window, title, job)
                dialog.open()
                shown.append(dialog)

        def end() -> None:
            for dialog in shown:
                dialog.finish()

        shown: list[ProgressDialog] = []
        job.add_done_callback(lambda _: self.post(end))
        self.post(show_progress, _QUIET_SECONDS)
        return job

    def post(self, callback: Callable[[], object], seconds: float = 0) -> None:
        self._posted.emit(callback, seconds)

    def close(self) -> None:
        """Drop every callback from now on."""
        self._window = None

    def _call(self, callback: Callable[[], object], seconds: float) -> None:
        if self._window is not None and seconds:
            QTimer.singleShot(round(1000 * seconds), self._window, lambda: self._call(callback, 0))
        elif self._window is not None:
            callback()

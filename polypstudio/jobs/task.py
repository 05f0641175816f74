"""One piece of long work on its own thread, with progress and Cancel."""

import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import Generic, TypeVar

from polypengine.progress import OnProgress, Progress

Result = TypeVar("Result")


class Cancelled(Exception):
    """Raised inside the work, from its progress callback."""


class Task(Generic[Result]):
    """Runs ``work`` at once. ``on_end`` is called on its thread, however it ends."""

    def __init__(self, work: Callable[[OnProgress], Result], on_end: Callable[[], None]) -> None:
        self.progress: Progress | None = None
        self.cancelled = False
        self._outcome: Future[Result] = Future()
        self._thread = threading.Thread(
            target=self._run, args=(work, on_end), name="task", daemon=True
        )
        self._thread.start()

    def cancel(self) -> None:
        self.cancelled = True

    def wait(self) -> None:
        self._thread.join()

    def result(self) -> Result:
        """Wait, and return what the work returned or raise what it raised."""
        self.wait()
        return self._outcome.result()

    def _report(self, progress: Progress) -> None:
        if self.cancelled:
            raise Cancelled
        self.progress = progress

    def _run(self, work: Callable[[OnProgress], Result], on_end: Callable[[], None]) -> None:
        try:
            self._outcome.set_result(work(self._report))
        except Exception as error:
            self._outcome.set_exception(error)
        on_end()

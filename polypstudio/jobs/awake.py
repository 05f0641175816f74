"""Keeps the computer from going to sleep during long work. The screen may still lock."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

from polypstudio.jobs.worker import Job, Worker
from polypstudio.log import explain

QUICK_SECONDS = 15.0
"""Work that ends within this time never asks the system to stay awake."""


class KeepAwake:
    """A request to the system, held on a worker because the system may be slow to answer.

    Where the system has no way to ask, or refuses, the work simply goes on.
    """

    def __init__(self) -> None:
        self._worker, self._wanted = Worker("awake", _log), False

    def set(self, wanted: bool, after_seconds: float = 0) -> None:
        if wanted and not self._wanted:
            self._worker.submit(partial(_hold, after_seconds))
        elif not wanted:
            self._worker.interrupt()
        self._wanted = wanted

    def shut_down(self) -> None:
        self._worker.stop()


@contextmanager
def kept_awake() -> Iterator[None]:
    awake = KeepAwake()
    awake.set(True, QUICK_SECONDS)
    try:
        yield
    finally:
        awake.shut_down()


def _hold(after_seconds: float, job: Job[None]) -> None:
    if not job.interrupted.wait(after_seconds):
        from wakepy import keep

        with keep.running(on_fail="pass"):
            job.interrupted.wait()


def _log(error: Exception) -> None:
    explain(error)

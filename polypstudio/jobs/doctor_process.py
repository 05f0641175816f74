"""The thorough check in a child process, so that the window survives a card that crashes it."""

import multiprocessing
import tempfile
from contextlib import suppress
from dataclasses import replace
from multiprocessing.connection import Connection
from pathlib import Path

from polypengine.diagnostics.results import anonymised
from polypengine.errors import describe
from polypengine.progress import Progress
from polypstudio.jobs.doctor import DoctorReport, DoctorRequest, examine

_EXIT_SECONDS = 2
"""A process that waits for a hung driver cannot be killed, and the window must not wait for it."""


class DoctorJob:
    """A running check. It starts at once; call `poll` now and then until it has `ended`."""

    def __init__(self, model: Path, device: str) -> None:
        self.report, self.ended = DoctorReport(), False
        self.progress = Progress("Loading the model", 0, 0)
        self._scratch = tempfile.TemporaryDirectory(ignore_cleanup_errors=True)
        request = DoctorRequest(model, device, Path(self._scratch.name), thorough=True)
        context = multiprocessing.get_context("spawn")
        self._pipe, theirs = context.Pipe(duplex=False)
        self.process = context.Process(target=_work, args=(request, theirs), daemon=True)
        self.process.start()
        theirs.close()

    def poll(self) -> None:
        try:
            while not self.ended and self._pipe.poll():
                message = self._pipe.recv()
                if isinstance(message, Progress):
                    self.progress = message
                else:
                    self.report = message
                    if message.finished:
                        self._stop()
        except (EOFError, OSError):
            self._stop()
            self.report.problems.append(
                f"{self.progress.stage}: the check crashed (exit code {self.process.exitcode})"
            )

    def cancel(self) -> None:
        """The report keeps the checks that were done."""
        if not self.ended:
            self._stop()

    def _stop(self) -> None:
        self.process.kill()
        self.process.join(_EXIT_SECONDS)
        self._pipe.close()
        self._scratch.cleanup()
        self.ended = True


def _work(request: DoctorRequest, pipe: Connection) -> None:
    report = DoctorReport()
    with suppress(BrokenPipeError):  # the window has gone
        try:
            for report in examine(request, pipe.send):
                pipe.send(report)
        except Exception as error:  # the report is the place for it
            report.problems.append(anonymised(describe(error), [request.model, request.scratch]))
            pipe.send(replace(report, finished=True))

"""The one kind of background thread: the newest request wins, and every error is reported."""

import queue
import threading
import weakref
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any, TypeVar

from polypengine.errors import UserError
from polypengine.progress import OnProgress, Progress

_Result = TypeVar("_Result")
_threads: weakref.WeakSet[threading.Thread] = weakref.WeakSet()


class Cancelled(Exception):
    """The work was interrupted. It is raised inside the work, from `Job.report`."""


class Job(Future[_Result]):
    """One request to a worker: its progress, and then its result or its error."""

    def __init__(self) -> None:
        super().__init__()
        self.progress: Progress | None = None
        self.interrupted = threading.Event()
        """Set when a newer request has come, the worker is stopping, or the user has cancelled."""

    def report(self, progress: Progress | None = None) -> None:
        """Called by the work now and then, which gives it the chance to end early."""
        if self.interrupted.is_set():
            raise Cancelled
        self.progress = progress


class Worker:
    """A thread that serves requests one at a time. No method waits for it."""

    def __init__(self, name: str, on_error: Callable[[Exception], None]) -> None:
        """``on_error`` runs on the worker's thread. The worker goes on with the next request."""
        self._on_error, self._stopped = on_error, False
        self._newest: Job[Any] | None = None
        self._submitting = threading.RLock()
        self._requests: queue.SimpleQueue[tuple[Job[Any], Callable[..., Any]] | None]
        self._requests = queue.SimpleQueue()
        self._thread = threading.Thread(target=self._run, name=name, daemon=True)

    def submit(self, work: Callable[[Job[_Result]], _Result]) -> Job[_Result]:
        """Interrupt the earlier request, which is skipped if it has not begun, and run this one."""
        job: Job[_Result] = Job()
        with self._submitting:
            if self._stopped:
                job.set_exception(Cancelled())
                return job
            self.interrupt()
            self._newest = job
            self._requests.put((job, work))
            if self._thread.ident is None:
                _threads.add(self._thread)
                self._thread.start()
        return job

    def interrupt(self) -> None:
        if self._newest is not None:
            self._newest.interrupted.set()

    def stop(self, clean_up: Callable[[], object] | None = None) -> None:
        """Interrupt the work in hand, run ``clean_up`` on the thread, and let the thread end."""
        with self._submitting:
            if clean_up is not None:
                self.submit(lambda _: clean_up())
            elif not self._stopped:
                self.interrupt()
            self.stop_when_idle()

    def stop_when_idle(self) -> None:
        with self._submitting:
            self._stopped = True
            self._requests.put(None)

    def _run(self) -> None:
        while request := self._requests.get():
            self._serve(*request)
            del request  # it may hold a whole recording

    def _serve(self, job: Job[Any], work: Callable[[Job[Any]], Any]) -> None:
        try:
            job.report()
            result = work(job)
        except Exception as error:
            # Interrupted work may find its project closed. A bug is reported even then.
            expected = isinstance(error, UserError) and job.interrupted.is_set()
            if not expected and not isinstance(error, Cancelled):
                self._on_error(error)
            job.set_exception(error)
        else:
            job.set_result(result)


def start_task(work: Callable[[OnProgress], _Result]) -> Job[_Result]:
    """Run one piece of work on a worker of its own. Whoever takes the result gets its error."""
    worker = Worker("task", lambda _: None)
    job: Job[_Result] = worker.submit(lambda job: work(job.report))
    worker.stop_when_idle()
    return job


def wait_for_workers(seconds: float | None = None) -> list[str]:
    """For after the window has gone. Returns the names of the threads that have not ended."""
    for thread in (threads := list(_threads)):
        thread.join(seconds)
    return [thread.name for thread in threads if thread.is_alive()]

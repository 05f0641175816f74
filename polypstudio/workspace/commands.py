"""Runs the user's commands one after another, without ever blocking the workspace's thread.

A command that asks a question or waits for long work is a coroutine. It is suspended meanwhile, so
no event loop runs inside it, and later commands wait their turn.
"""

import types
from collections import deque
from collections.abc import Callable, Coroutine, Generator
from concurrent.futures import Future
from typing import Any, TypeAlias, TypeVar

from psygnal import EmitLoopError

from polypstudio.jobs.worker import Cancelled
from polypstudio.workspace.interfaces import Runner

_Result = TypeVar("_Result")
Command: TypeAlias = Callable[[], object]
"""A function or a coroutine function, with no arguments."""


@types.coroutine
def result_of(future: Future[_Result]) -> Generator[Future[_Result], None, _Result]:
    """Await a future from within a command."""
    if not future.done():
        yield future
    return future.result()


class CommandQueue:
    """The command that is running, and those that wait for it."""

    def __init__(self, runner: Runner, on_error: Callable[[BaseException], None]) -> None:
        self._runner, self._on_error = runner, on_error
        self._waiting: deque[Command] = deque()
        self.busy = False

    def submit(self, command: Command) -> None:
        """If nothing else is running, the command runs now, as far as its first wait."""
        self._waiting.append(command)
        if not self.busy:
            self.busy = True
            self._resume(self._run_all())

    async def _run_all(self) -> None:
        try:
            while self._waiting:
                try:
                    if isinstance(result := self._waiting.popleft()(), Coroutine):
                        await result
                except Cancelled:
                    pass
                except EmitLoopError as error:
                    self._on_error(error.__cause__ or error)
                except Exception as error:
                    self._on_error(error)
        finally:
            self.busy = False

    def _resume(self, running: Coroutine[Future[Any], None, None]) -> None:
        try:
            future = running.send(None)
        except StopIteration:
            return
        future.add_done_callback(lambda _: self._runner.post(lambda: self._resume(running)))

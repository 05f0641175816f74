"""Runs the user's commands one after another, without ever blocking the workspace's thread.

A command that asks a question or waits for long work is a coroutine. It is suspended meanwhile, so
no event loop runs inside it, and later commands wait their turn.
"""

import types
from collections import deque
from collections.abc import Callable, Coroutine, Generator
from concurrent.futures import Future
from functools import partial
from pathlib import Path
from typing import Any, TypeAlias, TypeVar

from psygnal import EmitLoopError, Signal

from polypengine.progress import OnProgress
from polypstudio.jobs.worker import Cancelled
from polypstudio.log import explain
from polypstudio.project.database import SUFFIX
from polypstudio.workspace.interfaces import Asker, PathKind, Question, Runner

_Result = TypeVar("_Result")
Command: TypeAlias = Callable[[], object]
"""A function or a coroutine function, with no arguments."""
Condition: TypeAlias = Callable[[], object]
"""Says whether something is still true. It is asked often, so it must be quick."""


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


class CommandHost:
    """Runs commands, and lets them ask the user, tell the user and wait for long work."""

    about_to_act = Signal()
    """Whoever holds something half drawn or half typed should keep it or drop it now."""
    acted = Signal()
    """A command has ended, so what is enabled or ticked may have changed."""
    notice = Signal(str, object)
    """Something that the user must not miss, but need not answer.

    It goes when the project closes. One that can become untrue sooner comes with a `Condition`.
    """
    hint = Signal(str)
    """Why a key did nothing, or what it did. It is shown for a moment."""

    def __init__(self, asker: Asker, runner: Runner) -> None:
        self.asker, self.runner = asker, runner
        self.is_working = False
        """Whether a command is waiting for long work, rather than for the user."""
        self._commands = CommandQueue(runner, lambda error: asker.tell(explain(error)))

    @property
    def busy(self) -> bool:
        return self._commands.busy

    def act(self, command: Command, *, mid_edit: bool = False) -> None:
        """Run a command in its turn. Its errors are told to the user, and Cancel just ends it.

        Whatever is half drawn or half typed is settled first, unless the command is ``mid_edit``.
        """
        if not mid_edit:
            self.about_to_act.emit()
        self._commands.submit(command)
        self._commands.submit(self.acted.emit)

    async def ask(self, question: Question[_Result]) -> _Result | None:
        return await result_of(self.asker.ask(question))

    async def choose_path(self, kind: PathKind, title: str, suggestion: Path) -> Path | None:
        """A new project's file is returned, if it exists, only when the user would replace it."""
        path = await result_of(self.asker.choose_path(kind, title, suggestion))
        if path and kind == PathKind.NEW_PROJECT and path.suffix.lower() != SUFFIX:
            path = path.with_name(path.name + SUFFIX)
            question = Question(f"{path.name} already exists.", {True: "Replace it"}, cautious=True)
            if path.exists() and not await self.ask(question):
                return None
        return path

    async def run(self, title: str, work: Callable[[OnProgress], _Result]) -> _Result:
        """Do long work on another thread. Raises its error, or `Cancelled`."""
        self.is_working = True
        try:
            return await result_of(self.runner.run(title, work))
        finally:
            self.is_working = False

    def post_notice(self, text: str, holds: Condition = lambda: True) -> None:
        """`notice`, from any thread."""
        self.runner.post(partial(self.notice.emit, text, holds))

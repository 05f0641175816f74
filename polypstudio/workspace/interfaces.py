"""The two things that a workspace needs from its host: a user to ask, and a way to run work.

The window supplies both. So does a script or a test, which is how the rules run with no window.
"""

from collections.abc import Callable, Mapping
from concurrent.futures import Future
from dataclasses import dataclass
from enum import Enum, auto
from pathlib import Path
from typing import Generic, Protocol, TypeVar

from polypengine.progress import OnProgress

_Answer = TypeVar("_Answer")
_Result = TypeVar("_Result")


@dataclass(frozen=True)
class Question(Generic[_Answer]):
    """Something that the user must decide before a command goes on."""

    text: str
    answers: Mapping[_Answer, str]
    """Each answer with its label. The first is the default."""
    cancel: str = "Cancel"
    as_list: bool = False
    """Whether the answers are items to pick from, rather than buttons."""
    cautious: bool = False
    """Whether every answer loses something, so that cancelling is the default."""


class PathKind(Enum):
    """What the user is asked to pick from the disk."""

    NEW_PROJECT = auto()
    PROJECT = auto()
    FOLDER = auto()


class Asker(Protocol):
    """The user, as the workspace sees them. Each future gives None if they cancel."""

    def ask(self, question: Question[_Answer]) -> Future[_Answer | None]: ...

    def choose_path(self, kind: PathKind, title: str, suggestion: Path) -> Future[Path | None]: ...

    def tell(self, problem: str) -> None: ...


class Runner(Protocol):
    """The thread that the workspace lives on, and long work beside it."""

    def run(self, title: str, work: Callable[[OnProgress], _Result]) -> Future[_Result]:
        """Start work that the user waits for, with progress and Cancel."""

    def post(self, callback: Callable[[], object], seconds: float = 0) -> None:
        """Call this on the workspace's thread, after a delay. Any thread may ask."""


class Timer:
    """Calls one function on the workspace's thread, once for any number of requests."""

    def __init__(self, runner: Runner, callback: Callable[[], object]) -> None:
        self._runner, self._callback = runner, callback
        self._pending: object | None = None

    def restart(self, seconds: float) -> None:
        self._pending = token = object()
        self._runner.post(lambda: self._fire(token), seconds)

    def start(self, seconds: float) -> None:
        """Like `restart`, but a call that is already due stays due."""
        if self._pending is None:
            self.restart(seconds)

    def stop(self) -> None:
        self._pending = None

    def _fire(self, token: object) -> None:
        if token is self._pending:
            self._pending = None
            self._callback()

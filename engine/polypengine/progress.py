"""How long work reports its progress."""

from collections.abc import Callable
from typing import NamedTuple, TypeAlias


class Progress(NamedTuple):
    stage: str
    done: int
    total: int
    loss: float | None = None
    terms: dict[str, float] | None = None
    """The parts of the loss, by name."""


OnProgress: TypeAlias = Callable[[Progress], None]
"""Called after each unit of work. An exception that it raises cancels the work."""


def ignore_progress(progress: Progress) -> None:
    """The default `OnProgress`."""

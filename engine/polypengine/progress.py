"""Progress reports from long jobs."""

from collections.abc import Callable
from enum import Enum
from typing import NamedTuple, TypeAlias


class Progress(NamedTuple):
    """How far the current stage of a long job has got."""

    stage: str
    """A caption for people to read."""
    done: int
    total: int
    loss: float | None = None
    terms: dict[str, float] | None = None
    """The parts of the loss, by name."""
    stage_id: Enum | None = None
    """Identifies the stage, in jobs whose callers need to tell stages apart."""


OnProgress: TypeAlias = Callable[[Progress], None]
"""Called after each unit of work. An exception that it raises cancels the work."""


def ignore_progress(progress: Progress) -> None:
    """The default `OnProgress`."""

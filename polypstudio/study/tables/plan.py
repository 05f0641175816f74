"""What a table would change, and what did not match."""

from dataclasses import dataclass, field
from typing import NamedTuple

from polypstudio.formatting import counted
from polypstudio.project.rows import Change


class Difference(NamedTuple):
    """One value that the table would change."""

    row: str
    subject: str
    field: str
    before: str
    after: str


class Problem(NamedTuple):
    """A row, or one cell of it, that is not taken, and why."""

    row: str
    cause: str


@dataclass
class TablePlan:
    """What a table would do to the project. An empty cell never erases a value."""

    rows: int = 0
    matched: int = 0
    """Rows of which at least one value is taken, or is stored already."""
    differences: list[Difference] = field(default_factory=list)
    problems: list[Problem] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    change: Change = field(default_factory=lambda: Change("read a table", ()))

    def summary(self) -> str:
        return (
            f"{self.matched:,} of {counted(self.rows, 'row')} matched, with "
            f"{counted(len(self.differences), 'change')} and "
            f"{counted(len(self.problems), 'problem')}."
        )

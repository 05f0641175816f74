"""Undo and redo, for every kind of change."""

from collections import deque
from dataclasses import replace

from polypstudio.project.rows import Change
from polypstudio.project.store import Project

_STEPS = 5000


class History:
    """The undo and redo stacks. A method returns what it applied, or raises and does nothing."""

    def __init__(self, project: Project) -> None:
        self._project = project
        self._done: deque[Change] = deque(maxlen=_STEPS)
        self._undone: list[Change] = []

    @property
    def next_undo(self) -> Change | None:
        return self._done[-1] if self._done else None

    @property
    def next_redo(self) -> Change | None:
        return self._undone[-1] if self._undone else None

    def do(self, change: Change, reviewer: str) -> Change | None:
        if not change.row_changes:
            return None
        self._project.apply(change, reviewer)
        self._done.append(change)
        self._undone.clear()
        return change

    def forget(self) -> None:
        self._done.clear()
        self._undone.clear()

    def undo(self, reviewer: str) -> Change | None:
        if not self._done:
            return None
        change = self._done[-1].inverse()
        self._project.apply(change, reviewer)
        self._undone.append(self._done.pop())
        return change

    def redo(self, reviewer: str) -> Change | None:
        if not self._undone:
            return None
        change = replace(self._undone[-1], tool=f"redo {self._undone[-1].tool}")
        self._project.apply(change, reviewer)
        self._done.append(self._undone.pop())
        return change

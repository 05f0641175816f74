"""Undo and redo, for every kind of change."""

from collections import deque
from dataclasses import replace
from functools import cached_property
from itertools import takewhile

from polypstudio.project.rows import Change, FrameRow, MaskRow, RowChange
from polypstudio.project.store import Project

_STEPS = 5000


class UndoStep:
    """What one undo takes back: a change, with all that followed from it."""

    def __init__(self, change: Change) -> None:
        self.change = change

    @cached_property
    def frames(self) -> set[tuple[str, int] | None]:
        return {_frame_of(row_change) for row_change in self.change.row_changes}

    def add(self, row_changes: list[RowChange]) -> None:
        """A row that changes again keeps its first ``before``."""
        for new in row_changes:
            key = _key_of(new)
            self._rows[key] = RowChange(self._rows.get(key, new).before, new.after)
            self.frames.add(_frame_of(new))
        rows = tuple(one for one in self._rows.values() if one.before or one.after)
        self.change = replace(self.change, row_changes=rows)

    @cached_property
    def _rows(self) -> dict[tuple[object, ...], RowChange]:
        return {_key_of(row_change): row_change for row_change in self.change.row_changes}


class History:
    """The undo and redo stacks. A method returns what it applied, or raises and does nothing."""

    def __init__(self, project: Project) -> None:
        self._project = project
        self._done: deque[UndoStep] = deque(maxlen=_STEPS)
        self._undone: list[UndoStep] = []

    @property
    def last_step(self) -> UndoStep | None:
        return self._done[-1] if self._done else None

    @property
    def next_undo(self) -> Change | None:
        return self._done[-1].change if self._done else None

    @property
    def next_redo(self) -> Change | None:
        return self._undone[-1].change if self._undone else None

    def holds(self, step: UndoStep) -> bool:
        """Whether the step is done, and not undone."""
        return step in reversed(self._done)

    def do(self, change: Change, reviewer: str) -> Change | None:
        if not change.row_changes:
            return None
        self._project.apply(change, reviewer)
        self._done.append(UndoStep(change))
        self._undone.clear()
        return change

    def extend(self, cause: UndoStep, change: Change, reviewer: str) -> Change | None:
        """Apply a change of frames and masks as part of the earlier step that caused it.

        Steps are undone in order, so a frame that a later step has touched joins that step instead.
        A frame that Redo would change is left alone.
        """
        later = list(takewhile(lambda step: step is not cause, reversed(self._done)))
        shares: dict[UndoStep, list[RowChange]] = {}
        for row_change in change.row_changes if len(later) < len(self._done) else ():
            frame = _frame_of(row_change)
            if not any(frame in step.frames for step in self._undone):
                owner = next((step for step in later if frame in step.frames), cause)
                shares.setdefault(owner, []).append(row_change)
        if not shares:
            return None
        change = replace(change, row_changes=tuple(c for share in shares.values() for c in share))
        self._project.apply(change, reviewer)
        for step, share in shares.items():
            step.add(share)
        return change

    def forget(self) -> None:
        self._done.clear()
        self._undone.clear()

    def undo(self, reviewer: str) -> Change | None:
        if not self._done:
            return None
        change = self._done[-1].change.inverse()
        self._project.apply(change, reviewer)
        self._undone.append(self._done.pop())
        return change

    def redo(self, reviewer: str) -> Change | None:
        if not self._undone:
            return None
        step = self._undone[-1]
        change = replace(step.change, tool=f"redo {step.change.tool}")
        self._project.apply(change, reviewer)
        self._done.append(self._undone.pop())
        return change


def _frame_of(row_change: RowChange) -> tuple[str, int] | None:
    row = row_change.before or row_change.after
    return (row.recording, row.frame) if isinstance(row, FrameRow | MaskRow) else None


def _key_of(row_change: RowChange) -> tuple[object, ...]:
    row = row_change.before or row_change.after
    assert row is not None
    return row.TABLE, *(getattr(row, name) for name in row.KEY)

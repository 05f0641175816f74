"""What a person says of stretches of time. None of it checks a frame or touches a mask."""

import uuid
from collections.abc import Iterable, Sequence
from dataclasses import replace

from polypengine.assist.findings import Finding
from polypengine.assist.poor_frames import POOR_KINDS, Stretch
from polypengine.errors import UserError
from polypstudio.editing.frames import Desk, new_lesion
from polypstudio.project.rows import (
    ACCEPTED,
    LANDMARKS,
    REJECTED,
    SIGHTED,
    Change,
    FrameRow,
    Lesion,
    Mark,
    Origin,
    State,
    Swap,
)
from polypstudio.project.store import Project


def _mark(
    desk: Desk, kind: str, first: int, last: int, best: int, lesion: str | None = None
) -> Mark:
    return Mark(str(uuid.uuid4()), desk.row.uuid, kind, first, last, best, lesion, desk.reviewer)


def _verdicts(
    desk: Desk, items: Sequence[Finding | Mark], kind: str, lesion: str | None
) -> list[Swap]:
    """A new verdict replaces an old one. A lesion that was nothing but the old one goes with it."""
    swaps, changed = [], [item for item in items if isinstance(item, Mark)]
    for item in items:
        if isinstance(item, Mark):
            swaps.append(
                Swap(item, replace(item, kind=kind, lesion=lesion, reviewer=desk.reviewer))
            )
        else:
            swaps.append(Swap(None, _mark(desk, kind, item.first, item.last, item.best, lesion)))
    in_use = {mark.lesion for mark in desk.project.marks(desk.row.uuid) if mark not in changed}
    spans = desk.project.spans(desk.row.uuid)
    for key in {mark.lesion for mark in changed} - in_use - {lesion}:
        old = desk.project.lesion(key)
        if (
            old
            and not spans[old.uuid][2]
            and old == Lesion(old.uuid, old.recording, old.number, old.colour)
        ):
            swaps.append(Swap(old, None))
    return [swap for swap in swaps if swap.before != swap.after]


def accept(desk: Desk, items: Sequence[Finding | Mark], lesion: str | None = None) -> Change:
    """As views of ``lesion``; or else of the one whose masks they hold, or of a new one."""
    made = []
    if lesion is None:
        sql = "SELECT lesion FROM masks WHERE recording = ? AND frame BETWEEN ? AND ? "
        sql += "ORDER BY area DESC LIMIT 1"
        drawn = [
            row[0]
            for item in items
            for row in desk.project.query(sql, desk.row.uuid, item.first, item.last)
        ]
        made = [] if drawn else [new_lesion(desk.project, desk.row.uuid)]
        lesion = drawn[0] if drawn else made[0].uuid
    swaps = (*(Swap(None, one) for one in made), *_verdicts(desk, items, ACCEPTED, lesion))
    return Change("accept a finding", swaps, desk.row.uuid, items[0].best)


def reject(desk: Desk, items: Sequence[Finding | Mark]) -> Change:
    return Change(
        "reject a finding",
        tuple(_verdicts(desk, items, REJECTED, None)),
        desk.row.uuid,
        items[0].best,
    )


def sight(desk: Desk, index: int, *, is_first: bool) -> tuple[str, Change]:
    """Mark a lesion's first or last frame. Returns the lesion too, which may be new."""
    marks = desk.project.marks(desk.row.uuid, SIGHTED)
    own = [mark for mark in marks if mark.lesion == desk.selected]
    if is_first:
        old = next((mark for mark in own if index <= mark.last), None)
    else:
        old = next((mark for mark in reversed(own or marks) if mark.first <= index), None)
        if old is None:
            raise UserError("Mark the lesion's first frame before its last.")
    swaps = []
    if old is None:
        # A selected lesion whose stretch is over is not the one that starts here.
        lesion = None if own else desk.selected
        if lesion is None:
            swaps.append(Swap(None, made := new_lesion(desk.project, desk.row.uuid)))
            lesion = made.uuid
        mark = _mark(desk, SIGHTED, index, index, index, lesion)
    else:
        first, last = (index, old.last) if is_first else (old.first, index)
        mark = replace(old, first=first, last=last, best=(first + last) // 2)
    swaps += [Swap(old, mark)] * (old != mark)
    # A sweeping "no polyp" gives way to someone who has now seen one there.
    where = "recording = ? AND frame BETWEEN ? AND ? AND state = ? AND origin = ?"
    values = desk.row.uuid, mark.first, mark.last, State.NO_POLYP, Origin.APPROVED_IN_BULK
    swaps += [Swap(frame, None) for frame in desk.project.select(FrameRow, where, *values)]
    assert mark.lesion is not None
    return mark.lesion, Change("mark a lesion's frames", tuple(swaps), desk.row.uuid, index)


def set_landmark(desk: Desk, kind: str, index: int) -> Change:
    """Setting it again on its own frame clears it."""
    marks = {mark.kind: mark for mark in desk.project.marks(desk.row.uuid, *LANDMARKS)}
    old = marks.get(kind)
    if old and old.first == index:
        return Change(f"clear the {kind} mark", (Swap(old, None),), desk.row.uuid, index)
    frames = {**{name: mark.first for name, mark in marks.items()}, kind: index}
    if len(frames) == 2 and frames["exit"] <= frames["caecum"]:
        raise UserError("The exit must come after the caecum.")
    new = (
        replace(old, first=index, last=index, best=index)
        if old
        else _mark(desk, kind, index, index, index)
    )
    return Change(f"mark the {kind}", (Swap(old, new),), desk.row.uuid, index)


def mark_poor(desk: Desk, stretches: Iterable[Stretch]) -> Change:
    covered = desk.project.marked(desk.row, *POOR_KINDS)
    new = [
        _mark(desk, kind, first, last, first)
        for kind, first, last in stretches
        if not covered[first : last + 1].all()
    ]
    return Change("mark poor stretches", tuple(Swap(None, mark) for mark in new), desk.row.uuid)


def clear(project: Project, recording: str, frames: range) -> Change:
    """Remove every mark that touches these frames."""
    marks = [
        m for m in project.marks(recording) if m.first < frames.stop and m.last >= frames.start
    ]
    return Change("clear marks", tuple(Swap(mark, None) for mark in marks), recording, frames[0])

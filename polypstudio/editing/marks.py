"""What a person says of stretches of time. None of it checks a frame or touches a mask."""

import uuid
from collections.abc import Iterable, Sequence
from dataclasses import replace

from polypengine.errors import UserError
from polypengine.review.findings import Finding
from polypengine.review.poor_frames import Stretch
from polypstudio.editing.context import EditContext, new_lesion
from polypstudio.project.policy import FramePolicy
from polypstudio.project.rows import (
    ACCEPTED,
    LANDMARKS,
    REJECTED,
    SIGHTED,
    Change,
    Lesion,
    Mark,
    RowChange,
)
from polypstudio.project.store import Project


def _mark(
    context: EditContext, kind: str, first: int, last: int, best: int, lesion: str | None = None
) -> Mark:
    return Mark(
        str(uuid.uuid4()), context.row.uuid, kind, first, last, best, lesion, context.reviewer
    )


def _verdicts(
    context: EditContext, items: Sequence[Finding | Mark], kind: str, lesion: str | None
) -> list[RowChange]:
    """A new verdict replaces an old one. A lesion that was nothing but the old one goes with it."""
    row_changes, changed = [], [item for item in items if isinstance(item, Mark)]
    for item in items:
        if isinstance(item, Mark):
            row_changes.append(
                RowChange(item, replace(item, kind=kind, lesion=lesion, reviewer=context.reviewer))
            )
        else:
            row_changes.append(
                RowChange(None, _mark(context, kind, item.first, item.last, item.best, lesion))
            )
    in_use = {
        mark.lesion for mark in context.project.marks(context.row.uuid) if mark not in changed
    }
    spans = context.project.spans(context.row.uuid)
    for key in {mark.lesion for mark in changed} - in_use - {lesion}:
        old = context.project.lesion(key)
        if (
            old
            and not spans[old.uuid][2]
            and old == Lesion(old.uuid, old.recording, old.number, old.colour)
        ):
            row_changes.append(RowChange(old, None))
    return [row_change for row_change in row_changes if row_change.before != row_change.after]


def accept(
    context: EditContext, items: Sequence[Finding | Mark], lesion: str | None = None
) -> Change:
    """As views of ``lesion``; or else of the one whose masks they hold, or of a new one."""
    made = []
    if lesion is None:
        largest = (context.project.largest_lesion(context.row.uuid, i.first, i.last) for i in items)
        drawn = [key for key in largest if key]
        made = [] if drawn else [new_lesion(context.project, context.row.uuid)]
        lesion = drawn[0] if drawn else made[0].uuid
    row_changes = (
        *(RowChange(None, one) for one in made),
        *_verdicts(context, items, ACCEPTED, lesion),
    )
    return Change("accept a finding", row_changes, context.row.uuid, items[0].best)


def reject(context: EditContext, items: Sequence[Finding | Mark]) -> Change:
    return Change(
        "reject a finding",
        tuple(_verdicts(context, items, REJECTED, None)),
        context.row.uuid,
        items[0].best,
    )


def sight(context: EditContext, index: int, *, is_first: bool) -> tuple[str, Change]:
    """Mark a lesion's first or last frame. Returns the lesion too, which may be new."""
    marks = context.project.marks(context.row.uuid, SIGHTED)
    own = [mark for mark in marks if mark.lesion == context.selected]
    if is_first:
        old = next((mark for mark in own if index <= mark.last), None)
    else:
        old = next((mark for mark in reversed(own or marks) if mark.first <= index), None)
        if old is None:
            raise UserError("Mark the lesion's first frame before its last.")
    row_changes = []
    if old is None:
        # A selected lesion whose stretch is over is not the one that starts here.
        lesion = None if own else context.selected
        if lesion is None:
            row_changes.append(
                RowChange(None, made := new_lesion(context.project, context.row.uuid))
            )
            lesion = made.uuid
        mark = _mark(context, SIGHTED, index, index, index, lesion)
    else:
        first, last = (index, old.last) if is_first else (old.first, index)
        mark = replace(old, first=first, last=last, best=(first + last) // 2)
    row_changes += [RowChange(old, mark)] * (old != mark)
    policy = FramePolicy.of(context.project, context.row)
    within = context.project.frames(context.row.uuid, range(mark.first, mark.last + 1))
    row_changes += [RowChange(f, None) for f in within if policy.reverts_when_lesion_marked(f)]
    assert mark.lesion is not None
    return mark.lesion, Change(
        "mark a lesion's frames", tuple(row_changes), context.row.uuid, index
    )


def set_landmark(context: EditContext, kind: str, index: int) -> Change:
    """Setting it again on its own frame clears it."""
    marks = {mark.kind: mark for mark in context.project.marks(context.row.uuid, *LANDMARKS)}
    old = marks.get(kind)
    if old and old.first == index:
        return Change(f"clear the {kind} mark", (RowChange(old, None),), context.row.uuid, index)
    frames = {**{name: mark.first for name, mark in marks.items()}, kind: index}
    if len(frames) == 2 and frames["exit"] <= frames["caecum"]:
        raise UserError("The exit must come after the caecum.")
    new = (
        replace(old, first=index, last=index, best=index)
        if old
        else _mark(context, kind, index, index, index)
    )
    return Change(f"mark the {kind}", (RowChange(old, new),), context.row.uuid, index)


def mark_poor(context: EditContext, stretches: Iterable[Stretch]) -> Change:
    covered = FramePolicy.of(context.project, context.row).poor
    new = [
        _mark(context, kind, first, last, first)
        for kind, first, last in stretches
        if not covered[first : last + 1].all()
    ]
    return Change(
        "mark poor stretches", tuple(RowChange(None, mark) for mark in new), context.row.uuid
    )


def clear(project: Project, recording: str, frames: range) -> Change:
    """Remove every mark that touches these frames."""
    marks = [
        m for m in project.marks(recording) if m.first < frames.stop and m.last >= frames.start
    ]
    return Change(
        "clear marks", tuple(RowChange(mark, None) for mark in marks), recording, frames[0]
    )

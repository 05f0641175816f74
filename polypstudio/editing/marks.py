"""What a person says of stretches of time. None of it checks a frame or changes a mask."""

import uuid
from collections.abc import Iterable, Sequence
from dataclasses import replace

from polypengine.errors import UserError
from polypengine.review.findings import Finding
from polypengine.review.poor_frames import Stretch
from polypstudio.editing.context import EditContext, new_lesion
from polypstudio.project.rows import (
    ACCEPTED,
    LANDMARKS,
    REJECTED,
    SIGHTED,
    Change,
    FrameRow,
    Lesion,
    Mark,
    RowChange,
)

_PASSAGE = ACCEPTED, SIGHTED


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
    row_changes += tuple(_reverted(context, row_changes))
    return Change("accept a finding", row_changes, context.row.uuid, items[0].best)


def reject(context: EditContext, items: Sequence[Finding | Mark]) -> Change:
    return Change(
        "reject a finding",
        tuple(_verdicts(context, items, REJECTED, None)),
        context.row.uuid,
        items[0].best,
    )


def sight(context: EditContext, index: int, *, is_first: bool) -> tuple[str, Change]:
    """Make this a lesion's first or last frame. Returns the lesion too, which may be new."""
    row_changes = []
    if moved := _passage_marks(context, index, is_first):
        lesion = moved[0].lesion
        for old in moved:
            first, last = (index, old.last) if is_first else (old.first, index)
            best = (first + last) // 2 if old.kind == SIGHTED else min(max(old.best, first), last)
            row_changes.append(RowChange(old, replace(old, first=first, last=last, best=best)))
    elif not is_first:
        raise UserError("Mark the lesion's first frame before its last.")
    else:
        # A selected lesion whose passage is over is not the one that starts here.
        is_over = any(m.lesion == context.selected for m in context.visible_marks(*_PASSAGE))
        lesion = (None if is_over else context.selected) or _only_lesion(context, index)
        if lesion is None:
            made = new_lesion(context.project, context.row.uuid)
            row_changes, lesion = [RowChange(None, made)], made.uuid
        row_changes.append(RowChange(None, _mark(context, SIGHTED, index, index, index, lesion)))
    row_changes += _reverted(context, row_changes)
    row_changes = [change for change in row_changes if change.before != change.after]
    assert lesion is not None
    return lesion, Change("mark a lesion's frames", tuple(row_changes), context.row.uuid, index)


def _only_lesion(context: EditContext, index: int) -> str | None:
    rows = (
        context.project.mask_rows(context.row.uuid, index) if context.visible_frame(index) else []
    )
    return rows[0].lesion if len(rows) == 1 else None


def _passage_marks(context: EditContext, index: int, is_first: bool) -> list[Mark]:
    """The marks of one lesion whose first or last frame should move to ``index``."""
    marks = context.visible_marks(*_PASSAGE)
    own = [mark for mark in marks if mark.lesion == context.selected]
    if is_first and context.selected and not own:
        return []  # the user chose a lesion that has no passage yet
    here = [mark for mark in marks if mark.first <= index <= mark.last]
    if is_first:
        nearest = [mark for mark in own if index <= mark.last][:1]
    else:
        unfinished = own or [mark for mark in marks if mark.kind == SIGHTED]
        nearest = [mark for mark in unfinished if mark.first <= index][-1:]
    for chosen in (nearest, here[-1:]) if own else (here[-1:], nearest):
        if chosen:
            return [mark for mark in here if mark.lesion == chosen[0].lesion] or chosen
    return []


def _reverted(context: EditContext, row_changes: Sequence[RowChange]) -> list[RowChange]:
    """The changes that take back the labels which these new passages contradict."""
    policy = context.policy()
    frames: dict[int, FrameRow] = {}
    for _, mark in row_changes:
        if isinstance(mark, Mark):
            within = context.project.frames(context.row.uuid, range(mark.first, mark.last + 1))
            frames |= {f.frame: f for f in within if policy.reverts_when_lesion_marked(f)}
    return [RowChange(frame, None) for frame in frames.values()]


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
    covered = context.policy().poor
    new = [
        _mark(context, kind, first, last, first)
        for kind, first, last in stretches
        if not covered[first : last + 1].all()
    ]
    return Change(
        "mark poor stretches", tuple(RowChange(None, mark) for mark in new), context.row.uuid
    )


def clear(context: EditContext, frames: range) -> Change:
    """Remove every mark in view that touches these frames."""
    marks = [m for m in context.visible_marks() if m.first < frames.stop and m.last >= frames.start]
    row_changes = tuple(RowChange(mark, None) for mark in marks)
    return Change("clear marks", row_changes, context.row.uuid, frames[0])

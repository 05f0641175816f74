"""What a person says of stretches of time. None of it checks a frame or changes a checked mask."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from polypengine.errors import UserError
from polypengine.review.poor_frames import Stretch
from polypstudio.editing.context import EditContext, new_lesion
from polypstudio.editing.mark_edit import (
    NO_DETECTIONS,
    MarkEdit,
    ShownDetections,
    Span,
    has_record,
    new_mark,
)
from polypstudio.project.procedure_clock import landmarks
from polypstudio.project.rows import (
    ACCEPTED,
    LANDMARKS,
    REJECTED,
    SIGHTED,
    Change,
    Mark,
    RowChange,
)
from polypstudio.project.store import Project

_PASSAGE = ACCEPTED, SIGHTED
_LIGHTS = "white_light", "narrow_band"


def _to_judge(edit: MarkEdit, items: Sequence[Span], part: range | None) -> list[Mark]:
    taken = [edit.take(item) for item in items]
    return [edit.part(mark, part) for mark in taken] if part else taken


def accept(
    context: EditContext,
    items: Sequence[Span],
    lesion: str | None = None,
    *,
    part: range | None = None,
    detections: ShownDetections = NO_DETECTIONS,
) -> Change:
    """Accept findings as ``lesion``, or else as the one whose masks they hold, or a new one.

    With a ``part``, which must overlap each item, the frames outside it keep the verdict they had.
    """
    edit = MarkEdit(context, detections)
    judged = _to_judge(edit, items, part)
    largest = (context.project.largest_lesion(context.row.uuid, m.first, m.last) for m in judged)
    if (lesion := lesion or next(filter(None, largest), None)) is None:
        edit.new_lesions.append(new_lesion(context.project, context.row.uuid))
        lesion = edit.new_lesions[0].uuid
    for mark in judged:
        edit.put(replace(mark, kind=ACCEPTED, lesion=lesion, reviewer=context.reviewer, reason=""))
    return edit.change("accept a finding", judged[0].best)


def reject(
    context: EditContext,
    items: Sequence[Span],
    *,
    part: range | None = None,
    detections: ShownDetections = NO_DETECTIONS,
    reason: str | None = None,
) -> Change:
    """A lesion that was nothing but these findings and its unchecked masks goes with them."""
    edit = MarkEdit(context, detections)
    judged = _to_judge(edit, items, part)
    lesions = {mark.lesion for mark in judged if mark.lesion}
    judged = [replace(mark, reason=reason) if reason else mark for mark in judged]
    rejected = [
        edit.put(replace(mark, kind=REJECTED, lesion=None, reviewer=context.reviewer))
        for mark in judged
    ]
    for mark in rejected if part else ():
        edit.make_room(
            mark, lambda other: other.lesion in lesions and context.reader.sees_mark(other)
        )
    return edit.change("reject part of a finding" if part else "reject a finding", judged[0].best)


def together(project: Project, changes: Sequence[Change]) -> Change:
    """One change from those of several files. A lesion that they leave nothing of goes too."""
    row_changes = [row_change for change in changes for row_change in change.row_changes]
    olds, news = ({pair[side] for pair in row_changes} for side in (0, 1))
    before, after = ({row.lesion for row in rows if isinstance(row, Mark)} for rows in (olds, news))
    for key in sorted(filter(None, before - after)) if len(changes) > 1 else ():
        masks = (row for file in project.shows_in(key) for row in project.lesion_masks(key, file))
        lesion, is_gone = project.lesion(key), olds.issuperset([*project.lesion_marks(key), *masks])
        if lesion and is_gone and lesion not in olds and not has_record(lesion):
            row_changes.append(RowChange(lesion, None))
    return replace(changes[0], row_changes=tuple(row_changes))


def sight_across_cut(
    before: EditContext, context: EditContext, index: int
) -> tuple[str, Change] | None:
    """Make this the last frame of a lesion whose first was marked in the file ``before``.

    None if the mark belongs to a lesion of this file, or no lesion there has been left open.
    """
    earlier = before.visible_marks(*_PASSAGE)
    own = [mark for mark in earlier if mark.lesion == context.selected]
    left_open = own or [
        mark for mark in earlier if mark.kind == SIGHTED and mark.first == mark.last
    ]
    if _passage_marks(context, index, is_first=False) or not left_open:
        return None
    mark, edits = left_open[-1], [MarkEdit(context), MarkEdit(before)]
    assert mark.lesion is not None
    edits[0].put(new_mark(context, SIGHTED, 0, index, index // 2, mark.lesion))
    edits[1].put(replace(mark, last=before.row.frame_count - 1))
    changes = [edit.change("mark a lesion's frames", index) for edit in edits]
    return mark.lesion, together(context.project, changes)


def sight(context: EditContext, index: int, *, is_first: bool) -> tuple[str, Change]:
    """Make this a lesion's first or last frame. Returns the lesion too, which may be new."""
    edit = MarkEdit(context)
    if moved := _passage_marks(context, index, is_first):
        lesion = moved[0].lesion
        for old in moved:
            first, last = (index, old.last) if is_first else (old.first, index)
            best = (first + last) // 2 if old.kind == SIGHTED else min(max(old.best, first), last)
            edit.put(replace(old, first=first, last=last, best=best))
    elif not is_first:
        raise UserError("Mark the lesion's first frame before its last.")
    else:
        # A selected lesion whose passage is over is not the one that starts here.
        is_over = any(m.lesion == context.selected for m in context.visible_marks(*_PASSAGE))
        lesion = (None if is_over else context.selected) or _only_lesion(context, index)
        if lesion is None:
            edit.new_lesions.append(new_lesion(context.project, context.row.uuid))
            lesion = edit.new_lesions[0].uuid
        edit.put(new_mark(context, SIGHTED, index, index, index, lesion))
    assert lesion is not None
    return lesion, edit.change("mark a lesion's frames", index)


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


def set_landmark(context: EditContext, kind: str, index: int) -> Change:
    """A procedure has one of each, in any of its files. Setting it on its own frame clears it."""
    project, here = context.project, context.row.uuid
    place = {r.uuid: n for n, r in enumerate(project.procedure_recordings(context.row.procedure))}
    marks = [mark for file in place for mark in project.marks(file, *LANDMARKS)]
    old = [RowChange(mark, None) for mark in marks if mark.kind == kind]
    if any((mark.kind, mark.recording, mark.first) == (kind, here, index) for mark in marks):
        return Change(f"clear the {kind} mark", tuple(old), here, index)
    new = new_mark(context, kind, index, index, index)
    ends = landmarks([*(mark for mark in marks if mark.kind != kind), new])
    order = {name: (place[mark.recording], mark.first) for name, mark in ends.items()}
    if len(order) == 2 and order["exit"] <= order["caecum"]:
        raise UserError("The exit must come after the caecum.")
    return Change(f"mark the {kind}", (*old, RowChange(None, new)), here, index)


def tag(context: EditContext, kind: str, frames: range) -> Change:
    """Say how a stretch was filmed, or take that back if all of it has this tag already.

    White light and narrow-band exclude each other.
    """
    taking_back = context.policy().marked(kind)[frames.start : frames.stop].all()
    replaced = _LIGHTS if kind in _LIGHTS and not taking_back else (kind,)
    row_changes = []
    for mark in context.project.marks(context.row.uuid, *replaced):
        if mark.first < frames.stop and mark.last >= frames.start:
            row_changes.append(RowChange(mark, None))
            for first, last in ((mark.first, frames.start - 1), (frames.stop, mark.last)):
                if first <= last:
                    rest = new_mark(context, mark.kind, first, last, first)
                    row_changes.append(RowChange(None, replace(rest, reviewer=mark.reviewer)))
    if not taking_back:
        new = new_mark(context, kind, frames[0], frames[-1], frames[0])
        row_changes.append(RowChange(None, new))
    tool = "remove a tag" if taking_back else "tag a stretch"
    return Change(tool, tuple(row_changes), context.row.uuid, frames[0])


def give_reason(rejected: Sequence[Mark], reason: str) -> Change:
    changes = (RowChange(m, replace(m, reason=reason)) for m in rejected if m.reason != reason)
    first = rejected[0]
    return Change("give a rejection's reason", tuple(changes), first.recording, first.best)


def mark_poor(context: EditContext, stretches: Iterable[Stretch]) -> Change:
    covered = context.policy().poor
    new = [
        new_mark(context, kind, first, last, first)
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

"""Commands on lesions: their records, and which masks are theirs."""

import uuid
from dataclasses import replace

from polypengine.errors import UserError
from polypengine.masks.packing import pack
from polypstudio.editing.context import new_lesion
from polypstudio.editing.records import RecordParser, merged
from polypstudio.project.record import LESION
from polypstudio.project.rows import Change, Lesion, MaskRow, RowChange
from polypstudio.project.store import Project


def add(project: Project, recording: str) -> tuple[Lesion, Change]:
    lesion = new_lesion(project, recording)
    return lesion, Change("add a lesion", (RowChange(None, lesion),), recording)


def edit(project: Project, lesion: Lesion, field: str, text: str) -> Change:
    """Set one field from what was typed. A value that is not in its list is added to the list."""
    parser = RecordParser(project)
    after = lesion.with_value(field, parser.parse(LESION, field, text))
    row_changes = parser.term_changes() + [RowChange(lesion, after)] * (after != lesion)
    return Change("edit the lesion's record", tuple(row_changes), lesion.recording)


def _all_masks(project: Project, lesion: Lesion) -> list[MaskRow]:
    recordings = sorted(project.shows_in(lesion.uuid))
    return [row for one in recordings for row in project.lesion_masks(lesion.uuid, one)]


def _moved(project: Project, rows: list[MaskRow], target: Lesion) -> list[RowChange]:
    """Give these masks to ``target``, joining them to any that it has in the same frames."""
    own = {(row.recording, row.frame): row for row in _all_masks(project, target)}
    row_changes = []
    for row in rows:
        moved, kept = replace(row, lesion=target.uuid), own.get((row.recording, row.frame))
        if kept and (frame := project.frame(row.recording, row.frame)):
            masks = project.masks(frame)
            moved = replace(kept, **pack(masks[row.lesion] | masks[target.uuid])._asdict())
        row_changes += [RowChange(row, None), RowChange(kept, moved)]
    return row_changes


def reassign(
    project: Project, lesion: Lesion, target: Lesion, frames: range, recording: str | None = None
) -> Change:
    """The frames are those of ``recording``, or else of the one that the lesion was made in."""
    rows = project.lesion_masks(lesion.uuid, recording or lesion.recording, frames)
    if not rows:
        raise UserError(f"{lesion.name} has no stored mask there")
    row_changes = tuple(_moved(project, rows, target))
    return Change("reassign", row_changes, rows[0].recording, rows[0].frame)


def split(project: Project, lesion: Lesion, index: int, recording: str | None = None) -> Change:
    """From this frame on, in later files too, it is another lesion with an empty record."""
    recording = recording or lesion.recording
    home = project.recording(recording)
    assert home is not None
    place = {row.uuid: n for n, row in enumerate(project.procedure_recordings(home.procedure))}

    def is_later(file: str, frame: int) -> bool:
        return (place[file], frame) >= (place[recording], index)

    rows, marks = _all_masks(project, lesion), project.lesion_marks(lesion.uuid)
    seen = [(row.recording, row.frame) for row in rows]
    seen += [(mark.recording, end) for mark in marks for end in (mark.first, mark.last)]
    if len({is_later(*one) for one in seen}) < 2:
        raise UserError(
            f"{lesion.name} must be seen both before this frame and from it on to be split here"
        )
    other = new_lesion(project, recording)
    later = [row for row in rows if is_later(row.recording, row.frame)]
    row_changes = [RowChange(None, other), *_moved(project, later, other)]
    for mark in marks:
        if is_later(mark.recording, mark.first):
            row_changes.append(RowChange(mark, replace(mark, lesion=other.uuid)))
        elif is_later(mark.recording, mark.last):
            rest = replace(
                mark,
                uuid=str(uuid.uuid4()),
                lesion=other.uuid,
                first=index,
                best=max(mark.best, index),
            )
            row_changes += [
                RowChange(mark, replace(mark, last=index - 1, best=min(mark.best, index - 1))),
                RowChange(None, rest),
            ]
    return Change("split a lesion", tuple(row_changes), recording, index)


def merge(project: Project, lesion: Lesion, target: Lesion) -> Change:
    """``target`` takes the masks and fills its record's gaps. What disagrees goes into its note."""
    together = {one.uuid for one in project.lesions(lesion.recording)}
    if target.uuid not in together or lesion.uuid == target.uuid:
        raise UserError("only two different lesions of one procedure can be merged")
    row_changes = _moved(project, _all_masks(project, lesion), target)
    row_changes += [
        RowChange(mark, replace(mark, lesion=target.uuid))
        for mark in project.lesion_marks(lesion.uuid)
    ]
    record = merged(project, target, lesion, lesion.name)
    row_changes += [RowChange(lesion, None), RowChange(target, record)]
    return Change("merge lesions", tuple(row_changes), lesion.recording)


def delete(project: Project, lesion: Lesion) -> Change:
    """A frame that had only this lesion becomes unreviewed: nobody has said that it is empty."""
    row_changes = [
        RowChange(lesion, None),
        *(RowChange(mark, None) for mark in project.lesion_marks(lesion.uuid)),
    ]
    for row in _all_masks(project, lesion):
        row_changes.append(RowChange(row, None))
        if len(project.mask_rows(row.recording, row.frame)) == 1:
            row_changes.append(RowChange(project.frame(row.recording, row.frame), None))
    return Change("delete a lesion", tuple(row_changes), lesion.recording)

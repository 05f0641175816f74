"""Commands on lesions: their records, and which masks are theirs."""

import re
import uuid
from dataclasses import replace
from typing import Any

from polypengine.errors import UserError
from polypengine.masks.packing import pack
from polypstudio.editing.context import new_lesion
from polypstudio.project.record import CHOICES, LABELS, MAX_SIZE_MM
from polypstudio.project.rows import Change, Lesion, Mark, MaskRow, RowChange, Term
from polypstudio.project.store import Project


def add(project: Project, recording: str) -> tuple[Lesion, Change]:
    lesion = new_lesion(project, recording)
    return lesion, Change("add a lesion", (RowChange(None, lesion),), recording)


def parse_size(text: str) -> float | None:
    """Millimetres as people type them: ``4``, ``4.5``, ``4,5`` or ``4 mm``."""
    if not text.strip():
        return None
    number = re.fullmatch(r"\s*(\d+(?:[.,]\d{1,2})?|[.,]\d{1,2})\s*(?:mm)?\s*", text, re.IGNORECASE)
    size = float(number[1].replace(",", ".")) if number else 0
    if not 0 < size <= MAX_SIZE_MM:
        raise UserError(
            f"{text!r} is not a size: give millimetres, above 0 and up to {MAX_SIZE_MM}"
        )
    return size


def edit(project: Project, lesion: Lesion, field: str, text: str) -> Change:
    """Set one field from what was typed. A value that is not in its list is added to the list."""
    value: Any = (
        parse_size(text) if field == "size_mm" else text if field == "note" else text.strip()
    )
    row_changes = []
    if field in CHOICES and value:
        listed = {choice.casefold(): choice for choice in project.choices(field)}
        if field == "paris" and f"0-{value}".casefold() in listed:
            value = f"0-{value}"  # people leave this out, as in "Is"
        if value.casefold() not in listed:
            row_changes.append(RowChange(None, Term(field, value)))
        value = listed.get(value.casefold(), value)
    if value != getattr(lesion, field):
        row_changes.append(RowChange(lesion, replace(lesion, **{field: value})))
    return Change("edit the lesion's record", tuple(row_changes), lesion.recording)


def _moved(project: Project, rows: list[MaskRow], target: Lesion) -> list[RowChange]:
    """Give these masks to ``target``, joining them to any that it has in the same frames."""
    own = {row.frame: row for row in project.lesion_masks(target.uuid)}
    row_changes = []
    for row in rows:
        moved = replace(row, lesion=target.uuid)
        if row.frame in own and (frame := project.frame(row.recording, row.frame)):
            masks, kept = project.masks(frame), own[row.frame]
            moved = replace(kept, **pack(masks[row.lesion] | masks[target.uuid])._asdict())
        row_changes += [RowChange(row, None), RowChange(own.get(row.frame), moved)]
    return row_changes


def _marks(project: Project, lesion: Lesion) -> list[Mark]:
    return [mark for mark in project.marks(lesion.recording) if mark.lesion == lesion.uuid]


def reassign(project: Project, lesion: Lesion, target: Lesion, frames: range) -> Change:
    rows = project.lesion_masks(lesion.uuid, frames)
    if not rows:
        raise UserError(f"{lesion.name} has no stored mask there")
    return Change("reassign", tuple(_moved(project, rows, target)), lesion.recording, rows[0].frame)


def split(project: Project, lesion: Lesion, index: int) -> Change:
    """From frame ``index`` on, it is another lesion, with an empty record."""
    rows = project.lesion_masks(lesion.uuid)
    later = [row for row in rows if row.frame >= index]
    first, last, _ = project.spans(lesion.recording).get(lesion.uuid, (0, 0, 0))
    if not first < index <= last:
        raise UserError(
            f"{lesion.name} must be seen both before this frame and from it on to be split here"
        )
    other = new_lesion(project, lesion.recording)
    row_changes = [RowChange(None, other), *_moved(project, later, other)]
    for mark in _marks(project, lesion):
        if mark.first >= index:
            row_changes.append(RowChange(mark, replace(mark, lesion=other.uuid)))
        elif mark.last >= index:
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
    return Change("split a lesion", tuple(row_changes), lesion.recording, index)


def merge(project: Project, lesion: Lesion, target: Lesion) -> Change:
    """``target`` takes the masks and fills its record's gaps. What disagrees goes into its note."""
    if lesion.recording != target.recording or lesion.uuid == target.uuid:
        raise UserError("only two different lesions of one recording can be merged")
    values: dict[str, Any] = {}
    notes = [target.note, lesion.note]
    for field, label in LABELS.items():
        ours, theirs = getattr(target, field), getattr(lesion, field)
        values[field] = ours or theirs
        if field != "note" and ours and theirs and ours != theirs:
            notes.append(f"{lesion.name} had {label}: {theirs}")
    values["note"] = "\n".join(filter(None, notes))
    row_changes = _moved(project, project.lesion_masks(lesion.uuid), target)
    row_changes += [
        RowChange(mark, replace(mark, lesion=target.uuid)) for mark in _marks(project, lesion)
    ]
    row_changes += [RowChange(lesion, None), RowChange(target, replace(target, **values))]
    return Change("merge lesions", tuple(row_changes), lesion.recording)


def delete(project: Project, lesion: Lesion) -> Change:
    """A frame that had only this lesion becomes unreviewed: nobody has said that it is empty."""
    row_changes = [
        RowChange(lesion, None),
        *(RowChange(mark, None) for mark in _marks(project, lesion)),
    ]
    for row in project.lesion_masks(lesion.uuid):
        row_changes.append(RowChange(row, None))
        if len(project.mask_rows(row.recording, row.frame)) == 1:
            row_changes.append(RowChange(project.frame(row.recording, row.frame), None))
    return Change("delete a lesion", tuple(row_changes), lesion.recording)

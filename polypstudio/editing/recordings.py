"""Commands on a project's recordings. Their files are never changed."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import replace

from polypengine.errors import UserError
from polypengine.media.field_of_view import MIN_SIDE, Box
from polypstudio.editing.procedures import PATIENT, SPLIT, ProcedureEdits
from polypstudio.project.names import unique_name
from polypstudio.project.procedures import procedure_of
from polypstudio.project.rows import (
    Change,
    RecordingRow,
    RowChange,
)
from polypstudio.project.store import Project


def _edit(tool: str, row: RecordingRow, after: RecordingRow) -> Change:
    return Change(tool, (RowChange(row, after),) if after != row else (), row.uuid)


def describe(
    project: Project,
    row: RecordingRow,
    name: str,
    patient: str,
    split: str,
    place: int | None = None,
) -> Change:
    """The patient and the split are those of its whole procedure, and ``place`` is within that."""
    edits = ProcedureEdits(project)
    edits.set(row.procedure, PATIENT, patient)
    edits.set(row.procedure, SPLIT, split)
    rows = [*edits[row.procedure].recordings]
    now = next(n for n, one in enumerate(rows) if one.uuid == row.uuid)
    others = (other.name for other in project.recordings() if other.uuid != row.uuid)
    renamed = replace(rows.pop(now), name=unique_name(name, others))
    rows.insert(now if place is None else place, renamed)
    changes = (
        RowChange(project.recording(one.uuid), replace(one, place=n)) for n, one in enumerate(rows)
    )
    changed = tuple(change for change in changes if change.before != change.after)
    return Change("edit the recording's details", changed, row.uuid)


def set_field_of_view(row: RecordingRow, field: Box) -> Change:
    if row.stills:
        raise UserError(
            "unrelated stills each have their own field of view, which is found for them"
        )
    if not field.fits(row.width, row.height):
        raise UserError(f"the field of view must be at least {MIN_SIDE} pixels a side")
    return _edit("adjust the field of view", row, replace(row, field_of_view=json.dumps(field)))


def set_hidden_areas(row: RecordingRow, areas: Sequence[Box]) -> Change:
    return _edit("change the hidden areas", row, replace(row, hidden_areas=json.dumps(list(areas))))


def set_blanked_areas(areas: Mapping[RecordingRow, tuple[Sequence[Box], Sequence[Box]]]) -> Change:
    """One undo step that gives each of these recordings its hidden areas and its kept ones."""
    changes = [
        RowChange(row, replace(row, hidden_areas=json.dumps(hidden), kept_areas=json.dumps(kept)))
        for row, (hidden, kept) in areas.items()
    ]
    changed = tuple(change for change in changes if change.before != change.after)
    return Change("change the blanked areas", changed, next(iter(areas)).uuid)


def remove(project: Project, row: RecordingRow) -> Change:
    """A lesion that also shows in another file of the procedure stays, with its record."""
    changes = [RowChange(one, None) for one in (row, *project.rows_of(row.uuid))]
    for lesion in project.lesions(row.uuid):
        shown = project.shows_in(lesion.uuid) or {lesion.recording}
        if shown == {row.uuid}:
            changes.append(RowChange(lesion, None))
        elif lesion.recording == row.uuid:
            changes.append(RowChange(lesion, replace(lesion, recording=min(shown - {row.uuid}))))
    procedure = procedure_of(project, row)
    if len(procedure.recordings) == 1 and procedure.stored:
        changes.append(RowChange(procedure.stored, None))
    return Change("remove a recording", tuple(changes), row.uuid)

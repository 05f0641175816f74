"""Commands on a project's recordings. Their files are never changed."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import replace

from polypengine.errors import UserError
from polypengine.media.field_of_view import MIN_SIDE, Box
from polypstudio.project.names import unique_name
from polypstudio.project.rows import (
    Change,
    RecordingRow,
    RowChange,
)
from polypstudio.project.store import Project


def _edit(tool: str, row: RecordingRow, after: RecordingRow) -> Change:
    return Change(tool, (RowChange(row, after),) if after != row else (), row.uuid)


def describe(project: Project, row: RecordingRow, name: str, patient: str, split: str) -> Change:
    others = (other.name for other in project.recordings() if other.uuid != row.uuid)
    after = replace(row, name=unique_name(name, others), patient=patient.strip(), split=split)
    return _edit("edit the recording's details", row, after)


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
    rows = [row, *project.rows_of(row.uuid)]
    return Change("remove a recording", tuple(RowChange(one, None) for one in rows), row.uuid)

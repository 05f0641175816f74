"""Gives one recording its procedure, patient and split, whether or not it is stored yet."""

from dataclasses import replace
from typing import NamedTuple

from polypengine.errors import UserError
from polypstudio.editing.procedures import join
from polypstudio.project.procedures import (
    Procedure,
    all_procedures,
    patients_in_two_splits,
    split_warning,
)
from polypstudio.project.rows import ProcedureRow, RecordingRow, RowChange
from polypstudio.project.store import Project


class ProcedurePlacement(NamedTuple):
    """The recording and its procedure's record as they will be, and the rows that make them so."""

    row: RecordingRow
    record: ProcedureRow | None
    row_changes: tuple[RowChange, ...]
    warnings: list[str]


def place_recording(
    project: Project | None, row: RecordingRow, name: str = "", patient: str = "", split: str = ""
) -> ProcedurePlacement:
    """The recording comes last in the procedure called ``name``, which is made if need be.

    ``patient`` and ``split`` apply to the whole procedure. What is empty stays as it is.
    """
    procedures = all_procedures(project) if project else []
    stored = {one.uuid: one for procedure in procedures for one in procedure.recordings}
    name = " ".join(name.split())
    parts = _parts(procedures, row, name)
    given = {"patient": patient, "split": split}
    warnings = [
        f"The {key} of all of {one.name} changes from {getattr(one, key)} to {value}."
        for one in parts
        for key, value in given.items()
        if value and getattr(one, key) not in ("", value) and one.recordings != (row,)
    ]
    parts = [_with(one, patient, split) for one in parts]
    rows = {one.uuid: one for part in parts for one in part.recordings}
    first, changes = parts[0], list[RowChange]()
    if project and len(parts) > 1:
        changes += join(project, [(first.name, parts)]).row_changes
    elif name and name.casefold() != first.row.name.casefold():
        changes.append(RowChange(first.stored, replace(first.row, name=name)))
    rows |= {new.uuid: new for _, new in changes if isinstance(new, RecordingRow)}
    record = next((new for _, new in changes if isinstance(new, ProcedureRow)), first.stored)
    changes = [
        *(RowChange(stored.get(key), new) for key, new in rows.items() if stored.get(key) != new),
        *(change for change in changes if not isinstance(change.after, RecordingRow)),
    ]
    row = rows[row.uuid]
    own = [r for r in (stored | rows).values() if r.patient.casefold() == row.patient.casefold()]
    warnings += filter(None, [split_warning(patients_in_two_splits(own))])
    return ProcedurePlacement(row, record, tuple(changes), warnings)


def _parts(procedures: list[Procedure], row: RecordingRow, name: str) -> list[Procedure]:
    """The named procedure, if it is another, and then the recording's own."""
    own = next((p for p in procedures if p.uuid == row.procedure), Procedure((row,), None))
    own = replace(own, recordings=tuple(row if r.uuid == row.uuid else r for r in own.recordings))
    named = [one for one in procedures if one.name.casefold() == name.casefold()]
    if not name or any(one.uuid == own.uuid for one in named):
        return [own]
    if len(own.recordings) > 1:
        raise UserError(
            f"{row.name} is one of the recordings of {own.name}, so it cannot join {name}. "
            "Separate that procedure first"
        )
    return [*sorted(named, key=lambda one: not one.row.name)[:1], own]


def _with(procedure: Procedure, patient: str, split: str) -> Procedure:
    rows = (
        replace(row, patient=patient or row.patient, split=split or row.split)
        for row in procedure.recordings
    )
    return replace(procedure, recordings=tuple(rows))

"""Puts the values of an export's records into a project's, with the fields that they need."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any, TypeVar

from polypengine.errors import UserError
from polypstudio.project.record import BUILT_IN, CUSTOM, LESION, LIST, PROCEDURE, Field, value_text
from polypstudio.project.rows import CustomField, Lesion, ProcedureRow, RowChange, Term
from polypstudio.project.store import Project
from polypstudio.project.values import folded, parse_value

_Record = TypeVar("_Record", Lesion, ProcedureRow)


def missing_fields(project: Project | None, exported: Sequence[CustomField]) -> list[CustomField]:
    """Those of an export's own fields whose names no field of the project has."""
    own = (project.fields(scope) if project else BUILT_IN[scope] for scope in BUILT_IN)
    taken = {folded(name) for fields in own for one in fields for name in (one.key, one.label)}
    return [*{folded(one.name): one for one in exported if folded(one.name) not in taken}.values()]


class RecordFiller:
    """For one import. ``row_changes`` add the fields and list values that the project lacks."""

    def __init__(self, project: Project, exported: Sequence[CustomField]) -> None:
        self._exported = exported
        self._fields = {
            (scope, folded(one.key)): one for scope in BUILT_IN for one in project.fields(scope)
        }
        first = max((one.place + 1 for one in project.every(CustomField)), default=0)
        self.row_changes: list[RowChange] = []
        for place, one in enumerate(missing_fields(project, exported), first):
            self.row_changes.append(RowChange(None, replace(one, place=place)))
            self._fields[one.scope, folded(CUSTOM + one.name)] = one.field

    def filled(self, row: _Record, values: Mapping[str, Any]) -> _Record:
        """``row`` keeps what it has. A value that its field here cannot hold goes into the note."""
        scope: str = LESION if isinstance(row, Lesion) else PROCEDURE
        custom: list[Field] = [one.field for one in self._exported if one.scope == scope]
        for theirs in (*BUILT_IN[scope], *custom):
            if (value := values.get(theirs.key)) in (None, ""):
                continue
            ours = self._fields.get((scope, folded(theirs.key)))
            if ours and ours.kind != theirs.kind:
                with suppress(UserError):
                    value, theirs = parse_value(ours, value_text(value)), ours
            if ours is None or ours.kind != theirs.kind:
                if (line := f"{theirs.label}: {value_text(value)}") not in row.note:
                    row = row.with_value("note", f"{row.note}\n{line}".strip())
            elif not row.text(ours.key):
                row = row.with_value(ours.key, value)
                self._list(ours, value)
        return row

    def _list(self, field: Field, value: Any) -> None:
        term = RowChange(None, Term(field.key, value))
        if field.kind == LIST and value not in field.values and term not in self.row_changes:
            self.row_changes.append(term)

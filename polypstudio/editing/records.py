"""Commands on the records of lesions and procedures, and on the protocol that adds fields."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple, TypeVar

from polypengine.errors import UserError
from polypstudio.project.reading_rows import ReadLesion, ReadRecording
from polypstudio.project.record import BUILT_IN, CUSTOM, LESION, LIST, PROCEDURE, Field, Value
from polypstudio.project.rows import Change, CustomField, Lesion, ProcedureRow, RowChange, Term
from polypstudio.project.store import Project
from polypstudio.project.values import folded, parse_value

_Record = TypeVar("_Record", Lesion, ProcedureRow)
_WORKLIST_COLUMNS = "Recording", "Procedure", "Patient", "Lesion", "Reader", "Split", "Done"


class RecordParser:
    """Reads typed values for one change, and remembers those that it adds to the lists."""

    def __init__(self, project: Project) -> None:
        self._fields = {
            (scope, field.key): field for scope in BUILT_IN for field in project.fields(scope)
        }
        self.terms: list[Term] = []

    def parse(self, scope: str, key: str, text: str) -> Value:
        if (field := self._fields.get((scope, key))) is None:
            raise UserError("That field is no longer in the protocol.")
        value = parse_value(field, text)
        if field.kind == LIST and isinstance(value, str) and value and value not in field.values:
            self._fields[scope, key] = replace(field, typed=(*field.typed, value))
            self.terms.append(Term(key, value))
        return value

    def term_changes(self) -> list[RowChange]:
        return [RowChange(None, term) for term in self.terms]


def merged(project: Project, target: _Record, other: _Record, other_name: str) -> _Record:
    """``target``, with its gaps filled from ``other``. What disagrees goes into its note."""
    notes = [target.note, other.note]
    for field in project.fields(LESION if isinstance(target, Lesion) else PROCEDURE):
        ours, theirs = target.text(field.key), other.text(field.key)
        if not ours:
            target = target.with_value(field.key, other.value(field.key))
        elif field.key != "note" and theirs and ours != theirs:
            notes.append(f"{other_name} had {field.label}: {theirs}")
    return target.with_value("note", "\n".join(filter(None, notes)))


class FieldEdit(NamedTuple):
    """One of the protocol's fields as it should become, and the stored one that it was."""

    field: CustomField
    was: CustomField | None = None


def protocol(project: Project) -> list[CustomField]:
    return sorted(project.every(CustomField), key=lambda field: field.place)


def set_protocol(project: Project, edits: Sequence[FieldEdit]) -> Change:
    """Values follow a field that is renamed, and go with one that is left out."""
    fields = [
        replace(edit.field, name=" ".join(edit.field.name.split()), place=place)
        for place, edit in enumerate(edits)
    ]
    _require_distinct_names(fields)
    kept = {edit.was: field for edit, field in zip(edits, fields, strict=True) if edit.was}
    old = {(field.scope, field.name): field for field in protocol(project)}
    new = {(field.scope, field.name): field for field in fields}
    changes = [RowChange(old.get(key), new.get(key)) for key in old | new]
    now = {field.name: kept.get(field) for field in old.values()}
    was = {field.name: field for field in old.values()}
    for row in _records(project):
        values = {}
        for name, value in json.loads(row.custom).items():
            if (field := now.get(name)) is not None:
                if (field.scope, field.kind) != (was[name].scope, was[name].kind):
                    raise UserError(f"{name} already has values, so its kind cannot be changed.")
                values[field.name] = value
        custom = json.dumps(values, sort_keys=True, ensure_ascii=False)
        changes.append(RowChange(row, replace(row, custom=custom)))
    changes += _term_changes(project, now) + _reading_changes(project, now)
    return Change("change the protocol", tuple(c for c in changes if c.before != c.after))


def _term_changes(project: Project, now: Mapping[str, CustomField | None]) -> list[RowChange]:
    """``now`` gives what each field becomes, by its old name."""
    terms = {term for term in project.every(Term) if term.field.startswith(CUSTOM)}
    moved = {
        Term(CUSTOM + field.name, term.value)
        for term in terms
        if (field := now.get(term.field.removeprefix(CUSTOM)))
        and term.value not in json.loads(field.choices)
    }
    removed = [RowChange(term, None) for term in terms - moved]
    return removed + [RowChange(None, term) for term in moved - terms]


def _reading_changes(project: Project, now: Mapping[str, CustomField | None]) -> list[RowChange]:
    """The records of the two kept readings follow the fields too, or they could not be compared."""
    keys = {CUSTOM + name: field and CUSTOM + field.name for name, field in now.items()}
    rows: list[ReadLesion | ReadRecording]
    rows, changes = [*project.every(ReadLesion), *project.every(ReadRecording)], []
    for row in rows:
        record = json.loads(row.record)
        values = {new: record[key] for key in record if (new := keys.get(key, key))}
        changes.append(RowChange(row, replace(row, record=json.dumps(values, sort_keys=True))))
    return changes


def values_lost(project: Project, edits: Sequence[FieldEdit]) -> int:
    """How many stored values belong to fields that these edits leave out."""
    gone = {field.name for field in protocol(project)} - {e.was.name for e in edits if e.was}
    return sum(len(gone & json.loads(row.custom).keys()) for row in _records(project))


def _records(project: Project) -> list[Lesion | ProcedureRow]:
    return [*project.every(Lesion), *project.every(ProcedureRow)]


def _require_distinct_names(fields: Sequence[CustomField]) -> None:
    """A table's columns are matched by name, so no two fields of a study may share one."""
    built_in: list[Field] = [field for scope in BUILT_IN.values() for field in scope]
    taken = {folded(name) for field in built_in for name in (field.key, field.label)}
    taken |= set(map(folded, _WORKLIST_COLUMNS))
    for field in fields:
        if not field.name:
            raise UserError("Every field needs a name.")
        if folded(field.name) in taken:
            raise UserError(f"There is already a field called {field.name}.")
        taken.add(folded(field.name))

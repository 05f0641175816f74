"""Commands on procedures: which recordings make one, and whose it is."""

import uuid
from collections.abc import Iterable, Sequence
from dataclasses import replace

from polypengine.errors import UserError
from polypstudio.editing.records import RecordParser, merged
from polypstudio.formatting import listed
from polypstudio.project.names import unique_name
from polypstudio.project.procedures import Procedure, all_procedures
from polypstudio.project.record import PROCEDURE, colour_of
from polypstudio.project.rows import SPLITS, Change, ProcedureRow, RowChange
from polypstudio.project.store import Project
from polypstudio.project.values import folded

NAME, PATIENT, READER, SPLIT, DONE = "name", "patient", "reader", "split", "done"
"""The keys of what can be set for a procedure, besides the fields of its record."""

_SPLIT_NAMES = {"": "", "training": "train", "val": "validation", "valid": "validation"}
_SPLIT_NAMES |= {"testing": "test", **{split: split for split in SPLITS}}
_YES, _NO = ("yes", "y", "true", "1", "x", "done", "✓"), ("no", "n", "false", "0", "")


class ProcedureEdits:
    """Typed values for any number of procedures, which become one change."""

    def __init__(self, project: Project, parser: RecordParser | None = None) -> None:
        self._parser = parser or RecordParser(project)
        self._before = {one.uuid: one for one in all_procedures(project)}
        self._after = dict(self._before)
        self._codes = {one.patient.casefold(): one.patient for one in self._before.values()}
        self._names = {one.name.casefold(): one.uuid for one in self._before.values()}

    def __getitem__(self, procedure: str) -> Procedure:
        return self._after[procedure]

    def parsed(self, procedure: str, key: str, text: str) -> Procedure:
        """The procedure as `set` would leave it. Raises `UserError` for an impossible value."""
        one, tidy = self._after[procedure], " ".join(text.split())
        if key == PATIENT:
            # A code that another procedure has in other letter case is the same patient.
            same = tidy.casefold() == one.patient.casefold() and self._is_only_one(one)
            code = tidy if same else self._codes.get(tidy.casefold(), tidy)
            return replace(one, recordings=tuple(replace(r, patient=code) for r in one.recordings))
        if key == SPLIT:
            if (split := _SPLIT_NAMES.get(folded(text))) is None:
                raise UserError(f"{text!r} is not a split: give train, validation or test")
            return replace(one, recordings=tuple(replace(r, split=split) for r in one.recordings))
        if key == NAME:
            if self._names.get(tidy.casefold(), procedure) != procedure:
                raise UserError(f"another procedure is called {tidy}")
            row = one.row if tidy == one.name else replace(one.row, name=tidy)
        elif key == DONE:
            if folded(text) not in (*_YES, *_NO):
                raise UserError(f"{text!r} is neither yes nor no")
            row = replace(one.row, done=folded(text) in _YES)
        elif key == READER:
            row = replace(one.row, reader=tidy)
        else:
            row = one.row.with_value(key, self._parser.parse(PROCEDURE, key, text))
        return one if row == one.row else replace(one, stored=row)

    def set(self, procedure: str, key: str, text: str) -> None:
        if procedure not in self._after:
            raise UserError("That procedure is no longer in the project.")
        one = self.parsed(procedure, key, text)
        if key == NAME:  # a later cell may take the old name
            self._names.pop(self._after[procedure].name.casefold(), None)
        self._after[procedure] = one
        self._codes.setdefault(one.patient.casefold(), one.patient)
        self._names[one.name.casefold()] = procedure

    def row_changes(self) -> list[RowChange]:
        changes: list[RowChange] = []
        for key, after in self._after.items():
            if (before := self._before[key]) is not after:
                changes += map(RowChange, before.recordings, after.recordings)
                changes.append(RowChange(before.stored, after.stored))
        return [change for change in changes if change.before != change.after]

    def change(self, tool: str) -> Change:
        return Change(tool, (*self._parser.term_changes(), *self.row_changes()))

    def _is_only_one(self, one: Procedure) -> bool:
        return sum(other.patient_key == one.patient_key for other in self._after.values()) == 1


def edit(project: Project, cells: Iterable[tuple[str, str, str]], tool: str) -> Change:
    """Each cell is a procedure's UUID, a key and the typed text."""
    edits = ProcedureEdits(project)
    for cell in cells:
        edits.set(*cell)
    return edits.change(tool)


def join(project: Project, groups: Iterable[tuple[str, Sequence[Procedure]]]) -> Change:
    """Make one procedure of each named group, whose files then play in this order.

    The first one's lesions keep their numbers, and the others' follow on.
    """
    groups, changes = list(groups), []
    joined = {one.uuid for _, parts in groups for one in parts}
    taken = [one.name for one in all_procedures(project) if one.uuid not in joined]
    for name, parts in groups:
        taken.append(unique_name(name, taken))
        changes += _joined(project, taken[-1], parts)
    return Change("join procedures", tuple(c for c in changes if c.before != c.after))


def why_not_joinable(parts: Sequence[Procedure]) -> str:
    """Empty if they can be joined."""
    names = listed([one.name for one in parts])
    if len({one.patient.casefold() for one in parts} - {""}) > 1:
        return f"{names} belong to different patients."
    if len({one.split for one in parts} - {""}) > 1:
        return f"{names} are in different splits. Give them the same split first."
    return ""


def _joined(project: Project, name: str, parts: Sequence[Procedure]) -> list[RowChange]:
    if problem := why_not_joinable(parts):
        raise UserError(problem)
    first, *others = parts
    patient = next((one.patient for one in parts if one.patient), "")
    split = next((one.split for one in parts if one.split), "")
    rows = [row for one in parts for row in one.recordings]
    changes = [
        RowChange(row, replace(row, procedure=first.uuid, place=n, patient=patient, split=split))
        for n, row in enumerate(rows)
    ]
    record, number = first.row, project.highest_lesion_number(rows[0].uuid)
    for other in others:
        record = merged(project, record, other.row, other.name)
        changes.append(RowChange(other.stored, None))
        for lesion in project.lesions(other.recordings[0].uuid):
            number += 1
            moved = replace(lesion, number=number, colour=colour_of(number))
            changes.append(RowChange(lesion, moved))
    reader = next((one.row.reader for one in parts if one.row.reader), "")
    record = replace(record, name=name, reader=reader, done=all(one.row.done for one in parts))
    return [*changes, RowChange(first.stored, record)]


def separate(project: Project, procedure: Procedure) -> Change:
    """Each file becomes a procedure. A lesion that shows in several becomes one in each."""
    changes = [RowChange(procedure.stored, None)]
    for place, row in enumerate(procedure.recordings):
        key = str(uuid.uuid4())
        record = procedure.row if place == 0 else ProcedureRow(key, reader=procedure.row.reader)
        changes.append(RowChange(row, replace(row, procedure=key, place=0)))
        changes.append(RowChange(None, replace(record, uuid=key, name="")))
    for lesion in project.lesions(procedure.recordings[0].uuid):
        shown = project.shows_in(lesion.uuid)
        homes = [row.uuid for row in procedure.recordings if row.uuid in shown]
        changes.append(RowChange(lesion, replace(lesion, recording=[*homes, lesion.recording][0])))
        for home in homes[1:]:
            copy = replace(lesion, uuid=str(uuid.uuid4()), recording=home)
            changes.append(RowChange(None, copy))
            for mask in project.lesion_masks(lesion.uuid, home):
                changes += [RowChange(mask, None), RowChange(None, replace(mask, lesion=copy.uuid))]
            changes += [
                RowChange(mark, replace(mark, lesion=copy.uuid))
                for mark in project.lesion_marks(lesion.uuid)
                if mark.recording == home
            ]
    return Change("separate a procedure", tuple(c for c in changes if c.before != c.after))

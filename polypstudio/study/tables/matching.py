"""Matches a table's rows to procedures and lesions. A row that is not clear is never guessed."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path, PureWindowsPath

from polypengine.errors import UserError
from polypengine.names import readable_name
from polypstudio.editing.procedures import DONE, PATIENT, READER, SPLIT, ProcedureEdits
from polypstudio.editing.records import RecordParser
from polypstudio.formatting import listed
from polypstudio.project import links
from polypstudio.project.procedures import (
    Procedure,
    all_procedures,
    patients_in_two_splits,
    split_warning,
)
from polypstudio.project.record import LESION, PROCEDURE, value_text
from polypstudio.project.rows import Change, Lesion, RowChange
from polypstudio.project.store import Project
from polypstudio.project.values import folded, parse_value
from polypstudio.study.tables.columns import (
    JAR_COLUMN,
    NUMBER_COLUMN,
    PATIENT_COLUMN,
    PROCEDURE_COLUMN,
    RECORDING_COLUMN,
    TableColumn,
)
from polypstudio.study.tables.plan import Difference, Problem, TablePlan
from polypstudio.study.tables.rows import TableRow, read_rows
from polypstudio.study.worklist import lesions_by_procedure


def plan_table(project: Project, path: Path) -> TablePlan:
    plan = TablePlan()
    rows = read_rows(project, path, plan)
    _Matcher(project, plan).match(rows)
    order = {row.where: n for n, row in enumerate(rows)}
    plan.differences.sort(key=lambda one: order[one.row])
    plan.problems.sort(key=lambda one: order.get(one.row, -1))
    return plan


class NameIndex:
    """Finds procedures by a name. The first way of spelling it that fits any is the one used."""

    def __init__(self, names: Iterable[tuple[str, Procedure]]) -> None:
        self._found: defaultdict[tuple[int, str], dict[str, Procedure]] = defaultdict(dict)
        for name, procedure in names:
            for spelling in self._spellings(name) if name else ():
                self._found[spelling][procedure.uuid] = procedure

    def find(self, text: str) -> list[Procedure]:
        found = (self._found[one] for one in self._spellings(text) if one in self._found)
        return [*next(found, {}).values()]

    @staticmethod
    def _spellings(text: str) -> list[tuple[int, str]]:
        name = " ".join(unicodedata.normalize("NFC", text).casefold().split())
        # A spreadsheet drops the zeros in front of a name that is only a number.
        return [(0, name), *[(1, name.lstrip("0"))] * name.isdecimal()]


class _Matcher:
    """Procedures' values are settled first, so that a row can name a patient whom another adds."""

    def __init__(self, project: Project, plan: TablePlan) -> None:
        self._plan, self._parser = plan, RecordParser(project)
        self._fields = {field.key: field for field in project.fields(LESION)}
        self._edits = ProcedureEdits(project, self._parser)
        self._procedures, self._lesions = all_procedures(project), lesions_by_procedure(project)
        files = [(row, one) for one in self._procedures for row in one.recordings]
        self._by_recording = NameIndex((row.name, one) for row, one in files)
        self._by_name = NameIndex((one.name, one) for one in self._procedures)
        self._by_file = NameIndex(
            (readable_name(name), one)
            for row, one in files
            for path in links.link(project, row).places[-1:]
            for name in (path.name, path.stem)
        )
        self._by_patient = NameIndex(())
        self._by_jar: defaultdict[str, list[Lesion]] = defaultdict(list)
        for lesion in project.every(Lesion):
            self._by_jar[_jar(lesion.jar)].append(lesion)
        self._procedure_of = {row.uuid: one for row, one in files}
        self._matched: set[str] = set()

    def match(self, rows: list[TableRow]) -> None:
        named: dict[str, Procedure] = {}
        for row in rows:
            with self._reporting(row):
                if procedure := self._named(row):
                    named[row.where] = procedure
        refused = {problem.row for problem in self._plan.problems}
        self._settle_procedures((row, named[row.where]) for row in rows if row.where in named)
        now = [self._edits[one.uuid] for one in self._procedures]
        self._by_patient = NameIndex((one.patient, one) for one in now)
        others, lesions = [], []
        for row in (row for row in rows if row.where not in refused):
            with self._reporting(row):
                places = [named[row.where]] if row.where in named else self._of_patient(row)
                if row.where not in named and (values := _values(row, PROCEDURE, PATIENT_COLUMN)):
                    # Only a split is the same for all of a patient's procedures.
                    if not places or (len(places) > 1 and {c.key for c in values} != {SPLIT}):
                        raise UserError(_which_procedure(row, places))
                    others += [(row, one) for one in places]
                if _has_lesion_values(row):
                    lesions.append((row, self._lesion(row, places)))
                elif places:
                    self._matched.add(row.where)
        self._settle_procedures(others, but=PATIENT_COLUMN)
        changes = self._settle_lesions(lesions) + self._edits.row_changes()
        self._plan.matched = len(self._matched)
        self._plan.change = Change("read a table", (*self._parser.term_changes(), *changes))
        if terms := [term.value for term in self._parser.terms]:
            self._plan.notes.append(f"These values are new to their lists: {listed(terms)}.")
        after = (row for one in self._procedures for row in self._edits[one.uuid].recordings)
        self._plan.notes += filter(None, [split_warning(patients_in_two_splits(after))])

    @contextmanager
    def _reporting(self, row: TableRow) -> Iterator[None]:
        try:
            yield
        except UserError as error:
            self._plan.problems.append(Problem(row.where, str(error)))

    def _named(self, row: TableRow) -> Procedure | None:
        """The procedure that the row's recording and procedure columns name, if it has either."""
        found: list[Procedure] | None = None
        for column, indexes in (
            (RECORDING_COLUMN, (self._by_recording, self._by_file, self._by_name)),
            (PROCEDURE_COLUMN, (self._by_name, self._by_recording, self._by_file)),
        ):
            if not (text := row.cells.get(column)):
                continue
            name = PureWindowsPath(text).name
            texts = text, name, re.sub(r"\.[a-z][a-z\d]{1,3}$|\.3gp$", "", name, flags=re.I)
            fits = next(filter(None, (index.find(t) for t in texts for index in indexes)), [])
            if not fits and found is None:
                raise UserError(f"no {column.key} is called {text}")
            if fits and not (found := [one for one in fits if found is None or one in found]):
                raise UserError(f"its recording is not part of {text}")
        if found is None:
            return None
        if len(found) > 1:
            raise UserError(f"it could be any of {listed([one.name for one in found])}")
        code, stored = row.cells.get(PATIENT_COLUMN), found[0].patient
        if code and stored and _has_lesion_values(row):
            if not NameIndex([(stored, found[0])]).find(code):
                raise UserError(f"it is for patient {code}, but {found[0].name} is {stored}'s")
            del row.cells[PATIENT_COLUMN]
        return found[0]

    def _of_patient(self, row: TableRow) -> list[Procedure]:
        """Empty for a row that has only a specimen jar to go by."""
        if code := row.cells.get(PATIENT_COLUMN):
            found = self._by_patient.find(code)
            if len({one.patient_key for one in found}) > 1:
                raise UserError(f"{code} could be {listed(sorted({o.patient for o in found}))}")
            if not found:
                raise UserError(f"no procedure has the patient code {code}")
            return found
        if JAR_COLUMN not in row.cells or NUMBER_COLUMN in row.cells:
            raise UserError("it names no recording, procedure or patient")
        return []

    def _lesion(self, row: TableRow, places: list[Procedure]) -> Lesion:
        number, jar = row.cells.get(NUMBER_COLUMN), row.cells.get(JAR_COLUMN)
        owner = listed([one.name for one in places]) or "the study"
        lesions = [lesion for one in places for lesion in self._lesions[one.uuid]]
        if number:
            digits = re.fullmatch(r"(?:lesion|polyp|l|p)?[\s#]*(\d{1,6})(?:[.,]0+)?", number, re.I)
            if digits is None:
                raise UserError(f"{number!r} is not a lesion's number")
            lesions = [one for one in lesions if one.number == int(digits[1])]
            wanted = f"lesion {digits[1]}"
            if jar and (same := [one for one in lesions if _jar(one.jar) == _jar(jar)]):
                lesions = same
            elif jar and len(lesions) == 1 and lesions[0].jar:
                raise UserError(f"{self._title(lesions[0])} is in jar {lesions[0].jar}, not {jar}")
        elif jar:
            in_jar = self._by_jar[_jar(jar)]
            lesions = [one for one in in_jar if one in lesions] if places else in_jar
            wanted = f"lesion in jar {jar}"
        else:
            wanted = "lesion"
        if not lesions:
            raise UserError(f"{owner} has no {wanted}")
        if len(lesions) > 1:
            raise UserError(
                f"it could be for {listed([self._title(one) for one in lesions], '; ')}"
            )
        return lesions[0]

    def _title(self, lesion: Lesion) -> str:
        return f"{self._procedure_of[lesion.recording].name}, {lesion.name}"

    def _settle_procedures(
        self, rows: Iterable[tuple[TableRow, Procedure]], but: TableColumn | None = None
    ) -> None:
        claims: defaultdict[tuple[str, TableColumn], dict[str, str]] = defaultdict(dict)
        for row, procedure in rows:
            for column, text in _values(row, PROCEDURE, but).items():
                with self._reporting(row):
                    value = _shown(self._edits.parsed(procedure.uuid, column.key, text), column.key)
                    claims[procedure.uuid, column][row.where] = value
        for (key, column), claimed in claims.items():
            before = self._edits[key]
            if self._agree(claimed, before.name, column):
                (where, text), old = next(iter(claimed.items())), _shown(before, column.key)
                if column != PATIENT_COLUMN or not NameIndex([(old, before)]).find(text):
                    self._edits.set(key, column.key, text)
                self._note(where, before.name, column, old, _shown(self._edits[key], column.key))

    def _settle_lesions(self, rows: Iterable[tuple[TableRow, Lesion]]) -> list[RowChange]:
        claims: defaultdict[tuple[Lesion, TableColumn], dict[str, str]] = defaultdict(dict)
        for row, lesion in rows:
            for column, text in _values(row, LESION, JAR_COLUMN if lesion.jar else None).items():
                with self._reporting(row):
                    value = parse_value(self._fields[column.key], text)
                    claims[lesion, column][row.where] = value_text(value)
        disputed = {
            lesion
            for (lesion, column), claimed in claims.items()
            if not self._agree(claimed, self._title(lesion), column)
        }
        after: dict[Lesion, Lesion] = {}
        for (lesion, column), claimed in claims.items():
            if lesion in disputed:  # the rows may be about two polyps, so none of them is taken
                self._matched -= claimed.keys()
                continue
            (where, text), key = next(iter(claimed.items())), column.key
            value = self._parser.parse(LESION, key, text)
            new = after[lesion] = after.get(lesion, lesion).with_value(key, value)
            self._note(where, self._title(lesion), column, lesion.text(key), new.text(key))
        return [RowChange(old, new) for old, new in after.items() if old != new]

    def _agree(self, claimed: Mapping[str, str], subject: str, column: TableColumn) -> bool:
        if len({text.casefold() for text in claimed.values()}) == 1:
            self._matched |= claimed.keys()
            return True
        values = listed([f"{text} ({where})" for where, text in claimed.items()])
        cause = f"the table gives {subject} more than one {column.label}: {values}"
        self._plan.problems += [Problem(where, cause) for where in claimed]
        return False

    def _note(self, where: str, subject: str, column: TableColumn, before: str, after: str) -> None:
        if before != after:
            self._plan.differences.append(Difference(where, subject, column.label, before, after))


def _values(row: TableRow, scope: str, but: TableColumn | None = None) -> dict[TableColumn, str]:
    return {c: text for c, text in row.cells.items() if c.scope == scope and c != but}


def _has_lesion_values(row: TableRow) -> bool:
    return bool(_values(row, LESION))


def _which_procedure(row: TableRow, places: list[Procedure]) -> str:
    if not places:
        return "it has values for a procedure, but names none"
    return f"{row.cells[PATIENT_COLUMN]} has {listed([one.name for one in places])}; name one"


def _jar(text: str) -> str:
    return re.sub(r"^(jar|pot)", "", folded(text)) or text


def _shown(procedure: Procedure, key: str) -> str:
    fixed = {PATIENT: procedure.patient, SPLIT: procedure.split, READER: procedure.row.reader}
    fixed[DONE] = "yes" if procedure.row.done else "no"
    return fixed[key] if key in fixed else procedure.row.text(key)

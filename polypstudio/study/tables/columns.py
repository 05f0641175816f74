"""Finds a table's header, and says which field each of its columns holds."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from polypstudio.editing.procedures import DONE, PATIENT, READER, SPLIT
from polypstudio.project.record import LESION, PROCEDURE
from polypstudio.project.store import Project

KEY = "key"
"""The scope of a column that only says what a row is about."""
_HEADER_ROWS = 50


class TableColumn(NamedTuple):
    """What a table's column holds."""

    scope: str
    key: str
    label: str


RECORDING_COLUMN = TableColumn(KEY, "recording", "Recording")
PROCEDURE_COLUMN = TableColumn(KEY, "procedure", "Procedure")
NUMBER_COLUMN = TableColumn(KEY, "lesion", "Lesion")
PATIENT_COLUMN = TableColumn(PROCEDURE, PATIENT, "Patient")
JAR_COLUMN = TableColumn(LESION, "jar", "Specimen jar")
_FIXED = (
    RECORDING_COLUMN,
    PROCEDURE_COLUMN,
    NUMBER_COLUMN,
    PATIENT_COLUMN,
    TableColumn(PROCEDURE, READER, "Reader"),
    TableColumn(PROCEDURE, SPLIT, "Split"),
    TableColumn(PROCEDURE, DONE, "Done"),
)
_NUMBERED = RECORDING_COLUMN, PROCEDURE_COLUMN, NUMBER_COLUMN, PATIENT_COLUMN, JAR_COLUMN
"""The columns whose title may end in a word such as "ID" or "no."."""
_OTHER_NAMES = {
    (KEY, "recording"): "video, file, recording name, video name, file name, video file",
    (KEY, "procedure"): "case, exam, examination, colonoscopy, procedure name",
    (KEY, "lesion"): "polyp",
    (PROCEDURE, PATIENT): "subject, participant",
    (PROCEDURE, "boston"): "bbps, bbps total, boston bowel preparation score",
    (PROCEDURE, "note"): "procedure note",
    (LESION, "jar"): "specimen, pot, container",
    (LESION, "segment"): "location, site",
    (LESION, "size_mm"): "size, size in mm, polyp size, polyp size mm, lesion size, lesion size mm",
    (LESION, "paris"): "paris class, paris classification, morphology",
    (LESION, "histology"): "pathology, histopathology",
    (LESION, "removal"): "resection, removal method, resection method",
    (LESION, "note"): "notes, comment, comments, lesion note",
}


class Header(NamedTuple):
    """A sheet's header row, counted from 0, and its known columns by place."""

    row: int
    columns: dict[int, TableColumn]


class ColumnNames:
    """The names that this project's columns go by."""

    def __init__(self, project: Project) -> None:
        fields = [
            TableColumn(scope, field.key, field.label)
            for scope in (PROCEDURE, LESION)  # a bare "Note" is the lesion's
            for field in project.fields(scope)
        ]
        self.columns = [*_FIXED, *fields]
        self._known = {
            _plain(name): column
            for column in self.columns
            for name in _OTHER_NAMES.get(column[:2], column.key).split(", ")
        }
        self._known |= {_plain(name): one for one in self.columns for name in (one.key, one.label)}

    def column(self, title: str) -> TableColumn | None:
        name = _plain(title)
        if name and name not in self._known:  # "Patient ID" and "Polyp no." are the same columns
            found = self._known.get(re.sub(r"(id|code|number|no|nr)$", "", name))
            return found if found in _NUMBERED else None
        return self._known.get(name) if name else None

    def header(self, rows: Sequence[Sequence[str]]) -> Header:
        """The row near the top that names the most columns. Titles may stand above it."""
        candidates = (
            Header(n, {x: one for x, title in enumerate(row) if (one := self.column(title))})
            for n, row in enumerate(rows[:_HEADER_ROWS])
        )
        return max(candidates, key=lambda one: len({*one.columns.values()}), default=Header(0, {}))


def _plain(title: str) -> str:
    return re.sub(r"[\W_]+", "", title.casefold())

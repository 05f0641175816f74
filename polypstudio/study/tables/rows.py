"""Reads the rows under a table's header, by column."""

import unicodedata
from pathlib import Path
from typing import NamedTuple

from polypengine.errors import InputError
from polypstudio.formatting import listed
from polypstudio.project.store import Project
from polypstudio.study.tables.columns import (
    JAR_COLUMN,
    PATIENT_COLUMN,
    PROCEDURE_COLUMN,
    RECORDING_COLUMN,
    ColumnNames,
    TableColumn,
)
from polypstudio.study.tables.files import read_sheets
from polypstudio.study.tables.plan import Problem, TablePlan

_NO_VALUE = "", "-", "\N{EN DASH}", "\N{EM DASH}", "n/a", "#n/a"
_KEYS = RECORDING_COLUMN, PROCEDURE_COLUMN, PATIENT_COLUMN, JAR_COLUMN


class TableRow(NamedTuple):
    """One row below the header, and how a message names it."""

    where: str
    cells: dict[TableColumn, str]
    """Those that have a value."""


def read_rows(project: Project, path: Path, plan: TablePlan) -> list[TableRow]:
    names, rows, found = ColumnNames(project), [], False
    for sheet in read_sheets(path, lambda grid: len(names.header(grid).columns)):
        top, columns = names.header(sheet.rows)
        if len(columns) < 2 or not {*columns.values()} & {*_KEYS}:
            if sheet.name and sheet.rows:
                plan.notes.append(f"The sheet {sheet.name} was not read.")
            continue
        found, titles = True, [title.strip() for title in sheet.rows[top]]
        for column in dict.fromkeys(columns.values()):
            if len(same := [titles[x] for x, one in columns.items() if one == column]) > 1:
                cause = f"the columns {' and '.join(same)} could each be {column.label}; keep one"
                raise InputError(path, cause)
        if unknown := [title for x, title in enumerate(titles) if title and x not in columns]:
            plan.notes.append(f"These columns were not read: {listed(unknown)}.")
        width = max(x for x, title in enumerate(titles) if title) + 1
        for number, cells in enumerate(sheet.rows[top + 1 :], top + 2):
            cells = [unicodedata.normalize("NFC", cell).strip() for cell in cells]
            if not any(cells) or cells == titles:
                continue
            where = f"{sheet.name}, row {number}".removeprefix(", ")
            plan.rows += 1
            if any(cells[width:]):  # an unquoted comma has shifted the cells after it
                plan.problems.append(Problem(where, "it has more cells than the header"))
                continue
            known = ((columns[x], cell) for x, cell in enumerate(cells) if x in columns)
            rows.append(TableRow(where, {c: v for c, v in known if v.casefold() not in _NO_VALUE}))
    if not found:
        raise InputError(
            path,
            "no header was found; the table needs a column called Recording, Procedure, Patient or "
            "Specimen jar, and one such as Patient or Histology to read",
        )
    return rows

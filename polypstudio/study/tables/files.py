"""Reads a CSV or xlsx file into sheets of text, as a spreadsheet program would show them."""

import csv
import io
import re
import warnings
import zipfile
from collections.abc import Callable, Sequence
from datetime import datetime
from pathlib import Path
from typing import Any, NamedTuple

import charset_normalizer

from polypengine.errors import InputError, describe
from polypengine.files import require_file

_MAX_BYTES = 50_000_000
_MAX_CELLS = 2_000_000
_DELIMITERS = ",;\t"
_OLD_EXCEL = bytes.fromhex("d0cf11e0")


class Worksheet(NamedTuple):
    """A grid of cells. Its first row is row 1 of the file."""

    name: str
    """Empty in a file that has only one."""
    rows: list[list[str]]


def read_sheets(path: Path, score: Callable[[Sequence[Sequence[str]]], int]) -> list[Worksheet]:
    """``score`` says how many known columns a grid has, which decides a CSV file's delimiter."""
    require_file(path)
    if path.stat().st_size > _MAX_BYTES:
        raise InputError(path, f"a table may be at most {_MAX_BYTES // 10**6} MB")
    data = path.read_bytes()
    if data.startswith(_OLD_EXCEL):
        raise InputError(
            path, "this workbook is of the old kind, or locked; save it as xlsx or CSV"
        )
    if data.startswith(b"PK\x03\x04"):
        return _workbook(path, data)
    match = charset_normalizer.from_bytes(
        data, cp_isolation=["utf_8", "utf_16", "cp1252"], threshold=1.0
    ).best()
    if match is None or "\0" in (text := str(match)):
        raise InputError(path, "this is not a CSV or xlsx table")
    try:
        grids = [
            list(csv.reader(io.StringIO(text, newline=None), delimiter=d, skipinitialspace=True))
            for d in _DELIMITERS
        ]
    except csv.Error as error:
        raise InputError(path, f"this CSV file cannot be read ({error})") from None
    return [Worksheet("", max(grids, key=score))]


def _workbook(path: Path, data: bytes) -> list[Worksheet]:
    import openpyxl

    try:
        with zipfile.ZipFile(io.BytesIO(data)) as archive, warnings.catch_warnings(action="ignore"):
            if sum(member.file_size for member in archive.infolist()) > _MAX_BYTES:
                raise ValueError(f"it unpacks to more than {_MAX_BYTES // 10**6} MB")
            book = openpyxl.load_workbook(io.BytesIO(data), data_only=True)
        pages = [page for page in book.worksheets if page.sheet_state == "visible"]
        return [Worksheet(page.title if len(pages) > 1 else "", _grid(page)) for page in pages]
    except Exception as error:  # openpyxl lets every kind of error through from a damaged file
        raise InputError(path, f"this is not a readable xlsx file ({describe(error)})") from None


def _grid(page: Any) -> list[list[str]]:
    # Formatting alone can make a sheet a million rows long, so only cells with values count.
    cells = {place: _text(cell) for place, cell in page._cells.items() if cell.value is not None}
    height, width = (max((place[axis] for place in cells), default=0) for axis in (0, 1))
    if height * width > _MAX_CELLS:
        raise ValueError(f"a sheet has more than {_MAX_CELLS:,} cells")
    for merged in page.merged_cells.ranges:  # such a cell speaks for every row that it spans
        for row in range(merged.min_row + 1, min(merged.max_row, height) + 1):
            cells[row, merged.min_col] = cells.get((merged.min_row, merged.min_col), "")
    return [[cells.get((y + 1, x + 1), "") for x in range(width)] for y in range(height)]


def _text(cell: Any) -> str:
    value = cell.value
    if isinstance(value, datetime):
        return value.isoformat(" ").removesuffix(" 00:00:00")
    if isinstance(value, int | float) and not isinstance(value, bool):
        zeros = len(cell.number_format) if re.fullmatch("0+", cell.number_format) else 0
        return f"{value:.15g}".zfill(zeros)  # a code such as 007 is stored as 7
    return str(value)

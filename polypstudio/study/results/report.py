"""Writes results as one HTML page, one PDF and a CSV file for each table."""

import csv
from collections.abc import Mapping, Sequence
from importlib.resources import files
from pathlib import Path
from typing import Any

from jinja2 import Environment

from polypengine.files import require_unused_folder, spreadsheet_text
from polypstudio import __version__
from polypstudio.exchange.staging import staged
from polypstudio.formatting import RESEARCH_NOTICE
from polypstudio.study.figures import Section
from polypstudio.study.results.chart import CURVE_SECTION, curve_svg
from polypstudio.study.results.contents import Results
from polypstudio.study.results.pdf import write_pdf


def write_report(results: Results, out: Path, stem: str = "results") -> list[Path]:
    """Returns the files, the HTML page first. They all appear at the end, or none does."""
    require_unused_folder(out)
    footer = f"{RESEARCH_NOTICE} Made by PolypStudio {__version__}."
    template = files(__package__).joinpath("report.html").read_text(encoding="utf-8")
    page = Environment(autoescape=True, trim_blocks=True).from_string(template)
    charts = {CURVE_SECTION: curve_svg(results)} if results.curve else {}
    tables = {section.key: _rows(section) for section in results.sections} | results.data
    with staged(out, "the report") as root:
        html = page.render(results=results, charts=charts, footer=footer)
        (root / f"{stem}.html").write_text(html, encoding="utf-8")
        write_pdf(root / f"{stem}.pdf", results, footer)
        for name, rows in tables.items():
            if rows:
                _write_csv(root / f"{name}.csv", rows)
    names = [f"{stem}.html", f"{stem}.pdf", *(f"{name}.csv" for name in tables if tables[name])]
    return [out / name for name in names]


def _rows(section: Section) -> list[dict[str, Any]]:
    return [
        {"figure": label, "column": column, **figure._asdict()}
        for label, figures in section.rows
        for column, figure in zip(section.columns, figures, strict=True)
    ]


def _write_csv(path: Path, rows: Sequence[Mapping[str, Any]]) -> None:
    def cell(value: Any) -> Any:
        if isinstance(value, float):
            return f"{value:.10g}"
        return spreadsheet_text(value) if isinstance(value, str) else value

    # Without the byte-order mark, Excel misreads accented letters.
    with path.open("w", encoding="utf-8-sig", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(rows[0])
        writer.writerows(map(cell, row.values()) for row in rows)

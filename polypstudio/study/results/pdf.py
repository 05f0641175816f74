"""Lays results out as a PDF."""

from pathlib import Path
from typing import Any
from xml.sax.saxutils import escape

from reportlab.lib.colors import HexColor
from reportlab.lib.pagesizes import A4
from reportlab.lib.styles import ParagraphStyle
from reportlab.pdfbase.pdfmetrics import registerFont
from reportlab.pdfbase.ttfonts import TTFont
from reportlab.platypus import Flowable, KeepTogether, Paragraph, SimpleDocTemplate, Table

from polypengine.shipped import FONTS, resource
from polypstudio.study.figures import Section
from polypstudio.study.results.chart import CURVE_SECTION, curve_drawing
from polypstudio.study.results.contents import Results

_MARGIN, _FRAME_PADDING = 50, 6
_LONGEST_CELL = 300
"""In letters. A row that is higher than a page cannot be laid out."""
_GREY = HexColor("#556666")
_PLAIN, _BOLD = "DejaVuSans", "DejaVuSans-Bold"
"""The fonts that every PDF viewer has lack most letters outside Western Europe."""
_CELL = ParagraphStyle("cell", fontName=_PLAIN, fontSize=8, leading=11)
_HEAD = ParagraphStyle("head", _CELL, fontName=_BOLD)
_BODY = ParagraphStyle("body", _CELL, fontSize=8.5, leading=12.5, spaceAfter=5)
_NOTE = ParagraphStyle("note", _CELL, fontSize=7.5, leading=10.5, textColor=_GREY, spaceBefore=4)
_SECTION = ParagraphStyle("section", _HEAD, fontSize=10.5, spaceBefore=16, spaceAfter=7)
_TITLE = ParagraphStyle("title", _HEAD, fontSize=16, leading=22, spaceAfter=10)


def write_pdf(path: Path, results: Results, footer: str) -> None:
    def finish_page(canvas: Any, document: Any) -> None:
        canvas.setFont(_PLAIN, 7)
        canvas.setFillColor(_GREY)
        canvas.drawString(_MARGIN + _FRAME_PADDING, 28, footer)
        canvas.drawRightString(A4[0] - _MARGIN - _FRAME_PADDING, 28, str(document.page))

    for font in (_PLAIN, _BOLD):
        registerFont(TTFont(font, str(resource(FONTS) / f"{font}.ttf")))
    story: list[Flowable] = [_text(results.title, _TITLE)]
    story += [_text(line, _BODY) for line in results.about]
    for section in results.sections:
        chart = [curve_drawing(results)] if section.key == CURVE_SECTION else []
        note = [_text(section.note, _NOTE)] if section.note else []
        story.append(KeepTogether([_text(section.title, _SECTION), *chart, _table(section), *note]))
    margins: dict[str, Any] = {f"{s}Margin": _MARGIN for s in ("left", "right", "top", "bottom")}
    with path.open("wb") as file:
        document = SimpleDocTemplate(file, pagesize=A4, title=results.title, author="", **margins)
        document.build(story, onFirstPage=finish_page, onLaterPages=finish_page)


def _text(text: str, style: ParagraphStyle) -> Paragraph:
    return Paragraph(escape(text), style)


def _table(section: Section) -> Table:
    rows = [[_text(title, _HEAD) for title in ("", *section.columns)]]
    for label, figures in section.rows:
        texts = label[:_LONGEST_CELL], *(figure.text for figure in figures)
        rows.append([_text(text, _CELL) for text in texts])
    width = (A4[0] - 2 * (_MARGIN + _FRAME_PADDING)) / len(rows[0])
    style: list[Any] = [
        ("LINEABOVE", (0, 0), (-1, 0), 0.7, "black"),
        ("LINEBELOW", (0, 0), (-1, 0), 0.4, _GREY),
        ("LINEBELOW", (0, -1), (-1, -1), 0.7, "black"),
        ("VALIGN", (0, 0), (-1, -1), "TOP"),
        ("LEFTPADDING", (0, 0), (-1, -1), 0),
        ("TOPPADDING", (0, 0), (-1, -1), 2),
        ("BOTTOMPADDING", (0, 0), (-1, -1), 2),
    ]
    return Table(rows, colWidths=width, repeatRows=1, style=style)

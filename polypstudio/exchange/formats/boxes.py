"""The box files of public data sets, whose corners are in pixels."""

import csv
import re
from collections import defaultdict
from collections.abc import Iterator
from itertools import chain
from typing import Any

from polypstudio.exchange.entries import POLYP, Entry
from polypstudio.exchange.formats import shapes
from polypstudio.exchange.formats.documents import Document, read_lines
from polypstudio.exchange.formats.reader import Format, Reading, category, scored
from polypstudio.exchange.formats.shapes import Shape
from polypstudio.formatting import counted

_SIDES = ("xmin", "ymin", "xmax", "ymax")
_CLASS_COLUMNS = ("label", "classname", "class", "name")
_IMAGE_COLUMNS = ("filename", "image", "imageid", "file")
_NUMBER = r"-?[0-9]+(?:\.[0-9]*)?"
_CORNERS = r"[ \t,]+".join([f"({_NUMBER})"] * 4)
_COUNTED = re.compile(rf"\s*(0\s*\Z|[0-9]+[ \t]*\n\s*{_CORNERS}[ \t]*(\n|\Z))")
_NAMED = re.compile(rf"([^\W\d][\w -]{{0,80}}?)[ \t]+{_CORNERS}")


def _shape(box: dict[str, Any]) -> Shape:
    name = next((box[key] for key in _CLASS_COLUMNS if key in box), POLYP)
    figure = shapes.box(*(float(box[side]) for side in _SIDES))
    score = float(box.get("score") or box.get("confidence") or 1)
    return Shape(category(name), figure, unchecked=scored(score))


def _read_json(document: Document, reading: Reading) -> Iterator[Entry]:
    """Kvasir-SEG has one object, with each image's size and boxes under its name."""
    for name, image in document.json.items():
        size = shapes.stated_size(image.get("width"), image.get("height"))
        yield reading.entry(document.path, name, [*map(_shape, image["bbox"])], size)


def _column(title: str) -> str:
    return re.sub(r"[\W_]+", "", title.casefold())


def _is_table(file: Document) -> bool:
    return set(_SIDES) <= set(
        map(_column, re.split(r"[,;\t]", file.start.strip().partition("\n")[0]))
    )


def _read_table(document: Document, reading: Reading) -> Iterator[Entry]:
    """A row for each box. Kvasir-SEG has a file for each image, and Roboflow a column for it."""
    lines = read_lines(document.path)
    header = next(lines, "")
    drawn: defaultdict[str | None, list[Shape]] = defaultdict(list)
    sizes = {}
    try:
        rows = csv.reader(chain([header], lines), delimiter=max(",;\t", key=header.count))
        columns = [*map(_column, next(rows))]
        image_column = next((name for name in _IMAGE_COLUMNS if name in columns), None)
        if image_column is None:
            drawn[None] = []
        for values in filter(any, rows):
            row = dict(zip(columns, values, strict=False))
            image = row[image_column] if image_column else None
            try:
                sizes[image] = shapes.stated_size(row.get("width"), row.get("height"))
                drawn[image] += [_shape(row)] if any(row[side].strip() for side in _SIDES) else []
            except ValueError:
                shown = ",".join(values)[:80]
                raise ValueError(f"the row “{shown}” lacks a number, such as 10.5") from None
    except csv.Error as error:
        raise ValueError(str(error)) from None
    for image, boxes in drawn.items():
        yield reading.entry(document.path, image, boxes, sizes.get(image))


def _is_list(file: Document) -> bool:
    return bool(
        _COUNTED.match(file.start)
        or _NAMED.fullmatch(file.start.strip().partition("\n")[0].strip())
    )


def _read_list(document: Document, reading: Reading) -> Iterator[Entry]:
    """LDPolypVideo gives the number of boxes and then a line for each. PolypGen names each."""
    lines, drawn = [*read_lines(document.path, 2**20)], []
    count = int(lines.pop(0)) if lines and lines[0].isdecimal() else None
    if count not in (None, len(lines)):
        raise ValueError(f"it announces {counted(count or 0, 'box')}, and lists {len(lines)}")
    for line in lines:
        if not (found := _NAMED.fullmatch(line if count is None else f"{POLYP} {line}")):
            raise ValueError(f"the line “{line[:60]}” is not a box's left, top, right and bottom")
        drawn.append(Shape(category(found[1]), shapes.box(*map(float, found.groups()[1:]))))
    yield reading.entry(document.path, None, drawn)


def _is_kvasir(file: Document) -> bool:
    return not file.is_list and "bbox" in file.inner_keys


KVASIR = Format("kvasir", "Kvasir-SEG box", (".json",), _is_kvasir, _read_json)
TABLE = Format("box-table", "box table", (".csv",), _is_table, _read_table, many_files=True)
LIST = Format("box-list", "box list", (".txt",), _is_list, _read_list, many_files=True)

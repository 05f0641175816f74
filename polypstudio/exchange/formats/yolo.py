"""YOLO: a text file for each image, with a line for each outline or box, in shares of its sides."""

import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
import yaml

from polypengine.errors import InputError
from polypengine.masks.names import words
from polypstudio.exchange.entries import BY_MODEL, UNNAMED, Entry, Label, Track, as_unchecked
from polypstudio.exchange.formats import shapes
from polypstudio.exchange.formats.documents import Document, read_lines
from polypstudio.exchange.formats.reader import Format, Reading, category
from polypstudio.exchange.formats.shapes import Shape

SPLIT_FOLDERS = {"": "train", "train": "train", "validation": "val", "test": "test"}
UNCHECKED_LIST = "unchecked.list"
"""In a folder of exported labels, it names those that nobody checked, wherever it is copied."""
MAX_BYTES = 2 * 2**20
_MAX_NAMES_BYTES = 2**20
_LINE = re.compile(r"\s*[0-9]+(\.0*)?([ \t]+-?[0-9.]+(e[-+]?[0-9]+)?){4}(\s|\Z)", re.IGNORECASE)
_NAME_LISTS = ("classes.txt", "obj.names", "classes.names", "_darknet.labels", "darknet.labels")
_RUN = re.compile(r"(predict|track)-?[0-9]*")
"""The folders in which ultralytics saves a model's results."""
_MOST_OVERHANG = 0.1


class _Settings(NamedTuple):
    """What the files around a folder of labels say of them."""

    names: dict[int, str]
    has_key_points: bool = False
    has_turned_boxes: bool = False
    unchecked: frozenset[str] = frozenset()


def _read(document: Document, reading: Reading) -> Iterator[Entry]:
    path = document.path
    if path.parent not in reading.class_names:
        settings = _settings(path.absolute().parent)
        if (listing := path.with_name(UNCHECKED_LIST)).is_file():
            settings = settings._replace(unchecked=frozenset(read_lines(listing)))
        reading.class_names[path.parent] = settings
        reading.declare(settings.names.values() or ["class 0"])
        if _RUN.fullmatch(run := path.absolute().parent.parent.name):
            reading.source.maybe_predicted = f"they lie in “{run}”, where YOLO saves its results"
    video, _, number = path.stem.rpartition("_")
    if re.fullmatch("[1-9][0-9]*", number) and words(video) == words(reading.recording.path.stem):
        reading.source.counted_from_one = f"YOLO's results for a video are named as {path.name} is"
    settings = reading.class_names[path.parent]
    drawn = [_shape(line.split(), settings) for line in read_lines(path, MAX_BYTES)]
    entry = reading.entry(path, None, drawn)
    if path.name.strip() in settings.unchecked:
        yield replace(entry, load=lambda size: as_unchecked(entry.load(size)))
    else:
        yield entry


def _settings(folder: Path) -> _Settings:
    turned = any("obb" in words(place.name) for place in (folder, *folder.parents[:2]))
    for place in (folder, *folder.parents[:3]):
        files = sorted(place.glob("*.y*ml"), key=lambda file: (file.stem != "data", file.name))
        for file in files:
            try:
                about = yaml.safe_load(_start_of(file))
            except (yaml.YAMLError, RecursionError, OSError):
                if file.stem in ("data", "dataset"):
                    raise InputError(file, "this is not YAML that can be read") from None
                continue
            if isinstance(about, dict) and isinstance(names := about.get("names"), list | dict):
                pairs = [*(names.items() if isinstance(names, dict) else enumerate(names))]
                if any(isinstance(name, list | dict) for _, name in pairs):
                    raise InputError(file, "each of its names must be text")
                named = {int(number): category(name) for number, name in pairs}
                return _Settings(named, "kpt_shape" in about, turned or about.get("task") == "obb")
        for file in filter(Path.is_file, (place / name for name in _NAME_LISTS)):
            listed = map(category, read_lines(file, _MAX_NAMES_BYTES))
            return _Settings(dict(enumerate(listed)), has_turned_boxes=turned)
    return _Settings({}, has_turned_boxes=turned)


def _start_of(file: Path) -> str:
    with file.open(encoding="utf-8-sig", errors="replace") as text:
        return text.read(_MAX_NAMES_BYTES)


def _shape(parts: list[str], settings: _Settings) -> Shape:
    """A model's line may end in its confidence, and then in the number of a track."""
    number, values = float(parts[0]), np.array(parts[1:], np.float64)
    if number % 1 or number < 0:
        raise ValueError(f"a line begins with {parts[0]}, which is not the number of a class")
    name = settings.names.get(int(number), f"class {int(number)}")
    label: Label = UNNAMED
    if settings.has_key_points:
        values = values[:4]
    elif _ends_in_track(parts[-1], values):
        label, values = Track(f"track {parts[-1]}"), values[:-1]
    is_scored, values = len(values) % 2, values[: len(values) // 2 * 2]
    if len(values) < 4 or not (np.abs(values - 0.5) <= 0.5 + _MOST_OVERHANG).all():
        raise ValueError("a line is neither a box nor an outline, with numbers within 0 to 1")
    is_box = len(values) == 4 or (len(values) == 8 and settings.has_turned_boxes)
    if len(values) == 4:
        values = shapes.box_corners(*(values[:2] - values[2:] / 2), *(values[:2] + values[2:] / 2))
    figure = shapes.polygon(values, is_box=is_box, in_shares=True)
    return Shape(name, figure, label, BY_MODEL if is_scored else "")


def _ends_in_track(last: str, values: np.typing.NDArray[np.float64]) -> bool:
    if len(values) < 5 or not last.isdecimal():
        return False
    if len(values) % 2 or int(last) > 1:
        return True
    # A last "1" is also the height of a corner on the bottom edge, but others lie near such a one.
    is_short = len(values) in (8, 10)
    return last == "1" and 0 < values[-2] < 1 and not is_short and values[1:-2:2].max() < 0.9


FORMAT = Format(
    "yolo", "YOLO", (".txt",), lambda file: bool(_LINE.match(file.start)), _read, many_files=True
)

"""Mask images with a file that names their classes, as CVAT, labelme and Roboflow export them."""

import csv
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from polypengine.masks.packing import pack
from polypengine.media.images import image_size, list_images, opened_image
from polypstudio.exchange.entries import (
    UNNAMED,
    Content,
    Entry,
    MaskObject,
    require_few_objects,
    require_size,
)
from polypstudio.exchange.formats.documents import Document, read_lines
from polypstudio.exchange.formats.reader import Format, Reading, category

CLASSES, OBJECTS = "SegmentationClass", "SegmentationObject"
LEGENDS = ("labelmap.txt", "class_names.txt", "_classes.csv")
_COLOUR = 1 << 24
"""Added to a colour's three bytes, so that it differs from every index."""
_Names: TypeAlias = dict[int, str]
_NOTHING = ("background", "_background_", "__background__", "__ignore__")


def _recognises(file: Document) -> bool:
    if file.path.name == "_classes.csv":
        return file.start.casefold().startswith("pixel value")
    return file.path.name in LEGENDS and any(_mask_folder(file.path.parent).glob("*"))


def _mask_folder(root: Path) -> Path:
    """Older versions of labelme keep arrays in the usual folder, and the images in another."""
    return root / f"{CLASSES}PNG" if (root / f"{CLASSES}PNG").is_dir() else root / CLASSES


def _read(document: Document, reading: Reading) -> Iterator[Entry]:
    path, names = document.path, _names(document.path)
    reading.declare(name for name in names.values() if name not in _NOTHING)
    if path.suffix == ".csv":
        files = [file for file in list_images(path.parent) if file.stem.endswith("_mask")]
    else:
        files = list_images(_mask_folder(path.parent))
    for file in files:
        stem = file.stem.removesuffix("_mask") if path.suffix == ".csv" else file.stem
        objects = path.parent / file.parent.name.replace(CLASSES, OBJECTS) / file.name
        load = partial(_content, file, objects if file.parent != path.parent else None, names)
        yield Entry(stem, str(file), load, picture=partial(reading.picture, path, (), stem))


def _names(path: Path) -> _Names:
    lines = [line for line in read_lines(path) if not line.startswith("#")]
    if path.suffix == ".csv":
        return {int(value): category(name) for value, name, *_ in csv.reader(lines[1:])}
    if path.name == "class_names.txt":
        return dict(enumerate(map(category, lines)))
    names = {}
    for index, line in enumerate(lines):
        name, colour, *_ = line.rsplit(":", 3)
        names[index] = category(name)
        levels = bytes(map(int, colour.split(","))) if colour else _usual_colour(index)
        key = _COLOUR + int.from_bytes(levels)
        if names.setdefault(key, names[index]) != names[index]:
            raise ValueError(f"{names[key]} and {name} have the same colour")
    return names


def _usual_colour(index: int) -> bytes:
    """Pascal VOC deals an index's bits out to red, green and blue, from their highest bit down."""
    return bytes(
        sum((index >> (3 * turn + channel) & 1) << (7 - turn) for turn in range(8))
        for channel in range(3)
    )


def _values(path: Path, size: tuple[int, int]) -> NDArray[np.int32]:
    """Each pixel's index, or its colour."""
    require_size(image_size(path), size)
    with opened_image(path) as image:
        if len(image.getbands()) == 1:
            return np.asarray(image).astype(np.int32)
        red, green, blue = np.moveaxis(np.asarray(image.convert("RGB"), np.int32), 2, 0)
    return np.asarray(_COLOUR + (red << 16) + (green << 8) + blue)


def _content(path: Path, objects: Path | None, names: _Names, size: tuple[int, int]) -> Content:
    """``objects`` is the image that tells a class's objects apart, where there is one."""
    classes = _values(path, size)
    apart = _values(objects, size) if objects and objects.is_file() else np.zeros_like(classes)
    values, found, ignored = np.unique(classes).tolist(), list[MaskObject](), False
    require_few_objects(len(values))
    for value in values:
        name = names.get(value, _NOTHING[0] if value in (0, _COLOUR) else "")
        if not name and value != 255:  # Pascal VOC's index for pixels to ignore
            raise ValueError("it has a colour or a level that the list of classes does not name")
        ignored |= not name
        if name and name not in _NOTHING:
            inside = classes == value
            parts = np.unique(apart[inside])
            require_few_objects(len(found) + len(parts))
            found += [MaskObject(UNNAMED, pack(inside & (apart == one)), name) for one in parts]
    return Content(found, faint=ignored)


FORMAT = Format("class-masks", "class masks", (".txt", ".csv"), _recognises, _read)

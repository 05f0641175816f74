"""labelme's JSON, one file for each image, which X-AnyLabeling also writes."""

import math
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from polypengine.arrays import Picture
from polypengine.json_files import read_json
from polypstudio.exchange.entries import UNNAMED, Entry
from polypstudio.exchange.formats import shapes
from polypstudio.exchange.formats.documents import Document
from polypstudio.exchange.formats.reader import Format, Reading, category, image_name, scored

_FAILED = "failed its review"


def _read(document: Document, reading: Reading) -> Iterator[Entry]:
    path, content = document.path, document.json
    folder, stem, suffix = image_name(content.get("imagePath") or "")
    # Files that were renamed with their images still hold the old name.
    if not stem or (stem != path.stem and reading.image_in(path.parent, path.stem)):
        folder, stem, suffix = (), path.stem, ""
    picture = partial(reading.picture, path, folder, stem, suffix)
    yield reading.entry(
        path,
        None,
        [_shape(one, content.get("checked")) for one in content["shapes"]],
        shapes.stated_size(content.get("imageWidth"), content.get("imageHeight")),
        (flag for flag, is_set in (content.get("flags") or {}).items() if is_set),
        name=stem,
        suffix=suffix,
        picture=partial(_embedded_picture, path) if content.get("imageData") else picture,
    )


def _shape(shape: dict[str, Any], checked: Any) -> shapes.Shape:
    """``checked`` is X-AnyLabeling's mark on the image, which is false until someone sets it."""
    name, group = category(shape["label"]), shape.get("group_id")
    unchecked = "" if checked is True else scored(shape.get("score"))
    label = UNNAMED if group is None else f"{name} group {group}"
    unchecked = _FAILED if checked == "failed" else unchecked
    return shapes.Shape(name, _figure(shape), label, unchecked, erases=name == "_background_")


def _figure(shape: dict[str, Any]) -> shapes.Figure:
    points = np.array(shape["points"], np.float64).reshape(-1, 2)
    match kind := shape.get("shape_type") or "polygon":
        case "polygon" | "quadrilateral":
            return shapes.polygon(points)
        case "rectangle":  # two corners in labelme, and four in X-AnyLabeling
            return shapes.box_around(points)
        case "rotation" | "oriented_rectangle":
            return shapes.polygon(points, is_box=True)
        case "circle":
            radius = math.dist(points[0], points[1])
            return shapes.ellipse(points[0, 0], points[0, 1], radius, radius)
        case "mask":  # a PNG of the pixels between two corners
            pixels = np.asarray(shapes.embedded_image(shape["mask"]).convert("L")) > 0
            return shapes.bitmap(pixels, int(points[0, 0]), int(points[0, 1]))
        case "linestrip":
            return shapes.line(points)
    return shapes.no_area(kind)


def _embedded_picture(path: Path) -> Picture:
    return np.array(shapes.embedded_image(str(read_json(path)["imageData"])).convert("RGB"))


FORMAT = Format(
    "labelme", "labelme", (".json",), lambda file: "shapes" in file.keys, _read, many_files=True
)

"""Pascal VOC's XML, one file for each image, with the polygons and tracks that tools add to it."""

from collections.abc import Iterator
from xml.etree.ElementTree import Element

import numpy as np

from polypstudio.exchange.entries import UNNAMED, Entry, Label, Track
from polypstudio.exchange.formats import shapes
from polypstudio.exchange.formats.documents import Document, xml_pieces
from polypstudio.exchange.formats.reader import Format, Reading, category, image_name, scored

_TRACKS = ("unique_id", "trackid", "track_id", "attributes/attribute[name='track_id']/value")
"""As REAL-Colon, ImageNet's videos and CVAT write them."""


def _read(document: Document, reading: Reading) -> Iterator[Entry]:
    path = document.path
    ((_, root),) = xml_pieces(path)
    if root.tag != "annotation":
        raise ValueError(f"it holds <{root.tag}>, and not <annotation>")
    _, stem, suffix = image_name(root.findtext("filename", ""))
    # The name inside is often stale, so it counts only where the file's own cannot be a frame's.
    if stem != path.stem and (not stem or any(map(str.isdigit, path.stem))):
        stem, suffix = path.stem, ""
    size = shapes.stated_size(root.findtext("size/width"), root.findtext("size/height"))
    drawn = [
        shape for place, one in enumerate(root.iterfind("object")) for shape in _shapes(one, place)
    ]
    yield reading.entry(path, stem + suffix, drawn, size, where=str(path))


def _shapes(thing: Element, place: int) -> Iterator[shapes.Shape]:
    """Coordinates count whole pixels from 1."""
    name, polygons = category(thing.findtext("name")), thing.findall("polygon")
    track = next(filter(None, (thing.findtext(tag, "").strip() for tag in _TRACKS)), "-1")
    label: Label = f"{name} in pieces {place}" if len(polygons) > 1 else UNNAMED
    label = label if track == "-1" else Track(f"track {track}")
    unchecked = scored(float(thing.findtext("score") or thing.findtext("confidence") or 1))
    figures = [shapes.polygon(_corners(one) - 0.5) for one in polygons]
    if not figures:
        sides = {side.tag: side.text for side in thing.iterfind("bndbox/*")}
        left, top, right, bottom = (float(sides[s] or "") for s in ("xmin", "ymin", "xmax", "ymax"))
        figures = [shapes.box(left - 1, top - 1, right, bottom)]
    return (shapes.Shape(name, figure, label, unchecked) for figure in figures)


def _corners(polygon: Element) -> np.typing.NDArray[np.float64]:
    """From <x1>, <y1>, <x2> and so on, or from <pt> elements that each hold <x> and <y>."""
    across, down = (
        [float(one.text or "") for one in polygon.iter() if one.tag.rstrip("0123456789") == axis]
        for axis in "xy"
    )
    return np.array([*zip(across, down, strict=True)], np.float64)


FORMAT = Format(
    "voc", "Pascal VOC", (".xml",), lambda f: f.root_tag == "annotation", _read, many_files=True
)

"""The VGG Image Annotator: versions 1 and 2 as JSON or CSV, and the projects of version 3."""

import csv
import json
from collections import defaultdict
from collections.abc import Iterator
from typing import Any
from urllib.parse import unquote, urlsplit

import numpy as np

from polypengine.media.folder import ImageFolder
from polypstudio.exchange.entries import Entry
from polypstudio.exchange.formats import shapes
from polypstudio.exchange.formats.documents import Document, read_lines
from polypstudio.exchange.formats.reader import Format, Reading, category
from polypstudio.exchange.formats.shapes import Shape

_CLASS_ATTRIBUTES = ("label", "class", "category", "type", "object", "name")
_TIME_ROUNDING_SECONDS = 0.001


def _recognises(file: Document) -> bool:
    if file.path.suffix.lower() == ".csv":
        return "region_shape_attributes" in file.start.partition("\n")[0]
    is_third = {"file", "metadata", "view"} <= file.keys
    return (
        is_third or "_via_img_metadata" in file.keys or {"regions", "filename"} <= file.inner_keys
    )


def _read(document: Document, reading: Reading) -> Iterator[Entry]:
    if document.path.suffix.lower() == ".csv":
        images = _from_table(document)
    elif "view" in document.keys:
        yield from _third_version(document, reading)
        return
    else:
        listed = document.json
        if document.is_list:
            raise ValueError("it is a list, and VIA writes an object with a key for each image")
        images = listed.get("_via_img_metadata", listed).values()
    for image in images:
        regions = image["regions"]  # an object in version 1, and a list in version 2
        drawn = [
            Shape(
                _category(region.get("region_attributes") or {}),
                _figure(region["shape_attributes"]),
            )
            for region in (regions.values() if isinstance(regions, dict) else regions)
            if region
        ]
        tags = (
            [_category(said)] if any((said := image.get("file_attributes") or {}).values()) else []
        )
        yield reading.entry(document.path, _file_name(image["filename"]), drawn, tags=tags)


def _file_name(text: str) -> str:
    return unquote(urlsplit(text).path) if "://" in text else text


def _from_table(document: Document) -> Any:
    """The rows as the JSON has them. An image with no region has one row, with empty objects."""
    images: dict[str, dict[str, Any]] = {}
    try:
        for row in csv.DictReader(read_lines(document.path)):
            name = row.get("#filename") or row["filename"]
            said = json.loads(row.get("file_attributes") or "{}")
            image = images.setdefault(
                name, {"filename": name, "regions": [], "file_attributes": said}
            )
            if shape := json.loads(row["region_shape_attributes"] or "{}"):
                attributes = json.loads(row["region_attributes"] or "{}")
                image["regions"].append(
                    {"shape_attributes": shape, "region_attributes": attributes}
                )
    except csv.Error as error:
        raise ValueError(str(error)) from None
    return images.values()


def _category(attributes: dict[str, Any]) -> str:
    """A user makes up the attributes. If none is called a class, all of them name the category."""
    said = {}
    for key, value in attributes.items():
        if isinstance(value, dict):  # tick boxes
            value = ", ".join(name for name, ticked in value.items() if ticked)
        text = str(value).strip()
        answers = {"yes": key, "true": key, "no": f"not {key}", "false": f"not {key}"}
        if text:
            said[key.strip().casefold()] = answers.get(text.casefold(), text)
    chosen = next((said[key] for key in _CLASS_ATTRIBUTES if key in said), None)
    return category(chosen or ", ".join(said.values()))


def _figure(shape: dict[str, Any]) -> shapes.Figure:
    def numbers(*names: str) -> list[float]:
        return [float(shape[name]) for name in names]

    match kind := shape["name"]:
        case "polygon" | "polyline":
            points = [*zip(shape["all_points_x"], shape["all_points_y"], strict=True)]
            return shapes.polygon(points) if kind == "polygon" else shapes.line(points)
        case "rect":
            x, y, width, height = numbers("x", "y", "width", "height")
            return shapes.box(x, y, x + width, y + height)
        case "circle":
            return shapes.ellipse(*numbers("cx", "cy", "r", "r"))
        case "ellipse":
            x, y, across, down = numbers("cx", "cy", "rx", "ry")
            return shapes.ellipse(x, y, across, down, float(shape.get("theta") or 0))
    return shapes.no_area(kind)


def _third_version(document: Document, reading: Reading) -> Iterator[Entry]:
    """A region belongs to a view of one file. In a video it has a time, and not a frame."""
    project, recording = document.json, reading.recording
    drawn: defaultdict[tuple[str, int | None], list[Shape]] = defaultdict(list)
    tagged = set()
    for region in project["metadata"].values():
        view, times, frame = str(region["vid"]), region.get("z"), None
        if not region.get("xy"):
            tagged.add(view)
            continue
        if times:
            if isinstance(recording, ImageFolder):
                raise ValueError("its regions are on a video, and this recording is of images")
            seconds = times[0] + _TIME_ROUNDING_SECONDS
            frame = int(np.searchsorted(recording.times, seconds, "right")) - 1
            frame += int(seconds > recording.times[-1] + 2 / recording.frame_rate)  # past the end
        name = _category(_third_attributes(region.get("av") or {}, project.get("attribute") or {}))
        drawn[view, frame].append(Shape(name, _third_figure(*region["xy"])))
    for view, about in project["view"].items():
        if view not in tagged and project["file"][str(about["fid_list"][0])].get("type") == 2:
            drawn.setdefault((view, None), [])  # an image that is listed with no region
    for (view, frame), regions in drawn.items():
        name = _file_name(project["file"][str(project["view"][view]["fid_list"][0])]["fname"])
        if frame is None:
            yield reading.entry(document.path, name, regions)
        else:
            yield reading.video_frame(document.path, name, frame, regions)


def _third_attributes(values: dict[str, Any], attributes: dict[str, Any]) -> dict[str, str]:
    """A value is text, or the ids of some of its attribute's options."""
    named = {}
    for key, value in values.items():
        about = attributes.get(key, {})
        options = about.get("options") or {}
        named[about.get("aname", key)] = ", ".join(options.get(v, v) for v in str(value).split(","))
    return named


def _third_figure(kind: int, *values: float) -> shapes.Figure:
    match kind:
        case 2:
            x, y, width, height = values
            return shapes.box_around([x, y, x + width, y + height])
        case 3:
            return shapes.ellipse(values[0], values[1], values[2], values[2])
        case 4:
            return shapes.ellipse(*values[:4])
        case 6:
            return shapes.line(values)
        case 7:
            return shapes.polygon(values)
        case 8:  # an object's four extreme points
            return shapes.box_around(values)
        case 9:  # three points on a circle
            points = np.reshape(values, (3, 2)).astype(np.float64)
            x, y, _ = np.linalg.lstsq(np.c_[2 * points, np.ones(3)], (points**2).sum(axis=1))[0]
            radius = float(np.hypot(*(points[0] - (x, y))))
            return shapes.ellipse(x, y, radius, radius)
    return shapes.no_area("point" if kind == 1 else "line")


FORMAT = Format("via", "VIA", (".json", ".csv"), _recognises, _read)

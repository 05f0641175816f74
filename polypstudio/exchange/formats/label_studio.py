"""Label Studio's JSON and JSON-MIN: tasks, each with the results of its annotations."""

import re
from collections.abc import Iterator
from pathlib import Path, PureWindowsPath
from typing import Any, TypeAlias
from urllib.parse import parse_qs, unquote, urlsplit

from polypengine.media.images import IMAGE_SUFFIXES
from polypstudio.exchange.entries import UNNAMED, Entry
from polypstudio.exchange.formats import label_studio_regions as regions
from polypstudio.exchange.formats.documents import Document, json_items
from polypstudio.exchange.formats.reader import Format, Reading, category
from polypstudio.exchange.formats.shapes import Shape, stated_size
from polypstudio.exchange.items import PREDICTED

_Record: TypeAlias = dict[str, Any]
_MEDIA = IMAGE_SUFFIXES | {".mp4", ".webm", ".mov", ".mkv", ".avi", ".m4v"}
_UPLOADED = re.compile(r"(?:.*/)?upload/(?:\d+/)?(?:[0-9a-f]{8}-)?([^/]+)")
_GEOMETRY = {"points", "rle", "imageDataURL", "x", "vertices", "sequence"}


def _recognises(file: Document) -> bool:
    keys = file.inner_keys if file.is_list else file.keys
    is_task = "data" in keys and bool(keys & {"annotations", "completions", "predictions"})
    return is_task or {"annotation_id", "annotator"} <= keys or {"task", "result"} <= keys


def _read(document: Document, reading: Reading) -> Iterator[Entry]:
    path = document.path
    for item in json_items(path, reading.on_progress) if document.is_list else [document.json]:
        task = _as_task(item)
        made = task.get("annotations") or task.get("completions") or []
        done = [one for one in made if not one.get("was_cancelled") and not one.get("skipped")]
        done = [one for one in done if one.get("ground_truth")] or done
        for annotation in done:
            who = annotation.get("completed_by")
            who = who.get("email") or who.get("id") if isinstance(who, dict) else who
            yield from _entries(path, task, annotation, reading, {"annotator": str(who or "")})
        # An export may list only the ids of the predictions.
        predictions = [one for one in task.get("predictions") or [] if isinstance(one, dict)]
        if predictions and not made:
            yield from _entries(path, task, predictions[-1], reading, {"state": PREDICTED})


def _as_task(item: _Record) -> _Record:
    """JSON-MIN has one flat item for each annotation, and cloud storage one file."""
    if "task" in item and "result" in item:
        return {"data": item["task"]["data"], "annotations": [item]}
    if isinstance(item.get("data"), dict):
        return item
    lists = (values for values in item.values() if isinstance(values, list))
    results = [{"value": one, **one} for values in lists for one in values if isinstance(one, dict)]
    annotations = [{"result": results, "completed_by": item.get("annotator")}]
    return {"data": item, "annotations": annotations if item.get("annotation_id") else []}


def _media_name(data: _Record) -> str:
    """The path of the task's image or video, without what Label Studio added to it."""
    names = []
    for text in (value for value in data.values() if isinstance(value, str)):
        address = urlsplit(text)
        name = parse_qs(address.query).get("d", [unquote(address.path)])[0]
        if PureWindowsPath(name).suffix.lower() in _MEDIA:
            names.append(uploaded[1] if (uploaded := _UPLOADED.fullmatch(name)) else name)
    if len(set(names)) != 1:
        raise ValueError(f"a task names {'several images' if names else 'no image or video'}")
    return names[0]


def _entries(
    path: Path, task: _Record, annotation: _Record, reading: Reading, more: dict[str, Any]
) -> Iterator[Entry]:
    """A region's labels are in its own result, or in another with the same id."""
    name, found, tags = _media_name(task["data"]), dict[Any, _Record](), list[str]()
    for place, result in enumerate(annotation.get("result") or []):
        value = result.get("value") or {}
        if _GEOMETRY.isdisjoint(value) and result.get("id") not in found:
            tags += map(category, value.get("choices", ()))
            continue
        region = found.setdefault(result.get("id") or place, {"classes": []})
        region["classes"] += [one for key in value if key.endswith("labels") for one in value[key]]
        region |= value | {key: result[key] for key in result if key.startswith("original_")}
    drawn, size = [], None
    for region in found.values():
        region["category"] = category(", ".join(dict.fromkeys(region["classes"])))
        if "sequence" not in region:
            stated = stated_size(region.get("original_width"), region.get("original_height"))
            size = size or stated
            try:
                figure = regions.figure(region, stated or reading.recording.size)
            except ValueError as error:
                figure = str(error)
            drawn.append(Shape(region["category"], figure, UNNAMED))
    if PureWindowsPath(name).suffix.lower() in IMAGE_SUFFIXES:
        yield reading.entry(path, name, drawn, size, tags, **more)
        return
    tracks = [region for region in found.values() if "sequence" in region]
    for frame, boxes in regions.tracked(tracks, reading.recording).items():
        yield reading.video_frame(path, name, frame, boxes, **more)


FORMAT = Format("label-studio", "Label Studio", (".json",), _recognises, _read, many_files=True)

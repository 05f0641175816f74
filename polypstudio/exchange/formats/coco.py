"""COCO, with polygons, both kinds of RLE, or boxes alone."""

import warnings
from collections import defaultdict
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from pycocotools import mask as rle

from polypengine.arrays import Mask
from polypengine.errors import InputError
from polypengine.masks.packing import PackedMask, pack
from polypengine.media.field_of_view import Box
from polypstudio.exchange.entries import (
    NO_PIXELS,
    UNNAMED,
    Content,
    Entry,
    Label,
    MaskObject,
    OutlineBudget,
    OverLimitError,
    Track,
    require_few_entries,
    require_few_objects,
    require_size,
)
from polypstudio.exchange.formats import shapes
from polypstudio.exchange.formats.documents import Document
from polypstudio.exchange.formats.reader import Format, Reading, image_name

FILE = "annotations.json"
MAX_RUN_LENGTH_ITEMS = 1_000_000


def _read(document: Document, reading: Reading) -> Iterator[Entry]:
    """Each entry is filed under the folders in its image's name."""
    try:
        yield from _entries(document.path, _fields(document.json), reading)
    except (TypeError, AttributeError):
        cause = "its images, annotations and categories must each be a list of objects"
        raise InputError(document.path, f"the COCO file is damaged: {cause}") from None


def _fields(record: Any) -> dict[str, Any]:
    """A key that was typed in other letters or with spaces must not pass for a missing one."""
    return {key.strip().casefold(): value for key, value in record.items()}


def _id(value: Any) -> str:
    """The same for 7, 7.0 and "7"."""
    return str(int(value) if isinstance(value, float) and value.is_integer() else value).strip()


def _entries(path: Path, coco: dict[str, Any], reading: Reading) -> Iterator[Entry]:
    require_few_entries(path, len(coco["images"]))
    categories = [_fields(category) for category in coco.get("categories") or []]
    names: dict[str, str] = {}
    for category in categories:
        name = " ".join(str(category["name"]).split())
        if names.setdefault(_id(category["id"]), name) != name:
            raise InputError(path, f"two categories have the id {category['id']}")
    parents = {str(category.get("supercategory")) for category in categories}
    reading.declare(set(names.values()) - parents)
    on_image = defaultdict(list)
    for annotation in coco["annotations"]:
        fields = _fields(annotation)
        on_image[_id(fields["image_id"])].append(annotation)
        if isinstance(score := fields.get("score"), float) and 0 < score < 1:
            reading.source.maybe_predicted = "the annotations have scores, as a model's do"
    seen = set()
    for image in map(_fields, coco["images"]):
        if (key := _id(image["id"])) in seen:
            raise InputError(path, f"two images have the id {key}")
        seen.add(key)
        folder, stem, suffix = image_name(image["file_name"])
        # Our file for a split names each image's recording, which a flat export has no folder for.
        video = (str(image["video"]),) if "state" in image and "video" in image else ()
        yield Entry(
            stem,
            f"{path}: {image['file_name']}",
            partial(_content, image, on_image.pop(key, []), names),
            state=str(image.get("state", "")).strip().casefold(),
            folder=folder or video,
            picture=partial(reading.picture, path, folder, stem, suffix),
            suffix=suffix,
            crop=Box(*map(int, image["crop"])) if "state" in image and "crop" in image else None,
        )
    if on_image:
        raise InputError(
            path, f"an annotation names image {next(iter(on_image))}, which is not listed"
        )


def _content(
    image: dict[str, Any], annotations: list[Any], names: dict[str, str], size: tuple[int, int]
) -> Content:
    require_few_objects(len(annotations))
    budget, objects = OutlineBudget(), []
    try:
        stated = (float(image.get("width") or size[0]), float(image.get("height") or size[1]))
        require_size([int(side) for side in stated], size)
        for annotation in map(_fields, annotations):
            key = _id(annotation.get("category_id", ""))
            category = names.get(key, f"category {key}".strip())
            attributes = annotation.get("attributes")
            attributes = _fields(attributes) if isinstance(attributes, dict) else {}
            track = annotation.get("track_id", attributes.get("track_id"))
            label: Label = UNNAMED
            if isinstance(lesion := annotation.get("lesion"), int) and 0 < lesion < 2**16:
                label = lesion
            elif track is not None:
                label = Track(f"track {_id(track)}")
            if annotation.get("ignore") in (1, "1"):
                category = f"{category} to ignore"
            if annotation.get("segmentation"):
                objects.append(MaskObject(label, _pixels(annotation, size, budget), category))
            else:
                box = shapes.Shape(category, _box(annotation.get("bbox")), label)
                objects += shapes.filled([box], None, (), size).objects
    except (TypeError, OverflowError):
        raise ValueError("the image's width or height is malformed") from None
    return Content(objects)


def _box(sides: Any) -> shapes.Figure:
    try:
        x, y, width, height = map(float, sides)
    except (TypeError, ValueError):
        return "an annotation has neither a mask nor a box"
    if max(x + width, y + height) <= 1:
        return "a box's sides run from 0 to 1, but COCO's are in pixels"
    return shapes.box(x, y, x + width, y + height)


def _pixels(
    annotation: dict[str, Any], size: tuple[int, int], budget: OutlineBudget
) -> PackedMask | str:
    """The mask, or why there is none. That matters only if the object is a polyp."""
    segmentation = annotation["segmentation"]
    try:
        if isinstance(segmentation, list):
            mask = _from_polygons(segmentation, size, budget)
        else:
            mask = _from_runs(_fields(segmentation), size)
    except OverLimitError:
        raise
    except ValueError as error:
        return str(error)
    except (KeyError, TypeError, AttributeError, OverflowError):
        return "an annotation is malformed: its segmentation is neither polygons nor an RLE"
    return pack(mask) if mask.any() else NO_PIXELS


def _from_polygons(segmentation: list[Any], size: tuple[int, int], budget: OutlineBudget) -> Mask:
    polygons = []
    for points in segmentation if isinstance(segmentation[0], list) else [segmentation]:
        if len(points) % 2 or not all(type(value) in (int, float) for value in points):
            raise ValueError("a polygon is malformed: it must be a flat list of x and y")
        if len(points) >= 6:
            corners = np.array(points, np.float64).reshape(-1, 2)
            if not np.isfinite(corners).all():
                raise ValueError("a polygon has a corner that is not a number")
            if not (np.abs(corners) < 4 * max(size)).all():
                raise ValueError("a polygon lies far outside the frame")
            if ((corners >= 0) & (corners <= 1)).all():
                raise ValueError("a polygon's corners run from 0 to 1, but COCO's are in pixels")
            budget.spend(corners)
            polygons.append(points)
    if not polygons:
        raise ValueError("a polygon has under three corners")
    width, height = size
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):  # its use of numpy
        mask = rle.decode(rle.merge(rle.frPyObjects(polygons, height, width)))
    return np.ascontiguousarray(mask, np.bool_)


def _from_runs(encoded: dict[str, Any], size: tuple[int, int]) -> Mask:
    stated, counts = encoded["size"], encoded["counts"]
    if not isinstance(stated, list) or len(stated) != 2:
        raise ValueError("an RLE is malformed: its size must be a height and a width")
    require_size(stated[::-1], size)
    width, height = size
    if len(counts) > MAX_RUN_LENGTH_ITEMS:
        raise OverLimitError(f"an RLE is over the limit of {MAX_RUN_LENGTH_ITEMS:,} counts")
    runs = _runs_of_text(counts.strip()) if isinstance(counts, str) else counts
    if sum(runs) != width * height or any(run < 0 or run % 1 for run in runs):
        raise ValueError("the run lengths do not add up to the frame")
    columns = np.repeat(np.arange(len(runs)) % 2 == 1, np.array(runs, np.int64))
    return np.ascontiguousarray(columns.reshape(width, height).T)


def _runs_of_text(text: str) -> list[int]:
    """Decodes a compressed RLE. pycocotools would read a damaged one from outside its buffer.

    A run is a signed number in groups of five bits, lowest first, and a sixth bit says that more
    follow. From the fourth run on, the number is the difference from the run two before.
    """
    runs: list[int] = []
    value = shift = 0
    for character in text:
        bits = ord(character) - ord("0")
        if not 0 <= bits < 64 or shift > 30:
            raise ValueError("an RLE is malformed: its counts are not COCO's compressed text")
        value |= (bits & 0b11111) << shift
        shift += 5
        if not bits & 0b100000:
            value -= (1 << shift) if bits & 0b10000 else 0
            runs.append(value + (runs[-2] if len(runs) > 2 else 0))
            value = shift = 0
    return runs


def _recognises(file: Document) -> bool:
    return {"images", "annotations"} <= file.keys


FORMAT = Format("coco", "COCO", (".json",), _recognises, _read, empty_is_no_polyp=True)

"""COCO. Masks go out as RLE, because polygons cannot hold a hole."""

import json
import shutil
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from itertools import count
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
from pycocotools import mask as rle

from polypengine.arrays import Mask
from polypengine.files import move
from polypengine.media.images import write_png
from polypstudio.exchange.formats.coco import FILE
from polypstudio.exchange.items import PREDICTED, Item, Writer
from polypstudio.exchange.options import ExportOptions
from polypstudio.exchange.records import POLYP, class_of
from polypstudio.exchange.writers.pictures import new_file

_Object: TypeAlias = dict[str, Any]
_Add: TypeAlias = Callable[[_Object, list[_Object]], None]

_SUBSETS = {"": "default", "train": "train", "validation": "val", "test": "test"}


@contextmanager
def coco_writer(root: Path, options: ExportOptions, classes: Sequence[str]) -> Iterator[Writer]:
    """Writes one file of everything, and one for each split in the place where CVAT looks."""
    image_ids, annotation_ids = count(1), count(1)
    split_files: dict[str, _Add] = {}
    track_ids: dict[str, int] = {}

    def write(item: Item) -> dict[str, Any]:
        name, part = f"{item.place(options.flat)}.png", item.part
        write_png(new_file(root, f"images/{name}"), item.picture)
        height, width = item.picture.shape[:2]
        image = {"id": next(image_ids), "file_name": f"images/{name}"}
        image |= {"width": width, "height": height}
        image |= {"frame": item.frame, "state": item.state, "split": part.split}
        if item.crop:
            image["crop"] = item.crop
        about_frame = {"video": part.name, "frame": item.frame, "patient": part.patient_pseudonym}
        about_frame |= {"state": item.state, "checked": item.checked, "origin": item.origin}
        about_frame |= {"procedure": part.procedure, "tags": " ".join(item.tags)}
        plain, described = [], []
        for value, mask in item.masks.items():
            annotation = {"id": next(annotation_ids), "image_id": image["id"], "category_id": 1}
            annotation |= _geometry(mask) | {"lesion": None if item.state == PREDICTED else value}
            plain.append(annotation)
            attributes, record = dict(about_frame), part.records.get(value, {})
            if value in part.lesions:
                # With a "keyframe" too, CVAT would try to make a track of masks, and has none.
                track = track_ids.setdefault(part.lesions[value].uuid, len(track_ids) + 1)
                attributes |= {"track_id": track, "origin": item.mask_origins[value]}
            category = classes.index(class_of(record, options)) + 1
            described.append(
                annotation | {"category_id": category, "attributes": _filled(record | attributes)}
            )
        add(image, plain)
        if part.split not in split_files:
            file = _coco_file(_split_file(root, _SUBSETS[part.split]), classes)
            split_files[part.split] = stack.enter_context(file)
        split_files[part.split](image | {"file_name": name} | _filled(about_frame), described)
        return {"image": f"images/{name}", "mask": FILE}

    with ExitStack() as stack:
        add = stack.enter_context(_coco_file(root / FILE, [POLYP]))
        yield write
    for split in split_files:
        _avoid_folder_name(root, _SUBSETS[split])


def _split_file(root: Path, subset: str) -> Path:
    return new_file(root, f"annotations/instances_{subset}.json")


def _avoid_folder_name(root: Path, subset: str) -> None:
    """CVAT looks for a subset's images in ``images/SUBSET`` if that exists, and else in ``images``.

    So the subset must not be called what a recording is.
    """
    folders, free = {path.name.casefold() for path in (root / "images").glob("*/")}, subset
    while free in folders:
        free += "_split"
    if free != subset:
        move(_split_file(root, subset), _split_file(root, free))


def _filled(values: _Object) -> _Object:
    return {key: value for key, value in values.items() if value not in (None, "")}


def _geometry(mask: Mask) -> _Object:
    encoded: Any = rle.encode(np.asfortranarray(mask, np.uint8))
    return {
        "iscrowd": 0,
        "segmentation": {"size": mask.shape, "counts": encoded["counts"].decode()},
        "area": int(rle.area(encoded)),
        "bbox": rle.toBbox(encoded).tolist(),
    }


@contextmanager
def _coco_file(path: Path, classes: Sequence[str]) -> Iterator[_Add]:
    """Both lists go straight to disk, so memory does not grow with the export."""
    categories = [{"id": number, "name": name} for number, name in enumerate(classes, 1)]
    with (
        path.open("w", encoding="utf-8") as file,
        tempfile.TemporaryFile("w+", encoding="utf-8", dir=path.parent) as later,
    ):
        file.write('{"info": {"description": "PolypStudio export"}, "licenses": [],\n')
        file.write(f'"categories": {json.dumps(categories)},\n"images": [')
        separators = {file: "\n", later: "\n"}

        def add(image: _Object, annotations: list[_Object]) -> None:
            for target, entry in ((file, image), *((later, one) for one in annotations)):
                target.write(separators[target] + json.dumps(entry))
                separators[target] = ",\n"

        yield add
        file.write('],\n"annotations": [')
        later.seek(0)
        shutil.copyfileobj(later, file)
        file.write("]}\n")

"""COCO. Masks go out as RLE, because polygons cannot hold a hole."""

import json
import re
import shutil
import tempfile
import warnings
from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from itertools import count
from pathlib import Path, PureWindowsPath
from typing import Any

import numpy as np
from pycocotools import mask as rle

from polypengine.arrays import Mask
from polypengine.errors import InputError
from polypengine.manifest import read_json
from polypengine.media.images import write_png
from polypstudio.exchange.entries import Entry, Label, require_size
from polypstudio.exchange.formats.pictures import new_file
from polypstudio.exchange.items import PREDICTED, Item, Writer

FILE = "annotations.json"


@contextmanager
def coco_writer(root: Path) -> Iterator[Writer]:
    """Both lists go straight to disk, so memory does not grow with the export."""
    image_ids, annotation_ids = count(1), count(1)
    with (
        (root / FILE).open("w", encoding="utf-8") as file,
        tempfile.TemporaryFile("w+", encoding="utf-8", dir=root) as annotations,
    ):
        file.write('{"info": {"description": "PolypStudio export"}, "licenses": [],\n')
        file.write('"categories": [{"id": 1, "name": "polyp"}],\n"images": [')

        def write(item: Item) -> dict[str, Any]:
            name, image_id = f"images/{item.part.name}/{item.name}.png", next(image_ids)
            write_png(new_file(root, name), item.picture)
            height, width = item.picture.shape[:2]
            image = {"id": image_id, "file_name": name, "width": width, "height": height}
            image |= {"frame": item.frame, "state": item.state, "split": item.part.split}
            file.write(("\n" if image_id == 1 else ",\n") + json.dumps(image))
            for value, mask in item.masks.items():
                encoded: Any = rle.encode(np.asfortranarray(mask, np.uint8))
                annotation = {
                    "id": next(annotation_ids),
                    "image_id": image_id,
                    "category_id": 1,
                    "iscrowd": 0,
                    "segmentation": {"size": [height, width], "counts": encoded["counts"].decode()},
                    "area": int(rle.area(encoded)),
                    "bbox": rle.toBbox(encoded).tolist(),
                    "lesion": None if item.state == PREDICTED else value,
                }
                annotations.write(
                    ("\n" if annotation["id"] == 1 else ",\n") + json.dumps(annotation)
                )
            return {"image": name, "mask": FILE}

        yield write
        file.write('],\n"annotations": [')
        annotations.seek(0)
        shutil.copyfileobj(annotations, file)
        file.write("]}\n")


def coco_entries(path: Path, notes: list[str]) -> dict[str, list[Entry]]:
    """The entries, grouped by the folder that their images are in."""
    coco = read_json(path)
    try:
        names = {category["id"]: str(category["name"]) for category in coco.get("categories") or []}
        polyps = {
            key for key, name in names.items() if re.search("polyp|lesion|adenoma", name, re.I)
        }
        others = names.keys() - polyps if polyps else set()
        on_image = defaultdict(list)
        left_out = set()
        for annotation in coco["annotations"]:
            if annotation.get("category_id") in others:
                left_out.add(names[annotation["category_id"]])
            else:
                on_image[str(annotation["image_id"])].append(annotation)
        if left_out:
            notes.append(f"Left out, as they are not polyps: {', '.join(sorted(left_out))}.")
        groups = defaultdict(list)
        for image in coco["images"]:
            file = PureWindowsPath(image["file_name"])  # which splits on either slash
            load = partial(_masks, image, on_image.pop(str(image["id"]), []))
            groups[file.parent.name].append(
                Entry(
                    file.stem, f"{path}: {image['file_name']}", load, state=image.get("state", "")
                )
            )
    except (KeyError, TypeError, AttributeError) as error:
        raise InputError(path, f"not a COCO file with images and annotations ({error!r})") from None
    if on_image:
        raise InputError(
            path, f"an annotation names image {next(iter(on_image))}, which is not listed"
        )
    return groups


def _masks(
    image: dict[str, Any], annotations: list[Any], size: tuple[int, int]
) -> Mapping[Label, Mask]:
    masks: dict[Label, Mask] = {}
    try:
        require_size(
            (int(image.get("width") or size[0]), int(image.get("height") or size[1])), size
        )
        for place, annotation in enumerate(annotations):
            track = annotation.get("track_id", (annotation.get("attributes") or {}).get("track_id"))
            label: Label = f"object {place}" if track is None else f"track {track}"
            if isinstance(annotation.get("lesion"), int):
                label = annotation["lesion"]
            masks[label] = _decode(annotation.get("segmentation"), size) | masks.get(label, False)
    except (KeyError, TypeError, AttributeError, OverflowError) as error:
        raise ValueError(f"an annotation is malformed ({error!r})") from None
    return masks


def _decode(segmentation: Any, size: tuple[int, int]) -> Mask:
    width, height = size
    if not segmentation:
        raise ValueError("an annotation has a box but no mask")
    encoded: Any
    if isinstance(segmentation, list):
        polygons = segmentation if isinstance(segmentation[0], list) else [segmentation]
        polygons = [points for points in polygons if len(points) >= 6]
        if not polygons or not all((np.abs(points) < 4 * max(size)).all() for points in polygons):
            raise ValueError("a polygon has under three corners, or lies far outside the frame")
        encoded = rle.merge(rle.frPyObjects(polygons, height, width))
    else:
        require_size(segmentation["size"][::-1], size)
        encoded = segmentation
        if isinstance(segmentation["counts"], list):
            if sum(segmentation["counts"]) != width * height or min(segmentation["counts"]) < 0:
                raise ValueError("the run lengths do not add up to the frame")
            encoded = rle.frPyObjects(segmentation, height, width)
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):  # its use of numpy
        mask = rle.decode(encoded)
    # Runs that stop short decode without complaint, into whatever was in memory.
    if np.count_nonzero(mask) != rle.area(encoded):
        raise ValueError("the run lengths do not add up to the frame")
    return np.ascontiguousarray(mask, np.bool_)

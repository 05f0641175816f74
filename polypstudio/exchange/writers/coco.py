"""COCO. Masks go out as RLE, because polygons cannot hold a hole."""

import json
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np
from pycocotools import mask as rle

from polypengine.media.images import write_png
from polypstudio.exchange.formats.coco import FILE
from polypstudio.exchange.items import PREDICTED, Item, Writer
from polypstudio.exchange.writers.pictures import new_file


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

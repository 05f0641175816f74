"""YOLO segmentation: a text file of outlines for each image."""

from collections import defaultdict
from functools import partial
from pathlib import Path

import numpy as np

from polypengine.masks.packing import pack
from polypengine.masks.shapes import polygon
from polypstudio.exchange.entries import (
    NO_PIXELS,
    POLYP,
    Content,
    Entry,
    MaskObject,
    OutlineBudget,
    require_few_objects,
)

SPLIT_FOLDERS = {"": "train", "train": "train", "validation": "val", "test": "test"}
MAX_BYTES = 2 * 2**20


def yolo_entries(folder: Path) -> list[Entry]:
    files = sorted(folder.glob("*.txt"))
    return [Entry(path.stem, str(path), partial(_content, path)) for path in files]


def _content(path: Path, size: tuple[int, int]) -> Content:
    """A line is a piece of a lesion, so the lines of one class make one object."""
    if path.stat().st_size > MAX_BYTES:
        raise ValueError(f"the file is over the limit of {MAX_BYTES >> 20} MB")
    budget, classes = OutlineBudget(), defaultdict(list)
    for line in filter(str.strip, path.read_text(encoding="utf-8-sig").splitlines()):
        number, *rest = line.split()
        shares = np.array(rest, np.float64)
        if len(shares) < 6 or len(shares) % 2 or not (np.abs(shares - 0.5) <= 0.51).all():
            raise ValueError("a line is not an outline of at least three corners within 0 to 1")
        budget.spend(corners := shares.reshape(-1, 2) * size)
        classes[f"class {number}" if float(number) else POLYP].append(corners)
    require_few_objects(len(classes))
    objects = []
    for category, pieces in classes.items():
        mask = np.zeros(size[::-1], np.bool_)
        for corners in pieces:
            patch = polygon(corners.tolist(), size)
            patch.box.crop(mask)[patch.pixels] = True
        objects.append(MaskObject(category, pack(mask) if mask.any() else NO_PIXELS, category))
    return Content(objects)

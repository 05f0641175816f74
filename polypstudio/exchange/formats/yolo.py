"""YOLO segmentation: a text file of outlines for each image."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from polypengine.masks.packing import pack
from polypengine.masks.shapes import outlines, polygon
from polypengine.media.images import write_png
from polypstudio.exchange.entries import (
    NO_PIXELS,
    POLYP,
    Content,
    Entry,
    MaskObject,
    OutlineBudget,
    require_few_objects,
)
from polypstudio.exchange.formats.pictures import new_file
from polypstudio.exchange.items import Item, Writer

SPLIT_FOLDERS = {"": "train", "train": "train", "validation": "val", "test": "test"}
MAX_BYTES = 2 * 2**20


@contextmanager
def yolo_writer(root: Path) -> Iterator[Writer]:
    def write(item: Item) -> dict[str, Any]:
        place = f"{SPLIT_FOLDERS[item.part.split]}/{item.part.name}/{item.name}"
        image, labels = f"images/{place}.png", f"labels/{place}.txt"
        write_png(new_file(root, image), item.picture)
        lines = [
            "0 " + " ".join(f"{share:.6f}" for share in (corners / mask.shape[::-1]).flat) + "\n"
            for mask in item.masks.values()
            for corners in outlines(mask)
        ]
        new_file(root, labels).write_text("".join(lines), encoding="utf-8", newline="\n")
        return {"image": image, "mask": labels}

    yield write
    # YOLO's trainers insist on both keys, whether or not the project has such a split.
    splits = ["train", "val", *(["test"] if (root / "images" / "test").exists() else [])]
    for split in splits:
        (root / "images" / split).mkdir(parents=True, exist_ok=True)
    lines = [f"{split}: images/{split}" for split in splits]
    (root / "data.yaml").write_text(
        "\n".join([*lines, "names:", "  0: polyp", ""]), encoding="utf-8"
    )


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

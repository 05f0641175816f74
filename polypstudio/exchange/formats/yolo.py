"""YOLO segmentation: a text file of outlines for each image."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from polypengine.arrays import Mask
from polypengine.masks.shapes import outlines, polygon
from polypengine.media.images import write_png
from polypstudio.exchange.entries import Entry, Label
from polypstudio.exchange.formats.pictures import new_file
from polypstudio.exchange.items import Item, Writer

SPLIT_FOLDERS = {"": "train", "train": "train", "validation": "val", "test": "test"}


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
    def load(path: Path, size: tuple[int, int]) -> Mapping[Label, Mask]:
        mask = np.zeros(size[::-1], np.bool_)
        for line in filter(str.strip, path.read_text(encoding="utf-8-sig").splitlines()):
            shares = np.array(line.split()[1:], np.float64)
            if len(shares) < 6 or len(shares) % 2 or not (np.abs(shares - 0.5) <= 0.51).all():
                raise ValueError("a line is not an outline of at least three corners within 0 to 1")
            patch = polygon((shares.reshape(-1, 2) * size).tolist(), size)
            patch.box.crop(mask)[patch.pixels] = True
        return {"": mask}

    return [
        Entry(path.stem, str(path), partial(load, path)) for path in sorted(folder.glob("*.txt"))
    ]

"""YOLO: a text file of outlines or boxes for each image, and a `data.yaml` that lists them."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import yaml
from numpy.typing import NDArray

from polypengine.arrays import Mask
from polypengine.masks.shapes import bounds, outlines
from polypengine.media.images import write_png
from polypstudio.exchange.formats.yolo import SPLIT_FOLDERS, UNCHECKED_LIST
from polypstudio.exchange.items import Item, Writer
from polypstudio.exchange.options import ExportOptions
from polypstudio.exchange.records import class_of
from polypstudio.exchange.writers.pictures import new_file

_NO_VALIDATION = "# There is no validation split, so val repeats train, and scores too high.\n"


@contextmanager
def yolo_writer(root: Path, options: ExportOptions, classes: Sequence[str]) -> Iterator[Writer]:
    shapes = _box if options.format == "yolo-boxes" else outlines

    def write(item: Item) -> dict[str, Any]:
        place = f"{SPLIT_FOLDERS[item.part.split]}/{item.place(options.flat)}"
        image, labels = f"images/{place}.png", f"labels/{place}.txt"
        write_png(new_file(root, image), item.picture)
        lines = []
        for value, mask in item.masks.items():
            number = classes.index(class_of(item.part.records.get(value, {}), options))
            for pairs in shapes(mask):
                shares = " ".join(f"{share:.6f}" for share in (pairs / mask.shape[::-1]).flat)
                lines.append(f"{number} {shares}\n")
        file = new_file(root, labels)
        file.write_text("".join(lines), encoding="utf-8", newline="\n")
        if not item.checked:
            with file.with_name(UNCHECKED_LIST).open("a", encoding="utf-8") as listing:
                listing.write(f"{file.name}\n")
        return {"image": image, "mask": labels}

    yield write
    _describe(root, classes)


def _box(mask: Mask) -> list[NDArray[Any]]:
    """One box round all the pieces, as its centre and its size."""
    x, y, width, height = bounds(mask)
    return [np.array([[x + width / 2, y + height / 2], [width, height]])]


def _describe(root: Path, classes: Sequence[str]) -> None:
    """With no ``path`` key, the folders are found beside the file wherever the export is moved."""
    has = {split: (root / "images" / split).exists() for split in ("train", "val", "test")}
    # YOLO's trainers insist on images for both train and val. The test split never stands in.
    folders = {"train": "images/train", "val": "images/val" if has["val"] else "images/train"}
    if has["test"]:
        folders["test"] = "images/test"
    for split in ("train", "val"):
        (root / "images" / split).mkdir(parents=True, exist_ok=True)
    content = {**folders, "names": dict(enumerate(classes))}
    text = yaml.safe_dump(content, sort_keys=False)
    (root / "data.yaml").write_text(text if has["val"] else _NO_VALIDATION + text, encoding="utf-8")

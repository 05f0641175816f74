"""YOLO segmentation: a text file of outlines for each image."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from polypengine.masks.shapes import outlines
from polypengine.media.images import write_png
from polypstudio.exchange.formats.yolo import SPLIT_FOLDERS
from polypstudio.exchange.items import Item, Writer
from polypstudio.exchange.writers.pictures import new_file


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

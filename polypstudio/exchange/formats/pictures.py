"""The formats that are folders of pictures: PNG and the SUN-SEG layout."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from polypengine.arrays import Mask
from polypengine.masks.files import read_mask, write_mask
from polypengine.media.images import opened_image, write_png
from polypstudio.exchange.entries import Entry, Label, by_value, require_size
from polypstudio.exchange.items import Item, Writer


def new_file(root: Path, relative: str) -> Path:
    path = root / relative
    path.parent.mkdir(parents=True, exist_ok=True)
    return path


@contextmanager
def png_writer(root: Path, lesion_values: bool) -> Iterator[Writer]:
    def write(item: Item) -> dict[str, Any]:
        image, mask = (f"{item.part.name}/{kind}/{item.name}.png" for kind in ("images", "masks"))
        write_png(new_file(root, image), item.picture)
        if lesion_values:
            write_png(new_file(root, mask), item.values())
        else:
            write_mask(new_file(root, mask), item.values() > 0)
        return {"image": image, "mask": mask}

    yield write


@contextmanager
def sun_seg_writer(root: Path) -> Iterator[Writer]:
    def write(item: Item) -> dict[str, Any]:
        image, mask = (
            f"Frame/{item.part.name}/{item.name}.jpg",
            f"GT/{item.part.name}/{item.name}.png",
        )
        Image.fromarray(item.picture).save(new_file(root, image), quality=95, subsampling=0)
        write_mask(new_file(root, mask), item.values() > 0)
        return {"image": image, "mask": mask}

    yield write


def mask_entries(files: list[Path], lesion_values: bool = False) -> list[Entry]:
    def load(path: Path, size: tuple[int, int]) -> Mapping[Label, Mask]:
        mask = read_mask(path)
        require_size(mask.shape[::-1], size)
        if lesion_values:
            with opened_image(path) as image:
                if image.mode in ("L", "I", "I;16"):  # else an image editor has saved it again
                    return by_value(np.asarray(image))
        return {"": mask}

    return [Entry(path.stem, str(path), partial(load, path)) for path in files]

"""The formats that are folders of pictures: PNG and the SUN-SEG layout."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image
from PIL.PngImagePlugin import PngInfo

from polypengine.media.images import write_png
from polypstudio.exchange.formats.pictures import UNCHECKED_KEY
from polypstudio.exchange.items import Item, Writer
from polypstudio.exchange.options import ExportOptions


def new_file(root: Path, relative: str) -> Path:
    path = root / relative
    path.parent.mkdir(parents=True, exist_ok=True)
    return path


def _write_mask(path: Path, item: Item, lesion_values: bool) -> None:
    pixels = item.values() if lesion_values else (item.values() > 0) * np.uint8(255)
    if item.checked:
        write_png(path, pixels)
    else:
        text = PngInfo()
        text.add_text(UNCHECKED_KEY, item.state)
        Image.fromarray(pixels).save(path, pnginfo=text, compress_level=1)


@contextmanager
def png_writer(root: Path, options: ExportOptions) -> Iterator[Writer]:
    def write(item: Item) -> dict[str, Any]:
        image, mask = (
            f"{kind}/{item.unique_name}.png"
            if options.flat
            else f"{item.part.name}/{kind}/{item.name}.png"
            for kind in ("images", "masks")
        )
        write_png(new_file(root, image), item.picture)
        _write_mask(new_file(root, mask), item, options.lesion_values)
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
        _write_mask(new_file(root, mask), item, lesion_values=False)
        return {"image": image, "mask": mask}

    yield write

"""The formats that are folders of pictures: PNG and the SUN-SEG layout."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from PIL import Image

from polypengine.masks.files import write_mask
from polypengine.media.images import write_png
from polypstudio.exchange.items import Item, Writer
from polypstudio.exchange.options import ExportOptions


def new_file(root: Path, relative: str) -> Path:
    path = root / relative
    path.parent.mkdir(parents=True, exist_ok=True)
    return path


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
        if options.lesion_values:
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

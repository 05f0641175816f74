"""The formats that are folders of pictures: PNG and the SUN-SEG layout."""

from collections import Counter
from functools import partial
from pathlib import Path

import numpy as np

from polypengine.masks.files import read_regions
from polypengine.masks.packing import pack
from polypengine.masks.regions import WHITE
from polypengine.media.images import opened_image
from polypstudio.exchange.entries import (
    Content,
    Entry,
    MaskObject,
    SizeError,
    as_unchecked,
    by_value,
    require_few_objects,
    require_size,
)

_NUMBER_MODES = ("L", "I", "I;16")
UNCHECKED_KEY = "PolypStudio unchecked"
"""The PNG text by which an exported mask says so, even when it is copied out of its export."""


def mask_entries(
    files: list[Path], threshold: int | None = None, lesion_values: bool = False
) -> list[Entry]:
    def load(path: Path, size: tuple[int, int]) -> Content:
        with opened_image(path) as image:
            found, unchecked = image.size, UNCHECKED_KEY in image.info
            fits = sorted(found) == sorted(size)  # known before it is decoded, or turned upright
            # Any other mode means that an image editor has saved it again.
            numbered = fits and lesion_values and image.mode in _NUMBER_MODES
            values = np.asarray(image) if numbered else None
        if not fits:
            raise SizeError(found, size)
        if values is not None:
            require_size(values.shape[::-1], size)
        content = regions_of(path, size) if values is None else by_value(values)
        return as_unchecked(content) if unchecked else content

    def regions_of(path: Path, size: tuple[int, int]) -> Content:
        regions = read_regions(path, threshold)
        require_size(regions.labels.shape[::-1], size)
        require_few_objects(len(regions.names))
        # Masks of 0 and 1 and masks of 0 and 255 may be of one lesion.
        labels = ["1" if n == WHITE and "1" not in regions.names else n for n in regions.names]
        objects = [
            MaskObject(label, pack(regions.labels == place), name)
            for place, (label, name) in enumerate(zip(labels, regions.names, strict=True), 1)
        ]
        return Content(objects, regions.background, regions.doubt, regions.faint)

    # A mask's suffix says nothing of its image's, unless it is what tells two masks apart.
    stems = Counter(path.stem for path in files)
    return [
        Entry(
            path.stem, str(path), partial(load, path), suffix=path.suffix * (stems[path.stem] > 1)
        )
        for path in files
    ]

"""Image files as a recording."""

from collections import Counter
from contextlib import suppress
from pathlib import Path
from typing import Self

import numpy as np

from polypengine.arrays import Picture
from polypengine.errors import InputError
from polypengine.media.images import image_size, list_images, read_image
from polypengine.media.recording import DEFAULT_RATE, Recording


class ImageFolder(Recording):
    """A folder's images in natural order, or one image."""

    def __init__(self, path: Path, *, stills: bool = False) -> None:
        self.path = path
        self._files = list_images(path) if path.is_dir() else [path]
        if not self._files:
            raise InputError(path, "the folder holds no images")
        self.times = np.arange(len(self._files)) / DEFAULT_RATE
        height, width = self._read(0).shape[:2]
        self.size = width, height
        self._stems = Counter(file.stem.casefold() for file in self._files)
        self.stills = stills
        if not stills and self._sizes_differ():
            self.stills = True
            self.warning = "the images differ in size, so each is treated as an unrelated still"

    def frame_name(self, index: int) -> str:
        file = self._files[index]
        clashes = self._stems[file.stem.casefold()] > 1
        return f"{file.stem}_{index:06d}" if clashes else file.stem

    def frame_size(self, index: int) -> tuple[int, int]:
        return image_size(self._files[index])

    def reader(self) -> Self:
        return self

    def _read(self, index: int) -> Picture:
        return read_image(self._files[index])

    def _sizes_differ(self) -> bool:
        for index in np.unique(np.linspace(0, len(self) - 1, 24).astype(int)):
            with suppress(InputError):  # reported when someone asks for this frame
                if self.frame_size(index) != self.size:
                    return True
        return False

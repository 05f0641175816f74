"""Image files as a recording."""

from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Self

import numpy as np

from polypengine.arrays import Picture
from polypengine.errors import InputError
from polypengine.media.changes import watch_images
from polypengine.media.images import image_size, list_images, read_image
from polypengine.media.recording import DEFAULT_RATE, Recording

_SIZE_SAMPLES = 24


class ImageFiles(Recording):
    """A list of image files, one for each frame."""

    def __init__(self, path: Path, files: Sequence[Path], *, stills: bool) -> None:
        self.path, self.stills = path, stills
        self._images = watch_images(files)
        self.times = np.arange(len(files)) / DEFAULT_RATE
        self.size = self.frame_size(0)

    def file(self, index: int) -> Path:
        return self._images[index].path

    def frame_size(self, index: int) -> tuple[int, int]:
        try:
            return image_size(self._images[index].path)
        finally:
            self.require_unchanged(index)

    def reader(self) -> Self:
        return self

    def _read(self, index: int) -> Picture:
        self._images[index].remember_content()
        return read_image(self._images[index].path)

    def _require_unchanged(self, index: int | None) -> None:
        for image in self._images if index is None else [self._images[index]]:
            image.require_unchanged()


class ImageFolder(ImageFiles):
    """A folder's images in natural order, or one image."""

    def __init__(self, path: Path, *, stills: bool = False) -> None:
        self._files = list_images(path) if path.is_dir() else [path]
        if not self._files:
            raise InputError(path, "the folder holds no images")
        super().__init__(path, self._files, stills=stills)
        height, width = self.read(0).shape[:2]
        self.size = width, height
        self._stems = Counter(file.stem.casefold() for file in self._files)
        if not stills and self._sizes_differ():
            self.stills = True
            self.warning = "the images differ in size, so each is treated as an unrelated still"

    def frame_name(self, index: int) -> str:
        file = self._files[index]
        clashes = self._stems[file.stem.casefold()] > 1
        return f"{file.stem}_{index:06d}" if clashes else file.stem

    def _sizes_differ(self) -> bool:
        for index in np.unique(np.linspace(0, len(self) - 1, _SIZE_SAMPLES).astype(int)):
            with suppress(InputError):  # reported when someone asks for this frame
                if self.frame_size(index) != self.size:
                    return True
        return False

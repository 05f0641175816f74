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
from polypengine.media.recording import DEFAULT_RATE, Decoding, Recording
from polypengine.media.tiff import find_pages
from polypengine.names import readable_name

_SIZE_SAMPLES = 24


class ImageFiles(Recording):
    """A list of image files, one for each frame."""

    def __init__(self, path: Path, files: Sequence[Path], *, stills: bool) -> None:
        self.path, self.stills = path, stills
        watched = {image.path: image for image in watch_images([*dict.fromkeys(files)])}
        self._images = [watched[file] for file in files]
        self.times = np.arange(len(files)) / DEFAULT_RATE
        self.size = self.frame_size(0)

    def file(self, index: int) -> Path:
        return self._images[index].path

    def frame_size(self, index: int) -> tuple[int, int]:
        try:
            return self._size(index)
        finally:
            self.require_unchanged(index)

    def reader(self) -> Self:
        return self

    def _read(self, index: int) -> Picture:
        self._images[index].remember_content()
        return self._picture(index)

    def _size(self, index: int) -> tuple[int, int]:
        return image_size(self.file(index))

    def _picture(self, index: int) -> Picture:
        return read_image(self.file(index))

    def _require_unchanged(self, index: int | None) -> None:
        for image in self._images if index is None else [self._images[index]]:
            image.require_unchanged()


class ImageFolder(ImageFiles):
    """A folder's images in natural order, or one image. Each page of a TIFF is a frame."""

    def __init__(
        self,
        path: Path,
        *,
        stills: bool = False,
        decoding: Decoding = Decoding.LATEST,
        files: Sequence[Path] = (),
    ) -> None:
        """``files`` are the folder's, if they have been listed already."""
        files = files or (list_images(path) if path.is_dir() else [path])
        if not files:
            raise InputError(path, "the folder holds no images")
        self.decoding = decoding
        frames = [(file, page) for file in files for page in self._pages_of(file)]
        self._pages = [page for _, page in frames]
        super().__init__(path, [file for file, _ in frames], stills=stills)
        height, width = self.read(0).shape[:2]
        self.size = width, height
        self._stems = Counter(self._stem(index).casefold() for index in range(len(self)))
        if not stills and self._sizes_differ():
            self.stills = True
            self.warning = "the images differ in size, so each is treated as an unrelated still"

    def frame_name(self, index: int) -> str:
        stem = self._stem(index)
        return f"{stem}_{index:06d}" if self._stems[stem.casefold()] > 1 else stem

    def _pages_of(self, file: Path) -> list[int]:
        pages = find_pages(file)
        if pages is None or not self.adopt_latest("only a TIFF's first page is read"):
            return [0]
        if pages.cut_off:
            self.warning = f"the end of {readable_name(file.name)} is damaged or cut off"
        return [*pages.sizes]

    def _stem(self, index: int) -> str:
        return self.file(index).stem

    def _size(self, index: int) -> tuple[int, int]:
        return image_size(self.file(index), self._pages[index])

    def _picture(self, index: int) -> Picture:
        return read_image(self.file(index), self._pages[index])

    def _sizes_differ(self) -> bool:
        for index in np.unique(np.linspace(0, len(self) - 1, _SIZE_SAMPLES).astype(int)):
            with suppress(InputError):  # reported when someone asks for this frame
                if self.frame_size(index) != self.size:
                    return True
        return False

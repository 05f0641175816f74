"""A TIFF file of many pages, as a recording."""

import copy
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np
from PIL import Image

from polypengine.arrays import Picture
from polypengine.errors import InputError
from polypengine.media.changes import WatchedVideo
from polypengine.media.images import image_errors, opened_image, upright_picture
from polypengine.media.recording import DEFAULT_RATE, MAX_FRAMES, Decoding, Recording
from polypengine.wording import counted

_SUFFIXES = (".tif", ".tiff")
_NEW_SUBFILE_TYPE = 254
_THUMBNAIL_OR_TRANSPARENCY = 0b101


class Pages(NamedTuple):
    """The pages of an image file that hold a picture of their own, with each one's size."""

    sizes: dict[int, tuple[int, int]]
    cut_off: bool = False


def find_pages(path: Path) -> Pages | None:
    """None for a file of one picture, or one that cannot be read, which reading it will report."""
    if path.suffix.lower() not in _SUFFIXES:
        return None
    sizes: dict[int, tuple[int, int]] = {}
    cut_off = False
    try:
        with opened_image(path) as image:
            if image.format != "TIFF" or not getattr(image, "is_animated", False):
                return None
            for page in range(MAX_FRAMES):
                try:
                    image.seek(page)
                except EOFError:
                    break
                if not image.getexif().get(_NEW_SUBFILE_TYPE, 0) & _THUMBNAIL_OR_TRANSPARENCY:
                    sizes[page] = image.size
    except (InputError, TypeError, KeyError):  # Pillow raises these too for a damaged page
        cut_off = True
    return Pages(sizes, cut_off) if sizes and ([*sizes] != [0] or cut_off) else None


class TiffStack(Recording):
    """Each page is a frame. The file stays open, as a page is found through all before it."""

    effective_decoding = Decoding.LATEST

    def __init__(self, file: WatchedVideo, pages: Pages, *, stills: bool) -> None:
        self.path, self.watched = file.path, file
        self._pages, self._sizes = [*pages.sizes], [*pages.sizes.values()]
        self._image: Image.Image | None = None
        self.size, self.times = self._sizes[0], np.arange(len(self._pages)) / DEFAULT_RATE
        sizes_differ = len(set(self._sizes)) > 1
        self.stills = stills or sizes_differ or len(self) == 1
        if pages.cut_off:
            self.warning = (
                f"the end is damaged or cut off; {counted(len(self), 'page')} could be read"
            )
        elif sizes_differ and not stills:
            self.warning = "the pages differ in size, so each is treated as an unrelated still"
        with self:
            self.read(0)

    def frame_size(self, index: int) -> tuple[int, int]:
        return self._sizes[index]

    def reader(self) -> Self:
        other = copy.copy(self)
        other._image = None
        return other

    def close(self) -> None:
        if self._image is not None:
            self._image.close()
            self._image = None

    def _read(self, index: int) -> Picture:
        try:
            with image_errors(self.path):
                self._image = self._image or Image.open(self.path)
                self._image.seek(self._pages[index])
                return upright_picture(self.path, self._image)
        except InputError:
            self.close()  # or the next read could return what was half decoded
            raise

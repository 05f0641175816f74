"""DICOM recordings. Only the pixels and the frame rate are read, never a patient's fields."""

import io
import struct
from bisect import bisect_right
from collections.abc import Callable
from itertools import accumulate
from pathlib import Path
from typing import Any, Self

import numpy as np
import pydicom
from pydicom.pixels import apply_color_lut, pixel_array
from pydicom.uid import MPEGTransferSyntaxes

from polypengine.arrays import Picture
from polypengine.errors import InputError, describe
from polypengine.media.changes import WatchedVideo
from polypengine.media.images import require_usable_size
from polypengine.media.recording import DEFAULT_RATE, MAX_FRAMES, Recording

_PIXEL_DATA = b"\xe0\x7f\x10\x00"
_ITEM = b"\xfe\xff\x00\xe0"
_IMAGE_GROUP = 0x0028


def open_dicom(watched: WatchedVideo, video: Callable[..., Recording]) -> Recording:
    """``video`` makes the file's `Video`, given its ``embedded`` and ``rate``."""
    path = watched.path
    with path.open("rb") as file:
        try:
            header = pydicom.dcmread(file, stop_before_pixels=True)
            is_video = header.file_meta.TransferSyntaxUID in MPEGTransferSyntaxes
            frame_time = float(header.get("FrameTime") or 0)
            rate = 1000 / frame_time if frame_time > 0 else float(header.get("CineRate") or 0)
            count = int(header.get("NumberOfFrames") or 1)
        except Exception as error:  # pydicom raises many kinds on a damaged header
            raise InputError(path, f"the DICOM header is damaged ({describe(error)})") from None
        if not is_video:
            return _Frames(watched, header.group_dataset(_IMAGE_GROUP), count, rate or DEFAULT_RATE)
        spans = _fragments(file, path.stat().st_size)
    if not spans:
        raise InputError(path, "the DICOM file holds no video")
    return video(
        embedded=lambda: io.BufferedReader(_Joined(path, spans)),
        rate=rate if rate > 0 else None,
    )


def _fragments(file: io.BufferedReader, size: int) -> list[tuple[int, int]]:
    """(offset, length) of each pixel-data fragment, as far as a cut-off file has them."""
    if not file.read(12).startswith(_PIXEL_DATA):
        return []
    spans = []
    while len(item := file.read(8)) == 8 and item.startswith(_ITEM):
        length = min(struct.unpack("<I", item[4:])[0], size - file.tell())
        spans.append((file.tell(), length))
        file.seek(length, io.SEEK_CUR)
    return [span for span in spans[1:] if span[1]]  # the first item is the offset table


class _Joined(io.RawIOBase):
    """Byte ranges of a file, read as one stream."""

    def __init__(self, path: Path, spans: list[tuple[int, int]]) -> None:
        self._path, self._spans, self._position = path, spans, 0
        self._starts = [0, *accumulate(length for _, length in spans)]

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._position = max(0, offset + (0, self._position, self._starts[-1])[whence])
        return self._position

    def readinto(self, buffer: Any) -> int:
        if self._position >= self._starts[-1]:
            return 0
        span = bisect_right(self._starts, self._position) - 1
        # Opened for each read, because PyAV never closes a file object that it is given.
        with self._path.open("rb") as file:
            file.seek(self._spans[span][0] + self._position - self._starts[span])
            count = file.readinto(memoryview(buffer)[: self._starts[span + 1] - self._position])
        self._position += count
        return count


class _Frames(Recording):
    """Separately stored frames, uncompressed or JPEG."""

    def __init__(self, file: WatchedVideo, image: pydicom.Dataset, count: int, rate: float) -> None:
        path = file.path
        if not image.get("Rows") or not image.get("Columns"):
            raise InputError(path, "the DICOM file holds no picture")
        if not 1 <= count <= MAX_FRAMES:
            raise InputError(path, f"{count:,} frames is outside the limits of 1 to {MAX_FRAMES:,}")
        require_usable_size(path, image.Columns, image.Rows)
        self.path, self._image, self.watched = path, image, file
        self.size = image.Columns, image.Rows
        self.times = np.arange(count) / rate
        self.read(0)

    def reader(self) -> Self:
        return self

    def _require_unchanged(self, index: int | None) -> None:
        assert self.watched is not None
        self.watched.require_unchanged()

    def _read(self, index: int) -> Picture:
        try:
            pixels, bits = pixel_array(self.path, index=index), self._image.BitsStored
            if self._image.PhotometricInterpretation == "PALETTE COLOR":
                pixels = apply_color_lut(pixels, self._image)
                bits = 8 * pixels.itemsize
        except Exception as error:  # pydicom raises many kinds on damaged or unsupported pixels
            raise InputError(
                self.path, f"frame {index} cannot be decoded ({describe(error)})"
            ) from None
        picture = (pixels >> max(0, bits - 8)).astype(np.uint8)
        if self._image.PhotometricInterpretation == "MONOCHROME1":
            picture = 255 - picture
        return picture if picture.ndim == 3 else np.dstack([picture] * 3)

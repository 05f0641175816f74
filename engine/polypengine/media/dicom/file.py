"""One DICOM file: its header, and the way to its pixel data."""

import io
import math
import struct
import zlib
from bisect import bisect_right
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from itertools import accumulate
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import pydicom
from numpy.typing import NDArray
from pydicom import uid
from pydicom.filereader import read_dataset, read_preamble

from polypengine.errors import InputError, describe
from polypengine.media.dicom_files import PREFIX, has_preamble

MAX_INFLATED_BYTES = 1 << 30
"""A deflated file has to be held in memory whole."""
_PIXEL_DATA = b"\xe0\x7f\x10\x00"
_ITEM = b"\xfe\xff\x00\xe0"
_ELEMENT_HEADER_BYTES = 12
_META_GROUP, _IMAGE_GROUP = 0x0002, 0x0028
_FRAME_TIME = 0x00181063
_MOST_STRETCH = 4
_BY_ENCODING: dict[tuple[bool | None, bool | None], uid.UID] = {
    (True, True): uid.ImplicitVRLittleEndian,
    (False, True): uid.ExplicitVRLittleEndian,
    (False, False): uid.ExplicitVRBigEndian,
}
"""By whether the value types are implicit, and whether the bytes are little-endian."""


class DicomFile:
    """What a DICOM file's header says about its pictures. Threads may share it."""

    def __init__(self, path: Path) -> None:
        self.path = path
        try:
            self.open = _opener(path)
            """Opens the file's content, which is inflated if it was deflated."""
            with self.open() as file:
                header = pydicom.dcmread(file, stop_before_pixels=True, force=True)
                self._pixels_at = file.tell()
            stated = header.file_meta.get("TransferSyntaxUID")
            self.syntax: uid.UID = stated or _BY_ENCODING[header.original_encoding]
            frame_time = float(header.get("FrameTime") or 0)
            rate = 1000 / frame_time if frame_time > 0 else float(header.get("CineRate") or 0)
            self.count = int(header.get("NumberOfFrames") or 1)
            self.image = header.group_dataset(_IMAGE_GROUP)
            self.size = int(header.get("Columns") or 0), int(header.get("Rows") or 0)
        except (InputError, OSError):
            raise
        except Exception as error:  # pydicom raises many kinds on a damaged header
            raise InputError(path, f"the DICOM header is damaged ({describe(error)})") from None
        self.rate = rate if 0 < rate < math.inf else None
        self.is_video = self.syntax in uid.MPEGTransferSyntaxes
        self.is_clip = self.is_video or self.count > 1
        self.pixel_width = _pixel_width(header)
        """As a multiple of a pixel's height."""
        self._steps = _frame_steps(header)

    def times(self, count: int) -> NDArray[np.float64] | None:
        """The first ``count`` frames' times in seconds, if the header lists them frame by frame."""
        if self._steps is None or not count - 1 <= len(self._steps) <= max(count, self.count) - 1:
            return None
        return np.concatenate([[0], np.cumsum(self._steps[: count - 1]) / 1000])

    def open_fragments(self) -> BinaryIO:
        """The file, at the offset table with which compressed pixel data begins."""
        file = self.open()
        file.seek(self._pixels_at)
        if not file.read(_ELEMENT_HEADER_BYTES).startswith(_PIXEL_DATA):
            file.close()
            content = "video" if self.is_video else "picture"
            raise InputError(self.path, f"the DICOM file holds no {content}")
        return file

    def video_opener(self) -> Callable[[], BinaryIO]:
        """Opens the embedded video, as far as a cut-off file has it."""
        spans, size, skipped = [], self.path.stat().st_size, _skipped_bytes(self.path)
        with self.open_fragments() as file:
            while len(item := file.read(8)) == 8 and item.startswith(_ITEM):
                start = file.tell() + skipped
                length = min(struct.unpack("<I", item[4:])[0], size - start)
                spans.append((start, length))
                file.seek(length, io.SEEK_CUR)
        spans = [span for span in spans[1:] if span[1]]  # the first item is the offset table
        if not spans:
            raise InputError(self.path, "the DICOM file holds no video")
        return partial(_joined, self.path, spans)


def _skipped_bytes(path: Path) -> int:
    """pydicom reads a file with no preamble only if the prefix is gone too."""
    with path.open("rb") as file:
        return len(PREFIX) if file.read(len(PREFIX)) == PREFIX and not has_preamble(path) else 0


def _opener(path: Path) -> Callable[[], BinaryIO]:
    skipped = _skipped_bytes(path)
    spans = [(skipped, path.stat().st_size - skipped)]

    def opener() -> BinaryIO:
        return _joined(path, spans) if skipped else path.open("rb")

    with opener() as file:
        read_preamble(file, force=True)
        if file.read(2) != _META_GROUP.to_bytes(2, "little"):
            return opener
        file.seek(-2, io.SEEK_CUR)
        meta = read_dataset(file, False, True, stop_when=lambda tag, *_: tag.group != _META_GROUP)
        if meta.get("TransferSyntaxUID") != uid.DeflatedExplicitVRLittleEndian:
            return opener
        content = zlib.decompressobj(-zlib.MAX_WBITS).decompress(file.read(), MAX_INFLATED_BYTES)
    if len(content) == MAX_INFLATED_BYTES:
        limit = f"{MAX_INFLATED_BYTES >> 20:,} MB"
        raise InputError(path, f"it is over the limit of {limit} for a deflated DICOM file")
    return partial(io.BytesIO, content)


def _pixel_width(header: pydicom.Dataset) -> float:
    """A ratio that is malformed or absurd is ignored."""
    with suppress(Exception):  # pydicom raises many kinds on a damaged value
        height, width = map(float, header.get("PixelAspectRatio") or ())
        if 1 / _MOST_STRETCH <= width / height <= _MOST_STRETCH:
            return width / height
    return 1.0


def _frame_steps(header: pydicom.Dataset) -> NDArray[np.float64] | None:
    """The milliseconds from each frame to the next, unless the header says to use one for all."""
    with suppress(Exception):  # pydicom raises many kinds on a damaged value
        if header.get("FrameIncrementPointer") == _FRAME_TIME and header.get("FrameTime"):
            return None
        steps = np.array(header.get("FrameTimeVector") or [], np.float64).ravel()
        # The first value is a zero for the first frame. Some writers leave it out.
        steps = steps[1:] if len(steps) >= int(header.get("NumberOfFrames") or 1) else steps
        if len(steps) and np.all((steps > 0) & np.isfinite(steps)):
            return steps
    return None


def _joined(path: Path, spans: list[tuple[int, int]]) -> BinaryIO:
    return io.BufferedReader(_Joined(path, spans))


class _Joined(io.RawIOBase):
    """Byte ranges of a file, read as one stream."""

    def __init__(self, path: Path, spans: list[tuple[int, int]]) -> None:
        self._path, self._spans, self._position = path, spans, 0
        self.name = str(path)  # which pydicom asks for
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

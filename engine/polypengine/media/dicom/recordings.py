"""A DICOM file, or a folder of DICOM stills, as a recording."""

from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Self

import numpy as np

from polypengine.arrays import Picture
from polypengine.errors import InputError
from polypengine.media.changes import WatchedVideo
from polypengine.media.dicom.file import DicomFile
from polypengine.media.dicom.pixels import has_odd_palette, read_frame, require_pictures
from polypengine.media.dicom_files import dicom_stem
from polypengine.media.folder import ImageFolder
from polypengine.media.images import require_usable_size, resize
from polypengine.media.recording import DEFAULT_RATE, MAX_FRAMES, Decoding, Recording
from polypengine.wording import counted


def open_dicom(
    watched: WatchedVideo, video: Callable[..., Recording], decoding: Decoding
) -> Recording:
    """``video`` makes the file's `Video`, given what the DICOM header says of it."""
    file = DicomFile(watched.path)
    if file.is_video:
        recording = video(
            embedded=file.video_opener(), rate=file.rate, pixel_width=file.pixel_width
        )
    else:
        recording = _Frames(watched, file, decoding)
    times = file.times(len(recording))
    if (
        times is not None
        and not np.allclose(times, recording.times, rtol=0, atol=1e-6)
        and recording.adopt_latest("the frames' own times are ignored")
    ):
        recording.times = times
    return recording


def _square_size(file: DicomFile) -> tuple[int, int]:
    width, height = file.size
    width = max(1, round(width * file.pixel_width))
    require_usable_size(file.path, width, height)
    return width, height


class _Frames(Recording):
    """Separately stored frames."""

    def __init__(self, watched: WatchedVideo, file: DicomFile, decoding: Decoding) -> None:
        require_pictures(file)
        if not 1 <= file.count <= MAX_FRAMES:
            cause = f"{counted(file.count, 'frame')} is outside the limits of 1 to {MAX_FRAMES:,}"
            raise InputError(file.path, cause)
        self.path, self.watched, self.decoding, self._file = file.path, watched, decoding, file
        self.size = self.stored_size = file.size
        if file.pixel_width != 1 and self.adopt_latest("the pixels are not made square"):
            self.size = _square_size(file)
        self._odd_palette = has_odd_palette(file) and self.adopt_latest("the colours are wrong")
        self.times = np.arange(file.count) / (file.rate or DEFAULT_RATE)
        self.read(0)

    def reader(self) -> Self:
        return self

    def _read(self, index: int) -> Picture:
        return resize(read_frame(self._file, index, odd_palette=self._odd_palette), *self.size)


class DicomFolder(ImageFolder):
    """The stills among a folder's DICOM files. Reports are passed over, and clips are counted."""

    def __init__(self, path: Path, files: list[Path]) -> None:
        stills, clips = [], 0
        for one in files:
            with suppress(InputError):  # a damaged one keeps its place, and reading it says so
                file = DicomFile(one)
                clips += file.is_clip
                if file.is_clip or not all(file.size):
                    continue
            stills.append(one)
        if not stills:
            advice = "; open each of its DICOM clips on its own" if clips else ""
            raise InputError(path, f"the folder holds no images{advice}")
        super().__init__(path, stills=True, files=stills)
        if clips:
            self.warning = f"DICOM clips are left out ({clips:,}); open each on its own"

    def _stem(self, index: int) -> str:
        return dicom_stem(self.file(index))

    def _size(self, index: int) -> tuple[int, int]:
        return _square_size(DicomFile(self.file(index)))

    def _picture(self, index: int) -> Picture:
        file = DicomFile(self.file(index))
        require_pictures(file)
        return resize(read_frame(file, 0, odd_palette=has_odd_palette(file)), *_square_size(file))

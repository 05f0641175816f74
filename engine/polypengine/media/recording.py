"""What every kind of recording offers: frames by index, upright and with square pixels."""

from abc import ABC, abstractmethod
from enum import IntEnum
from pathlib import Path
from typing import Self

import numpy as np
from numpy.typing import NDArray

from polypengine.arrays import Picture
from polypengine.errors import InputError
from polypengine.media.changes import RecordingChangedError, WatchedVideo
from polypengine.media.field_of_view import SAMPLES, Box, find_field_of_view

DEFAULT_RATE = 25.0
MAX_FRAMES = 5_000_000


class Decoding(IntEnum):
    """A version of the rules by which a file becomes frames.

    A project stores each recording's, so that its masks keep fitting when the rules improve.
    """

    FIRST = 1
    LATEST = 2
    """Adds a TIFF's later pages, mirroring, and BT.709 for HD video with no colour tag; and
    DICOM's frame times, pixel shape, odd palettes and files with no preamble."""


class Recording(ABC):
    """A video or a set of images, whose frames are read by index.

    One instance serves one thread. `reader` makes another without scanning the file again.
    """

    path: Path
    size: tuple[int, int]
    """(width, height). In a folder of images this is the first one's, and others may differ."""
    stored_size: tuple[int, int] | None = None
    """A video's or DICOM file's upright size before its pixels were made square."""
    times: NDArray[np.float64]
    """Each frame's time in seconds, from zero."""
    stills: bool = False
    """Whether the frames are unrelated pictures rather than a sequence."""
    watched: WatchedVideo | None = None
    """A video or DICOM file's size and fingerprint when it was opened."""
    warning: str | None = None
    """What the user should know about a recording that did open."""
    decoding: Decoding = Decoding.LATEST
    """The rules that it was opened with."""
    effective_decoding: Decoding = Decoding.FIRST
    """The earliest rules that give these same frames. Cached results are filed under it."""
    depends_on_decoding: bool = False
    """Whether other rules would give frames that a person could tell from these."""

    def __len__(self) -> int:
        return len(self.times)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    @property
    def frame_rate(self) -> float:
        """The mean number of frames a second."""
        return (len(self) - 1) / float(self.times[-1]) if self.times[-1] > 0 else DEFAULT_RATE

    def read(self, index: int) -> Picture:
        """The picture that decoding from the start gives at ``index``."""
        self.require_frame(index)
        self.require_unchanged(index)
        try:
            return self._read(index)
        except OSError as error:  # as when its drive is unplugged
            raise InputError(self.path, error.strerror or "the file cannot be read") from None
        finally:
            # A change during the read replaces both its picture and any error that it caused.
            self.require_unchanged(index)

    def require_frame(self, index: int) -> None:
        if not 0 <= index < len(self):
            raise InputError(self.path, f"there is no frame {index}; the last is {len(self) - 1}")

    def require_unchanged(self, index: int | None = None) -> None:
        """Raise `RecordingChangedError` if the file is not what was opened.

        In a folder, ``index`` limits the check to that frame's image. A file that was only touched,
        or a video that has only grown, has not changed.
        """
        try:
            self._require_unchanged(index)
        except RecordingChangedError:
            self.close()  # drops whatever was decoded from the new content
            raise

    def adopt_latest(self, old_fault: str | None = None) -> bool:
        """Called while opening, wherever the latest rules differ. Returns whether to follow them.

        If so, they become the `effective_decoding`. If not, ``old_fault`` becomes the warning.
        """
        self.depends_on_decoding |= old_fault is not None
        if self.decoding == Decoding.FIRST:
            if old_fault and not self.warning:
                self.warning = f"{old_fault}, as when an earlier version added it to the project"
            return False
        self.effective_decoding = Decoding.LATEST
        return True

    def frame_name(self, index: int) -> str:
        """The stem under which a frame's results are written."""
        return f"{index:06d}"

    def frame_size(self, index: int) -> tuple[int, int]:
        return self.size

    def seek_points(self) -> NDArray[np.int64]:
        """The frames that can be read without decoding others first, in order."""
        return np.arange(len(self))

    def is_ready(self, index: int) -> bool:
        """Whether this reader can give the frame now, without decoding others first."""
        return True

    def field_of_view(self) -> Box | None:
        """The endoscope's picture in this recording; None for stills, which each have their own."""
        if self.stills:
            return None
        quick = self.seek_points()
        pool = quick if len(quick) >= SAMPLES else np.arange(len(self))
        chosen = np.unique(pool[np.linspace(0, len(pool) - 1, SAMPLES).round().astype(int)])
        readable = (self._sample(int(index)) for index in chosen)
        return find_field_of_view(picture for picture in readable if picture is not None)

    @abstractmethod
    def reader(self) -> Self:
        """An independent reader of the same recording."""

    def close(self) -> None:  # noqa: B027 - only some kinds hold a file open
        """Release the file. A later `read` opens it again."""

    @abstractmethod
    def _read(self, index: int) -> Picture: ...

    def _require_unchanged(self, index: int | None) -> None:
        """A recording that is not one `watched` file overrides this."""
        assert self.watched is not None
        self.watched.require_unchanged()

    def _sample(self, index: int) -> Picture | None:
        try:
            picture = self.read(index)
        except InputError as error:
            if index == 0 or isinstance(error, RecordingChangedError):
                raise
            return None  # reported when someone asks for this frame
        return picture if picture.shape[1::-1] == self.size else None

"""Notices that a recording's file is no longer what was opened.

While a file's size and times stay the same, a check costs one `stat`. When they differ, its content
decides, so that a file which was only touched is not refused.
"""

import hashlib
from abc import ABC, abstractmethod
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from polypengine.errors import InputError
from polypengine.media.fingerprint import prefix_fingerprint

_HASHED_AT_OPENING_BYTES = 32 << 20


class RecordingChangedError(InputError):
    """A recording's file now holds something other than what was opened."""


class _Stat(NamedTuple):
    size: int
    modified_ns: int
    changed_ns: int


def _stat(path: Path) -> _Stat:
    stat = path.stat()
    return _Stat(stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns)


class WatchedFile(ABC):
    """A file as it was when it was opened. Readers on several threads may share one."""

    def __init__(self, path: Path) -> None:
        self.path = path
        stat = _stat(path)
        self.size = stat.size
        self._last_check = stat, True

    def require_unchanged(self) -> None:
        """A file that has gone keeps its last result, since nothing new can be read from it."""
        checked, same = self._last_check
        with suppress(OSError):
            if (stat := _stat(self.path)) != checked:
                same = self._has_same_content(stat.size)
                self._last_check = stat, same
        if not same:
            raise RecordingChangedError(self.path, "the file has changed since it was opened")

    @abstractmethod
    def _has_same_content(self, size: int) -> bool: ...


class WatchedVideo(WatchedFile):
    """A video or DICOM file, which is known by its fingerprint and may grow."""

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self.fingerprint = prefix_fingerprint(path, self.size)

    def _has_same_content(self, size: int) -> bool:
        return size >= self.size and prefix_fingerprint(self.path, self.size) == self.fingerprint


class WatchedImage(WatchedFile):
    """An image file. Until its content has been hashed, new times alone count as a change."""

    _hash: bytes | None = None

    def remember_content(self) -> None:
        if self._hash is None:
            with suppress(OSError):  # reported when the image is read
                found = self._current_hash()
                if (_stat(self.path), True) == self._last_check:
                    self._hash = found

    def _has_same_content(self, size: int) -> bool:
        return size == self.size and self._current_hash() == self._hash

    def _current_hash(self) -> bytes:
        with self.path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").digest()


def watch_images(paths: Sequence[Path]) -> list[WatchedImage]:
    """Hash the first images now. Hashing all of a large folder would make it slow to open."""
    images, total = [WatchedImage(path) for path in paths], 0
    for image in images:
        total += image.size
        if total > _HASHED_AT_OPENING_BYTES:
            break
        image.remember_content()
    return images

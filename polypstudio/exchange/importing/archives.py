"""Unpacks a zip archive into the program's own cache, within limits, and removes it again."""

import shutil
import tempfile
import time
import weakref
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path, PureWindowsPath

from polypengine.errors import InputError, describe
from polypengine.progress import OnProgress, Progress
from polypstudio.exchange.entries import MAX_ENTRIES
from polypstudio.paths import cache_folder

MAX_MEMBERS = 3 * MAX_ENTRIES
MAX_MEMBER_BYTES = 2 * 2**30
MAX_GROWTH = 100
_ANY_GROWTH_BYTES = 512 * 2**20
"""Up to this size, the unpacked files may be more than `MAX_GROWTH` times their archive."""
_BOUNDED_METHODS = (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED)
"""Python decompresses a block of the others whole, whatever size its member claims."""
_LEFTOVER_SECONDS = 24 * 3600
_CHUNK = 2**22


class Archive:
    """A zip file's members, as files below ``root``. Each is unpacked only when it is wanted."""

    def __init__(self, path: Path) -> None:
        self.path = path
        with self._opened() as archive:
            listed = archive.infolist()
        if len(listed) > MAX_MEMBERS:
            raise InputError(path, f"it is over the limit of {MAX_MEMBERS:,} files")
        members = self._by_place(listed)
        scratch = cache_folder() / "archives"
        scratch.mkdir(parents=True, exist_ok=True)
        _sweep(scratch)
        folder = Path(tempfile.mkdtemp(dir=scratch))
        self.close = weakref.finalize(self, shutil.rmtree, folder, ignore_errors=True)
        self.root = folder / path.name
        self.root.mkdir()
        self._waiting = {self.root.joinpath(*parts): info for parts, info in members.items()}
        self._unpacked_bytes = 0

    def unpack(self, wanted: Callable[[Path], bool], on_progress: OnProgress) -> None:
        """``wanted`` is given each member's path within the archive."""
        files = [file for file in self._waiting if wanted(file.relative_to(self.root))]
        self._unpack(files, on_progress)

    def has_file(self, file: Path) -> bool:
        if file in self._waiting:
            self._unpack([file], lambda _: None)
        return file.is_relative_to(self.root) and file.is_file()

    def named(self, text: str) -> str:
        """With the archive's path in the place of the folder that it was unpacked into."""
        return text.replace(str(self.root), str(self.path))

    def _by_place(self, listed: list[zipfile.ZipInfo]) -> dict[tuple[str, ...], zipfile.ZipInfo]:
        members: dict[tuple[str, ...], zipfile.ZipInfo] = {}
        for info in listed:
            name = PureWindowsPath(info.filename)  # which splits on either slash
            if name.anchor or any(not part.strip(". ") or ":" in part[:2] for part in name.parts):
                raise InputError(self.path, f"{info.filename!r} would lie outside the archive")
            hidden = any(part.startswith((".", "__MACOSX")) for part in name.parts)
            if hidden or not name.parts or info.filename.endswith(("/", "\\")):
                continue
            if members.setdefault(name.parts, info) is not info:
                raise InputError(self.path, f"it holds {info.filename!r} twice")
        return members

    def _unpack(self, files: list[Path], on_progress: OnProgress) -> None:
        total, done = self._require_room([self._waiting[file] for file in files]), 0
        with self._opened() as archive:
            for file in files:
                file.parent.mkdir(parents=True, exist_ok=True)
                with archive.open(self._waiting[file]) as member, file.open("wb") as copy:
                    while chunk := member.read(_CHUNK):
                        done += copy.write(chunk)
                        on_progress(
                            Progress(f"Unpacking {self.path.name}", done >> 10, total >> 10)
                        )
                self._unpacked_bytes += self._waiting.pop(file).file_size

    def _require_room(self, members: list[zipfile.ZipInfo]) -> int:
        """Their size. Python reads no more of a member than it claims to hold."""
        for info in members:
            if info.flag_bits & 1:
                raise InputError(self.path, "it needs a password, so unpack it first")
            if info.compress_type not in _BOUNDED_METHODS:
                raise InputError(
                    self.path, "its kind of compression is not read, so unpack it first"
                )
            if info.file_size > MAX_MEMBER_BYTES:
                cause = f"{info.filename!r} is over the limit of {MAX_MEMBER_BYTES >> 20:,} MB"
                raise InputError(self.path, cause)
        size = sum(info.file_size for info in members)
        most = max(_ANY_GROWTH_BYTES, MAX_GROWTH * self.path.stat().st_size)
        if self._unpacked_bytes + size > most:
            cause = (
                f"it would grow to {size >> 20:,} MB, over the limit of {MAX_GROWTH} times its size"
            )
            raise InputError(self.path, cause)
        if size > shutil.disk_usage(self.root).free:
            raise InputError(
                self.path, f"there is no room for its {size >> 20:,} MB in {self.root.parents[1]}"
            )
        return size

    @contextmanager
    def _opened(self) -> Iterator[zipfile.ZipFile]:
        try:
            with zipfile.ZipFile(self.path) as archive:
                yield archive
        except (zipfile.BadZipFile, zlib.error, EOFError, ValueError, NotImplementedError) as error:
            raise InputError(self.path, f"the archive is damaged ({describe(error)})") from None
        except OSError as error:
            raise InputError(self.path, f"it cannot be unpacked ({error.strerror})") from None


def _sweep(scratch: Path) -> None:
    """Removes what an import that was killed has left."""
    for folder in scratch.iterdir():
        with suppress(OSError):
            if time.time() - folder.stat().st_mtime > _LEFTOVER_SECONDS:
                shutil.rmtree(folder)

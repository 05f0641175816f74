"""File handling shared by everything that reads inputs or writes results."""

import errno
import itertools
import os
import time
import uuid
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from polypengine.errors import InputError

_RETRY_SECONDS = (0.02, 0.05, 0.1, 0.2, 0.4, 0.8, 1.5)


@contextmanager
def atomic_write(path: Path) -> Iterator[Path]:
    """Yield a scratch path that replaces ``path`` only if the block finishes.

    If the system goes on refusing that, the finished file is kept, and the error names it.
    """
    scratch = path.with_name(f".{uuid.uuid4().hex[:8]}.partial{path.suffix}")
    keep = False
    try:
        yield scratch
        _retry_if_refused(lambda: _sync(scratch))
        try:
            move(scratch, path)
        except OSError as error:
            keep = _is_refusal(error)
            if not keep:
                raise
            cause = f"{error.strerror or 'it is in use'}; the new file is kept as {scratch.name}"
            raise PermissionError(error.errno, cause, str(path)) from error
    finally:
        if not keep:
            with suppress(OSError):
                scratch.unlink()


def move(source: Path, target: Path) -> None:
    """Rename a file or folder, replacing a file that is at ``target``."""
    _retry_if_refused(lambda: source.replace(target))


def _retry_if_refused(action: Callable[[], object]) -> None:
    """On Windows, virus scanners and indexers hold a new file open for a moment."""
    for seconds in _RETRY_SECONDS:
        try:
            action()
            return
        except OSError as error:
            if not _is_refusal(error):
                raise
        time.sleep(seconds)
    action()


def _is_refusal(error: OSError) -> bool:
    return isinstance(error, PermissionError) or error.errno == errno.EBUSY


def _sync(path: Path) -> None:
    with path.open("rb+") as written:
        os.fsync(written.fileno())


def require_file(path: Path) -> None:
    """Refuse a path that is not a file with something in it."""
    if not path.exists():
        raise InputError(path, "no such file or folder")
    if not path.is_file():
        raise InputError(path, "this is not a file")
    if path.stat().st_size == 0:
        raise InputError(path, "the file is empty")


def require_folder(path: Path) -> None:
    if not path.is_dir():
        raise InputError(path, "this is not a folder" if path.exists() else "no such folder")


def require_unused_folder(path: Path) -> None:
    """Refuse an output folder in which something could be overwritten."""
    if path.exists() and not path.is_dir():
        raise InputError(path, "this is a file; the output needs a new or empty folder")
    if path.exists() and any(path.iterdir()):
        raise InputError(path, "the folder is not empty; the output needs a new or empty one")


def unused_path(path: Path) -> Path:
    """``path``, or the first of ``path-2``, ``path-3`` and so on that does not exist."""
    numbered = (path.with_name(f"{path.name}-{number}") for number in itertools.count(2))
    return next(one for one in itertools.chain([path], numbered) if not one.exists())


def distinct_names(paths: Sequence[Path]) -> list[str]:
    """Each path's stem, with its parents' names in front where stems clash.

    Letter case does not tell names apart, because it does not on Windows.
    """
    absolute = [Path(os.path.abspath(path)) for path in paths]
    names = [path.name if path.is_dir() else path.stem for path in absolute]
    parents = [list(path.parent.parts[1:]) for path in absolute]
    while True:
        clashing = [
            i
            for i, name in enumerate(names)
            if any(
                name.casefold() == other.casefold() and parents[i] != parents[j]
                for j, other in enumerate(names)
            )
            and parents[i]
        ]
        if not clashing:
            break
        for i in clashing:
            names[i] = f"{parents[i].pop()}_{names[i]}"
    # What still clashes shares a folder, as `a.mp4` and `a.avi` do.
    counts = Counter(name.casefold() for name in names)
    taken = {name for name, count in counts.items() if count == 1}
    for i, (name, path) in enumerate(zip(list(names), absolute, strict=True)):
        if counts[name.casefold()] > 1:
            names[i] = base = f"{name}_{path.suffix[1:]}".rstrip("_")
            copy = 1
            while names[i].casefold() in taken:
                copy += 1
                names[i] = f"{base}_{copy}"
            taken.add(names[i].casefold())
    return names


def spreadsheet_text(text: str) -> str:
    """A CSV cell that a spreadsheet shows as text and never runs as a formula."""
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text

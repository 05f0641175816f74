"""File handling shared by everything that reads inputs or writes results."""

import itertools
import os
import uuid
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from polypengine.errors import InputError


@contextmanager
def written_aside(path: Path) -> Iterator[Path]:
    """Yield a scratch path that replaces ``path`` only if the block finishes."""
    scratch = path.with_name(f".{uuid.uuid4().hex[:8]}.partial{path.suffix}")
    try:
        yield scratch
        with scratch.open("rb+") as written:
            os.fsync(written.fileno())
        scratch.replace(path)
    finally:
        scratch.unlink(missing_ok=True)


def require_file(path: Path) -> None:
    """Refuse a path that is not a file with something in it."""
    if not path.exists():
        raise InputError(path, "no such file or folder")
    if not path.is_file():
        raise InputError(path, "this is not a file")
    if path.stat().st_size == 0:
        raise InputError(path, "the file is empty")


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

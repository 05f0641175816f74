"""The cache as a whole: its size, its limit, clearing it, and filling it from elsewhere."""

import shutil
from contextlib import suppress
from pathlib import Path

from polypengine.errors import InputError
from polypengine.files import atomic_write
from polypstudio.paths import cache_folder, conversions_folder, indexes_folder, predictions_folder
from polypstudio.predictions.analysed import open_caches
from polypstudio.predictions.token_cache import remove_tokens

PREDICTIONS = "predictions"
"""In a recording's results, the folder that holds its part of a cache."""


def cache_bytes(folder: Path | None = None) -> int:
    total = 0
    for path in (folder or cache_folder()).rglob("*"):
        with suppress(OSError):  # another job may have renamed it
            total += path.stat().st_size if path.is_file() else 0
    return total


def trim_cache(limit: int) -> None:
    """Remove what was used longest ago, down to ``limit`` bytes.

    The tokens of closed recordings go first, and then their predictions, converted models and
    video indexes. An open recording keeps its predictions, and loses its tokens only if nothing
    else is left.
    """
    entries = {}
    for path in (
        *predictions_folder().glob("*/*"),
        *conversions_folder().glob("*"),
        *indexes_folder().glob("[!.]*"),
    ):
        with suppress(OSError):
            entries[path] = path.stat().st_mtime
    excess, in_use = cache_bytes() - limit, open_caches()
    excess -= remove_tokens(excess, spared=in_use)
    for path in sorted(entries.keys() - in_use.keys(), key=entries.__getitem__):
        if excess <= 0:
            break
        excess -= _remove(path)
    remove_tokens(excess)


def _remove(path: Path) -> int:
    """Remove a folder or a file, and return its size in bytes."""
    if path.is_dir():
        size = cache_bytes(path)
        shutil.rmtree(path, ignore_errors=True)
        return size
    with suppress(OSError):  # another job may have removed it
        size = path.stat().st_size
        path.unlink()
        return size
    return 0


def import_predictions(results: Path) -> int:
    """Take in what `polypstudio segment --cache` left there. Returns how many recordings."""
    found = [*results.glob(f"{PREDICTIONS}/*/*"), *results.glob(f"*/{PREDICTIONS}/*/*")]
    if not found:
        raise InputError(results, "no predictions here; polypstudio segment --cache writes them")
    for folder in found:
        target = predictions_folder() / folder.parent.name / folder.name
        target.mkdir(parents=True, exist_ok=True)
        for shard in folder.glob("[!.]*.h5"):
            if not (target / shard.name).exists():
                with atomic_write(target / shard.name) as scratch:
                    shutil.copyfile(shard, scratch)
    for cache in open_caches().values():
        cache.rescan()
    return len(found)


def clear_cache() -> None:
    for cache in open_caches().values():
        cache.forget()
    for folder in (predictions_folder(), conversions_folder(), indexes_folder()):
        shutil.rmtree(folder, ignore_errors=True)

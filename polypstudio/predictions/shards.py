"""Shards: the small HDF5 files of the prediction cache, each with one row for each of its frames.

A shard is written aside, renamed and never changed. So several processes can share a cache, and a
crash costs only the last few seconds.
"""

import io
import uuid
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeAlias

import h5py
from numpy.typing import NDArray

from polypengine.files import atomic_write

Columns: TypeAlias = dict[str, NDArray[Any]]

DAMAGE = (OSError, KeyError, ValueError, IndexError, TypeError, RuntimeError)
"""What reading a damaged or vanished shard can raise."""


def write_shard(
    folder: Path,
    suffix: str,
    columns: Columns,
    attributes: Mapping[str, int | str],
    *,
    read_by_row: str | None = None,
) -> Path:
    """Write a new shard. The column ``read_by_row`` is compressed one row at a time."""
    # It is built in memory, because h5py copes badly with a disk that fills under it.
    buffer = io.BytesIO()
    with h5py.File(buffer, "w") as file:
        file.attrs.update(attributes)
        for name, values in columns.items():
            file.create_dataset(
                name,
                data=values,
                compression="gzip" if values.size else None,
                chunks=(1, *values.shape[1:]) if name == read_by_row else None,
            )
    folder.mkdir(parents=True, exist_ok=True)
    path = folder / f"{uuid.uuid4().hex}{suffix}"
    with atomic_write(path) as scratch:
        scratch.write_bytes(buffer.getvalue())
    return path


def open_shard(path: Path) -> Any:
    return h5py.File(path, "r", locking=False)


def discard_shard(path: Path) -> None:
    with suppress(OSError):
        path.unlink()

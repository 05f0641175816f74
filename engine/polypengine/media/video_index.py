"""Keeps the result of scanning a long video, so that it opens at once the next time."""

import hashlib
import sys
from contextlib import suppress
from dataclasses import fields
from pathlib import Path
from typing import Any

import av
import numpy as np

from polypengine.files import atomic_write
from polypengine.media.frame_order import FrameOrder
from polypengine.media.packets import PacketTable

_VERSION = 2
_FEWEST_PACKETS = 2000
"""A shorter video is scanned as fast as its index is read."""


def index_path(folder: Path, fingerprint: str) -> Path:
    """Another FFmpeg may split packets differently, and another Python hash them differently."""
    versions = f"{_VERSION}-{av.__version__}-{sys.version_info.minor}"
    return folder / f"{fingerprint}-{versions}.npz"


def save_index(path: Path, table: PacketTable, order: FrameOrder) -> None:
    if len(table) < _FEWEST_PACKETS:
        return
    arrays = {f"table.{name}": value for name, value in vars(table).items()}
    arrays["table.landmarks"] = np.array(list(table.landmarks.items()), np.int64)
    arrays |= {f"order.{name}": value for name, value in vars(order).items()}
    with suppress(OSError):  # then it is scanned again
        path.parent.mkdir(parents=True, exist_ok=True)
        with atomic_write(path) as scratch:
            np.savez(scratch, checksum=_checksum(path, arrays), **arrays)


def load_index(path: Path) -> tuple[PacketTable, FrameOrder] | None:
    """None if there is no index, or a damaged one."""
    try:
        with path.open("rb") as file, np.load(file) as stored:
            arrays = dict(stored)
        if arrays.pop("checksum").item() != _checksum(path, arrays):
            return None
    except Exception:  # numpy and zipfile each have several errors for a damaged file
        return None
    table, order = (
        {field.name: _plain(arrays[f"{name}.{field.name}"]) for field in fields(kind)}
        for name, kind in (("table", PacketTable), ("order", FrameOrder))
    )
    table["landmarks"] = dict(table["landmarks"].tolist())
    return PacketTable(**table), FrameOrder(**order)


def _checksum(path: Path, arrays: dict[str, Any]) -> str:
    """Covers the file's name too, so that one video's index cannot stand in for another's."""
    digest = hashlib.sha256(path.name.encode())
    for name in sorted(arrays):
        array = np.asarray(arrays[name])
        digest.update(f"{name} {array.dtype.str} {array.shape}".encode() + array.tobytes())
    return digest.hexdigest()


def _plain(array: Any) -> Any:
    return array if array.ndim else array.item()

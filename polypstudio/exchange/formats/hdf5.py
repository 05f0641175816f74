"""One HDF5 file, with a group of equally long arrays for each recording."""

import io
import math
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from polypengine.arrays import Picture
from polypengine.errors import InputError, describe
from polypengine.media.images import MAX_SIDE
from polypengine.names import readable_name
from polypstudio.exchange.entries import Content, Entry, by_value, require_few_entries, require_size
from polypstudio.exchange.items import Item, Writer

FILE = "export.h5"
MAX_BLOCK_BYTES = 256 * 2**20
"""HDF5 reads a chunk whole, however little of it is asked for."""


class _GuardedFile(io.FileIO):
    """A file that keeps a failure to write from HDF5, which can crash after one.

    From the first failure on nothing more is written, and `raise_failure` reports it.
    """

    _failure: OSError | None = None

    def write(self, data: Any) -> int:
        left = whole = memoryview(data).cast("B")
        try:
            while left and self._failure is None:
                left = left[super().write(left) :]
        except OSError as error:
            self._failure = error.with_traceback(None)  # which would keep HDF5's buffer
        return len(whole)

    def truncate(self, size: int | None = None) -> int:
        try:
            return 0 if self._failure else super().truncate(size)
        except OSError as error:
            self._failure = error
            return 0

    def raise_failure(self) -> None:
        if self._failure is not None:
            raise self._failure


@contextmanager
def _created(path: Path) -> Iterator[tuple[h5py.File, _GuardedFile]]:
    with _GuardedFile(path, "w+") as raw:
        try:
            with h5py.File(raw, "w") as file:
                yield file, raw
        finally:
            raw.raise_failure()  # it is the cause of whatever else went wrong since


@contextmanager
def hdf5_writer(root: Path) -> Iterator[Writer]:
    with _created(root / FILE) as (file, raw):

        def write(item: Item) -> dict[str, Any]:
            height, width = item.picture.shape[:2]
            place = item.part.name
            file.require_group(place).attrs["split"] = item.part.split
            if (width, height) != item.part.size:  # an array cannot hold stills of several sizes
                place += f"/{width}x{height}"
            group = file.require_group(place)
            for name, value in {
                "images": item.picture,
                "masks": item.values(),
                "frames": np.array(item.frame),
                "seconds": np.array(item.seconds),
                "names": np.array(readable_name(item.name), h5py.string_dtype()),
                "states": np.array(item.state, h5py.string_dtype()),
            }.items():
                if name not in group:
                    group.create_dataset(
                        name,
                        (0, *value.shape),
                        value.dtype,
                        maxshape=(None, *value.shape),
                        chunks=(1, *value.shape) if value.shape else (256,),
                        **({"compression": "gzip", "compression_opts": 1} if value.shape else {}),
                    )
                dataset = group[name]
                row = len(dataset)
                dataset.resize(row + 1, axis=0)
                dataset[row] = value[()]
            raw.raise_failure()
            return {
                "image": f"{FILE}:/{place}/images[{row}]",
                "mask": f"{FILE}:/{place}/masks[{row}]",
            }

        yield write


def hdf5_entries(path: Path) -> list[Entry]:
    """Each is filed under its recording's name. Sizes are checked before anything is read."""

    def load(group: str, row: int, size: tuple[int, int]) -> Content:
        with h5py.File(path, "r") as file:
            masks = _array(file[group], "masks", 3, "iub")
            require_size(masks.shape[:0:-1], size)
            return by_value(masks[row])

    def picture(group: str, row: int) -> Picture:
        with h5py.File(path, "r") as file:
            images = _array(file[group], "images", 4, "u")
            if row >= len(images) or images.shape[3] != 3 or max(images.shape[1:]) > MAX_SIDE:
                raise ValueError("images has no such picture")
            return np.asarray(images[row], np.uint8)

    entries: list[Entry] = []
    try:
        with h5py.File(path, "r") as file:
            for name, recording in _groups(file).items():
                for group in (recording, *_groups(recording).values()):
                    if "masks" not in group:
                        continue
                    count, place = len(_array(group, "masks", 3, "iub")), group.name
                    require_few_entries(path, len(entries) + count)
                    frames = _column(group, "frames", "iu", count)[:].tolist()
                    names, states = (
                        _column(group, key, "OS", count).asstr()[:] for key in ("names", "states")
                    )
                    if not all(names):
                        raise ValueError("some of its rows were never written")
                    entries += [
                        Entry(
                            names[row],
                            f"{path}: {place}/masks[{row}]",
                            partial(load, place, row),
                            frames[row],
                            states[row],
                            (name,),
                            partial(picture, place, row),
                        )
                        for row in range(count)
                    ]
    except (OSError, KeyError, TypeError, ValueError, RuntimeError) as error:
        raise InputError(
            path, f"not an HDF5 export, or a damaged one ({describe(error)})"
        ) from None
    return entries


def _own(group: h5py.Group, name: str) -> Any:
    """None for a link, which may lead in a circle or to another file."""
    return group[name] if isinstance(group.get(name, getlink=True), h5py.HardLink) else None


def _groups(parent: h5py.Group) -> dict[str, h5py.Group]:
    children = {name: _own(parent, name) for name in parent}
    return {name: child for name, child in children.items() if isinstance(child, h5py.Group)}


def _array(group: h5py.Group, name: str, axes: int, kinds: str) -> h5py.Dataset:
    array = _own(group, name)
    if not isinstance(array, h5py.Dataset) or array.external or array.is_virtual:
        raise ValueError(f"{name} is not an array in this file")
    if array.ndim != axes or array.dtype.kind not in kinds:
        raise ValueError(f"{name} has the wrong shape or type")
    if math.prod(array.chunks or ()) * array.dtype.itemsize > MAX_BLOCK_BYTES:
        raise ValueError(f"{name} has chunks over the limit of {MAX_BLOCK_BYTES >> 20} MB")
    return array


def _column(group: h5py.Group, name: str, kinds: str, count: int) -> h5py.Dataset:
    column = _array(group, name, 1, kinds)
    if len(column) != count:
        raise ValueError(f"{name} and masks differ in length")
    if column.nbytes > MAX_BLOCK_BYTES:
        raise ValueError(f"{name} is over the limit of {MAX_BLOCK_BYTES >> 20} MB")
    return column

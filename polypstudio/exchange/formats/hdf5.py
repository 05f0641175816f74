"""One HDF5 file, with a group of equally long arrays for each recording."""

import math
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from polypengine.arrays import Picture
from polypengine.errors import InputError, describe
from polypengine.media.field_of_view import Box
from polypengine.media.images import MAX_SIDE
from polypstudio.exchange.entries import Content, Entry, by_value, require_few_entries, require_size

FILE = "export.h5"
MAX_BLOCK_BYTES = 256 * 2**20
"""HDF5 reads a chunk whole, however little of it is asked for."""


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
                    crops = _crops(group, count)
                    entries += [
                        Entry(
                            names[row],
                            f"{path}: {place}/masks[{row}]",
                            partial(load, place, row),
                            frames[row],
                            states[row],
                            (name,),
                            partial(picture, place, row),
                            crop=crops[row],
                        )
                        for row in range(count)
                    ]
    except (OSError, KeyError, TypeError, ValueError, RuntimeError) as error:
        raise InputError(
            path, f"not an HDF5 export, or a damaged one ({describe(error)})"
        ) from None
    return entries


def _crops(group: h5py.Group, count: int) -> Sequence[Box | None]:
    if "crops" not in group:
        return [None] * count
    if (crops := _array(group, "crops", 2, "iu")).shape != (count, 4):
        raise ValueError("crops and masks differ in length")
    return [Box(*sides) for sides in crops[:].tolist()]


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

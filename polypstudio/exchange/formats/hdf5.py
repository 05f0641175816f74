"""One HDF5 file, with a group of equally long arrays for each recording."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from polypengine.arrays import Mask
from polypengine.errors import InputError, describe
from polypstudio.exchange.entries import Entry, Label, by_value, require_size
from polypstudio.exchange.items import Item, Writer

FILE = "export.h5"


@contextmanager
def hdf5_writer(root: Path) -> Iterator[Writer]:
    # Through a Python file, so that a full disk raises OSError instead of upsetting HDF5.
    with (root / FILE).open("w+b") as raw, h5py.File(raw, "w") as file:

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
                "names": np.array(item.name, h5py.string_dtype()),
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
            return {
                "image": f"{FILE}:/{place}/images[{row}]",
                "mask": f"{FILE}:/{place}/masks[{row}]",
            }

        yield write


def hdf5_entries(path: Path) -> dict[str, list[Entry]]:
    """The entries, by recording."""

    def load(group: str, row: int, size: tuple[int, int]) -> Mapping[Label, Mask]:
        with h5py.File(path, "r") as file:
            values = file[group]["masks"][row]
        require_size(values.shape[::-1], size)
        return by_value(values)

    def entries(group: h5py.Group) -> Iterator[Entry]:
        if "masks" in group:
            rows = zip(
                group["names"].asstr()[:],
                group["frames"][:],
                group["states"].asstr()[:],
                strict=True,
            )
            for row, (name, frame, state) in enumerate(rows):
                where = f"{path}: {group.name}/masks[{row}]"
                yield Entry(name, where, partial(load, group.name, row), int(frame), state)
        for child in group.values():
            if isinstance(child, h5py.Group):
                yield from entries(child)

    try:
        with h5py.File(path, "r") as file:
            return {
                name: list(entries(file[name]))
                for name in file
                if isinstance(file[name], h5py.Group)
            }
    except (OSError, KeyError, TypeError, ValueError) as error:
        raise InputError(
            path, f"not an HDF5 export, or a damaged one ({describe(error)})"
        ) from None

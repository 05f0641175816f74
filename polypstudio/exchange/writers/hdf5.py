"""One HDF5 file, with a group of equally long arrays for each recording."""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from polypengine.names import readable_name
from polypstudio.exchange.formats.hdf5 import FILE
from polypstudio.exchange.items import Item, Writer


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
                **({"crops": np.array(item.crop)} if item.crop else {}),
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

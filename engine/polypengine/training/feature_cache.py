"""Caches the outputs of the frozen part of a model on disk."""

import io
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from polypengine.files import atomic_write
from polypengine.progress import OnProgress, Progress
from polypengine.training import ranks

_ROWS_PER_SHARD = 32


def stacked(rows: Sequence[Sequence[Tensor]]) -> list[Tensor]:
    """Rows of tensors to a batch, with one stacked tensor for each column."""
    return [torch.stack(parts) for parts in zip(*rows, strict=True)]


class FeatureCache:
    """Numbered rows of tensors in a folder, with floats in float16.

    Memory stays small, and a resumed run reuses the rows.
    """

    def __init__(self, folder: Path, count: int) -> None:
        self._folder, self.count = folder, count

    @torch.no_grad()
    def fill(
        self, make: Callable[[int], Sequence[Tensor]], stage: str, on_progress: OnProgress
    ) -> None:
        """Make the rows that are not on disk yet."""
        self._folder.mkdir(parents=True, exist_ok=True)
        for first in range(0, self.count, _ROWS_PER_SHARD):
            mine = first // _ROWS_PER_SHARD % ranks.world_size() == ranks.rank()
            if not mine or self._shard(first).exists():
                continue
            rows = []
            for number in range(first, min(first + _ROWS_PER_SHARD, self.count)):
                parts = (p.half() if p.is_floating_point() else p for p in make(number))
                rows.append(tuple(part.cpu().numpy() for part in parts))
                on_progress(Progress(stage, number + 1, self.count))
            fields = [("", part.dtype, part.shape) for part in rows[0]]
            buffer = io.BytesIO()  # numpy's own error would not say that the disk is full
            np.save(buffer, np.array(rows, dtype=fields))
            with atomic_write(self._shard(first)) as scratch:
                scratch.write_bytes(buffer.getbuffer())
        ranks.barrier()

    def __getitem__(self, number: int) -> list[Tensor]:
        row = np.load(self._shard(number), mmap_mode="r")[number % _ROWS_PER_SHARD]
        return [torch.tensor(part) for part in row]

    def column(self, place: int) -> Tensor:
        """One of the tensors of every row, stacked. The others are not read."""
        firsts = range(0, self.count, _ROWS_PER_SHARD)
        shards = (np.load(self._shard(first), mmap_mode="r") for first in firsts)
        return torch.cat([torch.tensor(one[one.dtype.names[place]].copy()) for one in shards])

    def draw(self, step: int, size: int, seed: int) -> list[list[Tensor]]:
        """This process's share of a step's rows. Each epoch takes every row once."""
        rows = []
        for number in range(step * size + ranks.rank(), (step + 1) * size, ranks.world_size()):
            epoch, place = divmod(number, self.count)
            rows.append(
                self[np.random.default_rng([seed, 3, epoch]).permutation(self.count)[place]]
            )
        return rows

    def _shard(self, number: int) -> Path:
        return self._folder / f"{number // _ROWS_PER_SHARD:04d}.npy"

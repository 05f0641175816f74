"""What `train` minimises: the segmentation loss, end to end or on cached encoder features."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import torch
from numpy.random import default_rng
from torch import Tensor
from torch.utils.data import DataLoader

from polypengine.files import written_aside
from polypengine.mast.loss import structure_loss
from polypengine.mast.network import Mast
from polypengine.progress import OnProgress, Progress
from polypengine.training.pairs import Pairs

_PAIRS_PER_SHARD = 32


def _anchors_first(pairs: Tensor) -> Tensor:
    """(B, 2, ...) to (2B, ...)."""
    return pairs.transpose(0, 1).flatten(0, 1)


class EndToEnd:
    """Trains the whole network on fresh pairs."""

    def __init__(self, pairs: Pairs, batch_size: int, workers: int) -> None:
        self._pairs, self._batch_size, self._workers = pairs, batch_size, workers

    def batches(self, steps: range) -> Iterator[list[Tensor]]:
        numbers = range(steps.start * self._batch_size, steps.stop * self._batch_size)
        yield from DataLoader(
            self._pairs,
            self._batch_size,
            sampler=numbers,
            num_workers=self._workers,
            multiprocessing_context="spawn" if self._workers else None,
        )

    def loss(self, network: Mast, batch: list[Tensor]) -> Tensor:
        pictures, masks = batch
        return structure_loss(network(pictures[:, 0], pictures[:, 1]), _anchors_first(masks) / 255)


class FrozenEncoder:
    """Trains everything after the encoder, on its features for a fixed number of pairs.

    The features stay on disk in ``folder``, so memory stays small and a resumed run reuses them.
    """

    def __init__(self, folder: Path, count: int, batch_size: int, seed: int) -> None:
        self._folder, self._count, self._batch_size, self._seed = folder, count, batch_size, seed

    @torch.inference_mode()
    def fill(self, network: Mast, pairs: Pairs, on_progress: OnProgress) -> None:
        """Encode the pairs that are not on disk yet."""
        self._folder.mkdir(parents=True, exist_ok=True)
        encoder = network.encoder.eval()
        for first in range(0, self._count, _PAIRS_PER_SHARD):
            if self._shard(first).exists():
                continue
            rows = []
            for number in range(first, min(first + _PAIRS_PER_SHARD, self._count)):
                pictures, masks = pairs[number]
                taps = encoder(pictures.to(encoder.mean.device))
                rows.append((*(tap.half().cpu().numpy() for tap in taps), masks.numpy()))
                on_progress(Progress("Encoding pairs", number + 1, self._count))
            fields = [("", part.dtype, part.shape) for part in rows[0]]
            with written_aside(self._shard(first)) as scratch:
                np.save(scratch, np.array(rows, dtype=fields))

    def batches(self, steps: range) -> Iterator[list[Tensor]]:
        for step in steps:
            rng = default_rng([self._seed, 2, step])
            rows = []
            for number in range(step * self._batch_size, (step + 1) * self._batch_size):
                epoch, place = divmod(number, self._count)
                pair = default_rng([self._seed, 3, epoch]).permutation(self._count)[place]
                row = np.load(self._shard(pair), mmap_mode="r")[pair % _PAIRS_PER_SHARD]
                # Flipping the features stands in for encoding a flipped picture.
                flips = [axis for axis in (-1, -2) if rng.random() < 0.5]
                rows.append([torch.tensor(part).flip(flips) for part in row])
            yield [torch.stack(parts, dim=1).flatten(0, 1) for parts in zip(*rows, strict=True)]

    def loss(self, network: Mast, batch: list[Tensor]) -> Tensor:
        *taps, masks = batch
        taps = [tap.to(torch.float32, memory_format=torch.channels_last) for tap in taps]
        return structure_loss(network.from_taps(taps), masks / 255)

    def _shard(self, pair: int) -> Path:
        return self._folder / f"{pair // _PAIRS_PER_SHARD:04d}.npy"

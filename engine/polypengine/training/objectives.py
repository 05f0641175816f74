"""What `train` minimises: the segmentation loss, end to end or on cached encoder features."""

from collections.abc import Iterator
from pathlib import Path

import torch
from numpy.random import default_rng
from torch import Tensor
from torch.nn import functional as F
from torch.utils.data import DataLoader

from polypengine.mast.frozen import frozen_states
from polypengine.mast.loss import halved, structure_loss
from polypengine.mast.network import Mast
from polypengine.mast.refinement import RefinementHead
from polypengine.progress import OnProgress
from polypengine.training import ranks
from polypengine.training.feature_cache import FeatureCache, stacked
from polypengine.training.pairs import Pairs

_MISS_COST = 6.0
"""A missed polyp costs this many false alarms. On held-out hard views, that loses .01 of Dice."""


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
            self._batch_size // ranks.world_size(),
            sampler=numbers[ranks.rank() :: ranks.world_size()],
            num_workers=self._workers,
            multiprocessing_context="spawn" if self._workers else None,
        )

    def loss(self, network: Mast, batch: list[Tensor]) -> Tensor:
        pictures, masks = batch
        return structure_loss(network(pictures[:, 0], pictures[:, 1]), _anchors_first(masks) / 255)


class FrozenEncoder:
    """Trains everything after the encoder, on its features for a fixed number of pairs."""

    def __init__(self, folder: Path, count: int, batch_size: int, seed: int) -> None:
        self._features, self._batch_size, self._seed = FeatureCache(folder, count), batch_size, seed

    def fill(self, network: Mast, pairs: Pairs, on_progress: OnProgress) -> None:
        encoder = network.encoder.eval()

        def encode(number: int) -> list[Tensor]:
            pictures, masks = pairs[number]
            return [*encoder(pictures.to(encoder.mean.device)), masks]

        self._features.fill(encode, "Encoding pairs", on_progress)

    def batches(self, steps: range) -> Iterator[list[Tensor]]:
        for step in steps:
            rng, rows = default_rng([self._seed, 2, step]), []
            for row in self._features.draw(step, self._batch_size, self._seed):
                # Flipping the features stands in for encoding a flipped picture.
                flips = [axis for axis in (-1, -2) if rng.random() < 0.5]
                rows.append([part.flip(flips) for part in row])
            yield stacked(rows)

    def loss(self, network: Mast, batch: list[Tensor]) -> Tensor:
        *taps, masks = map(_anchors_first, batch)
        taps = [tap.to(torch.float32, memory_format=torch.channels_last) for tap in taps]
        return structure_loss(network.from_taps(taps), masks / 255)


class RefinementTraining:
    """Trains `RefinementHead` alone, on the rest of the model's cached outputs for hard views."""

    def __init__(self, folder: Path, count: int, batch_size: int, seed: int) -> None:
        self._features, self._batch_size, self._seed = FeatureCache(folder, count), batch_size, seed

    def fill(self, network: Mast, pairs: Pairs, on_progress: OnProgress) -> None:
        encoder = network.eval().encoder
        states = frozen_states(encoder, encoder.tapped) if encoder.is_plain else None

        def run(number: int) -> list[Tensor]:
            picture, mask = pairs.hard_view(number)
            batch = picture[None].to(encoder.mean.device)
            taps = [encoder.as_tap(state) for state in states(batch)] if states else encoder(batch)
            levels = network.neck(taps)
            logits = network.decode(levels, levels[-1])[0][-1]
            return [network.refinement_tokens(taps)[0], levels[0][0], logits[0], picture, mask]

        self._features.fill(run, "Encoding hard views", on_progress)

    def batches(self, steps: range) -> Iterator[list[Tensor]]:
        return (stacked(self._features.draw(step, self._batch_size, self._seed)) for step in steps)

    def loss(self, network: Mast, batch: list[Tensor]) -> Tensor:
        assert network.finish is not None
        *maps, pictures, masks = batch
        tokens, fine, logits = (one.float() for one in maps)
        return refinement_loss(network.finish, tokens, fine, logits, pictures, masks)


def refinement_loss(
    head: RefinementHead,
    tokens: Tensor,
    fine: Tensor,
    logits: Tensor,
    pictures: Tensor,
    masks: Tensor,
    trust: Tensor | None = None,
) -> Tensor:
    """The presence loss plus the edge loss, for `RefinementHead`'s inputs and masks (B, 1, S, S).

    ``trust`` (B, 1, S/2, S/2) weights the masks' pixels.
    """
    present = masks.amax((1, 2, 3)) > 127
    presence = head.presence(tokens, fine, logits)
    costs = torch.where(present, _MISS_COST, 1.0) * 2 / (1 + _MISS_COST)
    loss = F.binary_cross_entropy_with_logits(presence.float(), present.float(), costs)
    if not present.any():
        return loss
    # The edge head learns from polyp frames only, as the presence head silences the others.
    finer = head.edges(*(one[present] for one in (tokens, fine, logits, pictures)))
    small, weights = halved(masks[present])
    return loss + structure_loss(
        [finer], small, weights if trust is None else weights * trust[present]
    )

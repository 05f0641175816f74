"""Tunes a trained model's last encoder blocks, and all that follows, on the views it gets wrong."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import torch
from numpy.random import default_rng
from torch import Tensor

from polypengine.mast.frozen import frozen_states
from polypengine.mast.loss import halved, structure_loss
from polypengine.mast.network import Mast
from polypengine.mast.split import SplitModel
from polypengine.progress import OnProgress
from polypengine.training import ranks
from polypengine.training.feature_cache import FeatureCache, stacked
from polypengine.training.objectives import refinement_loss
from polypengine.training.pairs import Pairs
from polypengine.training.recipe import Recipe, Tuning

_EASY_WEIGHT = 0.2
"""Added to each view's difficulty, so that the model still sees what it gets right."""
_ALARM_TEMPERATURE = 2.0
"""Softens a polyp-free view's logit, so that a near false alarm also counts as difficult."""


class HardViewTuning:
    """The objective of `Tuning`. It draws each cached view by how wrong the model first was."""

    def __init__(self, folder: Path, network: Mast, tuning: Tuning, recipe: Recipe) -> None:
        self._network, self._recipe = network, recipe
        self._features = FeatureCache(folder, tuning.views)
        self._split = SplitModel(network, tuning.blocks)

    def trainable_prefixes(self) -> tuple[str, ...]:
        """What the names of the parameters that learn start with, for `Schedule.only`."""
        blocks = range(self._split.kept_blocks[-1] + 1, self._network.encoder.tapped[-1] + 1)
        after_encoder = "neck.", "attention.", "decoder.", "finish."
        return *(f"encoder.backbone.blocks.{block}." for block in blocks), *after_encoder

    def fill(self, pairs: Pairs, on_progress: OnProgress) -> None:
        """Cache each view's frozen states, picture, mask and difficulty."""
        network = self._network.eval()
        encoder, cached = network.encoder, self._split.kept_blocks
        blocks = sorted({*cached, *encoder.tapped})
        encode = frozen_states(encoder, blocks)

        def make(number: int) -> list[Tensor]:
            view = pairs.tuning_view(number)
            picture = torch.tensor(view.picture)
            mask = torch.tensor((255 * view.mask).round().astype(np.uint8)[None])
            states = dict(zip(blocks, encode(picture[None]), strict=True))
            taps = [encoder.as_tap(states[block]) for block in encoder.tapped]
            levels = network.neck(taps)
            plain = network.decode(levels, levels[-1])[0][-1]
            logits, presence = network.refine(
                plain, taps, levels[0], picture[None].to(plain.device)
            )
            hardness = difficulty(logits[0].clamp(max=presence).cpu(), mask)
            return [*(states[block][0] for block in cached), picture, mask, hardness]

        self._features.fill(make, "Mining hard views", on_progress)

    def batches(self, steps: range) -> Iterator[list[Tensor]]:
        weights = self._features.column(-1).double().numpy().ravel() + _EASY_WEIGHT
        for step in steps:
            rng = default_rng([self._recipe.seed, 7, step])
            numbers = rng.choice(len(weights), self._recipe.batch_size, p=weights / weights.sum())
            mine = numbers[ranks.rank() :: ranks.world_size()]
            yield stacked([self._features[number][:-1] for number in mine])

    def loss(self, network: Mast, batch: list[Tensor]) -> Tensor:
        *cached, pictures, masks = batch
        taps = self._split.taps(pictures, cached)
        levels = network.neck(taps)
        outputs = network.decode(levels, levels[-1])[0]
        loss = structure_loss(outputs, *halved(masks))
        if network.finish is None:
            return loss
        tokens = network.refinement_tokens(taps)
        return loss + refinement_loss(
            network.finish, tokens, levels[0], outputs[-1], pictures, masks
        )


def difficulty(logits: Tensor, mask: Tensor) -> Tensor:
    """How wrong logits (1, h, w) are for a uint8 mask (1, S, S), as a tensor (1,) in 0..1.

    With a polyp this is 1 - Dice. With none it rises with the highest logit.
    """
    truth = mask > 127
    if not truth.any():
        return (logits.max() / _ALARM_TEMPERATURE).sigmoid()[None]
    found = torch.nn.functional.interpolate(logits[None], mask.shape[1:], mode="bilinear")[0] > 0
    return (1 - 2 * (found & truth).sum() / (found.sum() + truth.sum()))[None]

"""Target class separation: the target's own classes, as far as both views agree on them."""

from typing import NamedTuple

import torch
from torch import Tensor

from polypengine.uniam.matching import class_means, cluster, commonness, residuals
from polypengine.uniam.views import Views

CLASSES = 32


class Grouping(NamedTuple):
    """Patches' target classes, with the confidence in each."""

    classes: Tensor
    """(N,): each patch's target class."""
    confidence: Tensor
    """(N,): from O_attn and O_feat, up to 1; zero where the two views disagree."""


class TargetDictionary:
    """Prototypes of the target's own classes, clustered from a sample of centred patches."""

    def __init__(
        self, sample: Views, *, attention: bool = True, feature: bool = True, count: int = CLASSES
    ) -> None:
        # The attention view starts from the feature view's classes, so that numbers correspond.
        self._prototypes: dict[int, Tensor] = {}
        self._quartiles: dict[int, Tensor] = {}
        classes = None
        for place, used in ((1, feature or not attention), (0, attention)):
            if used:
                classes = cluster(sample[place], count, seed=0, start=classes)
                self._prototypes[place] = known = class_means(sample[place], classes, count)
                scores = commonness(residuals(sample[place], known))
                self._quartiles[place] = scores.quantile(0.25).clamp(min=1e-3)

    def group(self, views: Views) -> Grouping:
        errors = {place: residuals(views[place], p) for place, p in self._prototypes.items()}
        votes = torch.stack([one.argmin(1) for one in errors.values()])
        scores = [commonness(one) / self._quartiles[place] for place, one in errors.items()]
        confidence = torch.stack(scores).clamp(max=1).mean(0)
        return Grouping(votes[0], confidence * (votes == votes[0]).all(0))

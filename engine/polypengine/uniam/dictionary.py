"""UniAM's summary of the source data, which lets a hospital adapt without having that data."""

import hashlib
from dataclasses import dataclass, fields
from pathlib import Path
from typing import NamedTuple, Self

import torch
from torch import Tensor

from polypengine.errors import InputError
from polypengine.mast.encoder import Encoder
from polypengine.models.header import DICTIONARY
from polypengine.models.model_file import load_tensors
from polypengine.uniam.matching import class_means, cluster, commonness, residuals
from polypengine.uniam.views import Views, unit

POLYP_CLASSES = 8
BACKGROUND_CLASSES = 24
ATTENTION_SHARE = 0.3
"""The attention view's share of commonness; the feature view has the rest."""
_STORED_PATCHES = 2000
_MIN_POLYP_WEIGHT = 0.5
"""A polyp class's least weight, so that recordings with few polyps do not erase it."""


class Match(NamedTuple):
    """How target patches (N) match the source's classes (K)."""

    commonness: Tensor
    """(N,), in multiples of the threshold δ. Below 1 a patch is unknown."""
    weights: Tensor
    """(N,): w_t, which is 1 for a patch as common as the source's lower quartile."""
    errors: Tensor
    """(K,): the residuals, summed over the patches."""


@dataclass(frozen=True, eq=False)
class Dictionary:
    """Prototypes of the source's K patch classes. Model files store the fields by name."""

    attention_centre: Tensor
    feature_centre: Tensor
    attention: Tensor
    """(K, D): each class's mean attention."""
    features: Tensor
    """(K, C)."""
    is_polyp: Tensor
    """(K,)."""
    levels: Tensor
    """(3, 2): the 5th and 25th percentiles of source commonness, by attention, feature and both."""
    output_centre: Tensor
    outputs: Tensor
    """(K, C): each class's mean in the last block, where alignment acts."""
    samples: Tensor
    """(n, C): source patches in the last block, for the critic."""
    sample_classes: Tensor
    encoder: Tensor
    """The SHA-256 of the encoder whose patches these are."""

    @classmethod
    def build(
        cls,
        views: Views,
        outputs: Tensor,
        polyp: Tensor,
        typical: Tensor,
        encoder: Tensor,
        classes: tuple[int, int] = (POLYP_CLASSES, BACKGROUND_CLASSES),
    ) -> Self:
        """From source patches: their views, their last block's ``outputs``, and which are polyp.

        The ``typical`` patches are an unbiased sample. The others are extra polyp patches.
        """
        centre = Views(*(view[typical].mean(0) for view in views))
        views, output_centre = views.centred(centre), outputs[typical].mean(0)
        outputs = unit(outputs, output_centre)
        labels = torch.zeros(len(polyp), dtype=torch.long)
        for side, first, count in ((polyp, 0, classes[0]), (~polyp, classes[0], classes[1])):
            if side.any():
                labels[side] = first + cluster(views.feature[side], count, seed=0)
        prototypes = [class_means(view, labels, sum(classes)) for view in views]
        scores = [
            commonness(residuals(view[typical], known))
            for view, known in zip(views, prototypes, strict=True)
        ]
        scores.append(scores[1].lerp(scores[0], ATTENTION_SHARE))
        order = torch.randperm(len(labels), generator=torch.Generator().manual_seed(0))
        kept = order[typical[order]][:_STORED_PATCHES]
        return cls(
            centre.attention,
            centre.feature,
            prototypes[0],
            prototypes[1],
            torch.arange(sum(classes)) < classes[0],
            torch.stack(scores).quantile(torch.tensor([0.05, 0.25]), dim=1).T.clamp(min=1e-3),
            output_centre,
            class_means(outputs, labels, sum(classes)),
            outputs[kept],
            labels[kept],
            encoder,
        )

    @classmethod
    def load(cls, path: Path, encoder: Encoder) -> Self:
        """The dictionary in a model file, whose encoder is ``encoder``."""
        stored = {
            name.removeprefix(DICTIONARY): tensor.float() if tensor.is_floating_point() else tensor
            for name, tensor in load_tensors(path).items()
            if name.startswith(DICTIONARY)
        }
        if stored.keys() != {field.name for field in fields(cls)}:
            raise InputError(path, "the model's UniAM dictionary is missing or damaged")
        if not torch.equal(stored["encoder"], encoder_hash(encoder)):
            raise InputError(path, "the model's UniAM dictionary belongs to another encoder")
        return cls(**stored)

    def tensors(self) -> dict[str, Tensor]:
        return {field.name: getattr(self, field.name) for field in fields(self)}

    def centred(self, views: Views) -> Views:
        return views.centred(Views(self.attention_centre, self.feature_centre))

    def match(self, views: Views, *, attention: bool = True, feature: bool = True) -> Match:
        """Match patches by either view or both. With neither, every patch is common."""
        if not (attention or feature):
            ones = torch.ones(len(views.feature))
            return Match(ones, ones, torch.zeros(len(self.features)))
        share = ATTENTION_SHARE if attention and feature else float(attention)
        threshold, quartile = self.levels[2 if attention and feature else int(feature)]
        views = self.centred(views)
        errors = residuals(views.attention, self.attention), residuals(views.feature, self.features)
        score = commonness(errors[1]).lerp(commonness(errors[0]), share)
        summed = errors[1].lerp(errors[0], share).sum(0)
        return Match(score / threshold, (score / quartile).clamp(max=1), summed)

    def class_weights(self, errors: Tensor) -> Tensor:
        """w_s (K,): how much of each source class the target shows, from `Match.errors`."""
        weights = 1 - (errors - errors.min()) / (errors.max() - errors.min()).clamp(min=1e-9)
        return torch.where(self.is_polyp, weights.clamp(min=_MIN_POLYP_WEIGHT), weights)


def encoder_hash(encoder: Encoder) -> Tensor:
    """The SHA-256 (32,) of the weights in float16, as a model file stores them."""
    digest = hashlib.sha256()
    for _, tensor in sorted(encoder.state_dict().items()):
        digest.update(tensor.half().cpu().contiguous().numpy().tobytes())
    return torch.tensor(list(digest.digest()), dtype=torch.uint8)

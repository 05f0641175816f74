"""Scores each patch of the pool's frames with UniAM, before augmentation."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from polypengine.adaptation.plan import AdaptStage
from polypengine.arrays import Picture
from polypengine.progress import OnProgress
from polypengine.uniam.familiarity import Familiarity, lit_patches
from polypengine.uniam.separation import TargetDictionary
from polypengine.uniam.views import Views, joined

MAX_UNKNOWN_SHARE = 0.3
"""A frame with more unknown patches than this share is not learnt from."""
_DICTIONARY_PATCHES = 12_000
"""The target's dictionary is built from a sample of this size."""


class Patches(NamedTuple):
    """UniAM's scores for every patch. Each is (frames, N), except for `class_weights`."""

    commonness: Tensor
    """Below 1, a patch is unknown. Black borders never are."""
    weights: Tensor
    classes: Tensor
    confidence: Tensor
    class_weights: Tensor
    """(K,): w_s."""


def match_patches(
    familiarity: Familiarity,
    squares: Sequence[Picture],
    learnt: Sequence[bool],
    without: Sequence[str],
    on_progress: OnProgress,
) -> Patches:
    """Only the ``learnt`` pictures shape the target's clusters and the class weights."""
    dictionary, generator = familiarity.dictionary, torch.Generator().manual_seed(0)
    uses = {view: view not in without for view in ("attention", "feature")}
    kept, sample, commonness, weights, errors = [], [], [], [], []
    for square, is_learnt, views in zip(squares, learnt, familiarity.views(squares), strict=True):
        match, lit = (
            dictionary.match(views, **uses),
            lit_patches(square, len(views.feature)),
        )
        commonness.append(torch.where(lit, match.commonness, 1))
        weights.append(torch.where(lit, match.weights, 1))
        views = dictionary.centred(views)
        kept.append(Views(*(view.half() for view in views)))
        if is_learnt:
            errors.append(match.errors)
            order = torch.randperm(len(lit), generator=generator)
            sample.append(views.rows(order[: 1 + _DICTIONARY_PATCHES // len(squares)]))
        on_progress(AdaptStage.MATCHING.progress(len(kept), len(squares)))
    target = TargetDictionary(joined(sample), attention=uses["attention"], feature=uses["feature"])
    groupings = [target.group(Views(*(view.float() for view in views))) for views in kept]
    class_weights = dictionary.class_weights(torch.stack(errors).sum(0))
    return Patches(
        torch.stack(commonness),
        torch.stack(weights),
        torch.stack([grouping.classes for grouping in groupings]),
        torch.stack([grouping.confidence for grouping in groupings]),
        torch.ones_like(class_weights) if "class-weights" in without else class_weights,
    )

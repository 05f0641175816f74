"""Builds a model's reference set from the frames that it was trained on."""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from polypengine.arrays import Mask
from polypengine.evaluation.overlap import dice
from polypengine.mast.split import SplitModel
from polypengine.models.reference_set import ReferenceSet
from polypengine.progress import OnProgress, Progress
from polypengine.training.pairs import Pairs

VIEWS = 160
"""Half of them show a polyp."""
_FIRST_VIEW = 1_000_000
"""Training uses the views with lower numbers."""
_TRIES_FOR_EACH_VIEW = 7
_RIGHT_DICE = 0.75
_EASY_LOGIT = 6.5
"""A view that scores this far from the cut-off would hide a change for the worse."""


def build_reference_set(
    model: SplitModel, pairs: Pairs, views: int, on_progress: OnProgress
) -> ReferenceSet | None:
    """Up to that many hard views. None if the model or the data gives too few of either kind."""
    found: dict[bool, list[tuple[Tensor, Mask]]] = {True: [], False: []}
    for tried in range(_TRIES_FOR_EACH_VIEW * views):
        picture, truth = pairs.hard_view(_FIRST_VIEW + tried)
        shows_polyp = bool(truth.any())
        if len(found[shows_polyp]) >= views // 2:
            continue
        states = model.states(picture[None])
        logits, presence = model.predict(picture[None], states)
        score = min(float(presence), float(logits.max()))
        mask = (logits[0] > 0).numpy() & shows_polyp
        wanted = F.adaptive_avg_pool2d(truth / 255, len(mask))[0].numpy() > 0.5
        is_right = score > 0 and mask.any() and dice(mask, wanted) > _RIGHT_DICE
        # Towards the end an easy view will do, so that a very sure model gets a set too.
        is_sensitive = abs(score) < _EASY_LOGIT or tried >= (_TRIES_FOR_EACH_VIEW - 1) * views
        if is_sensitive and (is_right or not shows_polyp):
            found[shows_polyp].append((torch.stack(states, dim=2)[0].half().cpu(), mask))
        done = sum(map(len, found.values()))
        on_progress(Progress("Building the reference set", done, views))
        if done >= views:
            break
    if min(map(len, found.values())) < 2:
        return None
    kept, masks = zip(*found[True], *found[False], strict=True)
    return ReferenceSet.compressed(model.frozen_hash, torch.stack(kept), np.stack(masks))

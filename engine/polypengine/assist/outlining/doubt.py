"""How likely an unchecked outline is to be wrong, and the main reason."""

import math

import numpy as np

from polypengine.arrays import Mask
from polypengine.assist.outlining.cells import cell_dice
from polypengine.assist.outlining.estimator import LesionEstimate
from polypengine.review.poor_frames import poor_frame_flags
from polypengine.review.sheet import Doubt

_NOTABLE = 0.25
"""A doubt above this gets a reason."""
_UNSURE_LOGIT = 2.0
_PLAIN_DIFFERENCE = 0.3
"""A mask differs plainly from another if their Dice is this far below 1."""
_LEAST_LIKENESS = 0.3


def estimate_doubt(
    mask: Mask | None, estimate: LesionEstimate | None
) -> tuple[float, Doubt | None]:
    """The doubt about a mask on the grid (C, C), and its reason if it is notable.

    For a mask, the doubt is an estimate of one minus its Dice. With none, it is always notable,
    and is greater the nearer the lesion came to being found.
    """
    if estimate is None:
        return 1.0, Doubt.NO_MASK
    if mask is None:
        found = 1 / (1 + math.exp(-min(max(estimate.presence, -20), 0)))
        return _NOTABLE + 2 * (1 - _NOTABLE) * found, Doubt.NO_MASK
    (view, readout, _), logits = estimate.evidence, estimate.logits
    blurred = bool(poor_frame_flags(view.prediction.frame_stats[None])["blurred"][0])
    tracked = estimate.tracked.logits
    from_neighbours = 1 - cell_dice(mask, tracked > 0) if tracked.any() else 0.0
    from_model = 1 - cell_dice(mask, np.minimum(view.logits(), view.prediction.presence) > 0)
    possible = max(1, int(np.count_nonzero(logits > -_UNSURE_LOGIT)))
    unsure = int(np.count_nonzero(abs(logits) < _UNSURE_LOGIT)) / possible
    # Without a checked mask, the memory knows only what the lesion is not.
    has_mask = readout is not None and bool(readout.lesion.any())
    likeness = min(max(float(readout.lesion[mask].mean()), 0), 1) if readout and has_mask else 0.5

    # These were fitted on degraded copies of training clips.
    doubt = 0.75 * unsure + 0.18 * from_neighbours + 0.09 * blurred - 0.06 * likeness
    doubt = min(max(doubt, 1 - cell_dice(mask, logits > 0), 0), 1)
    if doubt <= _NOTABLE:
        return doubt, None
    reasons = {
        Doubt.BLURRED: blurred,
        Doubt.UNLIKE_CHECKED: likeness < _LEAST_LIKENESS,
        Doubt.UNLIKE_NEIGHBOURS: from_neighbours > _PLAIN_DIFFERENCE,
        Doubt.UNLIKE_MODEL: from_model > _PLAIN_DIFFERENCE,
    }
    return doubt, next((reason for reason, holds in reasons.items() if holds), Doubt.UNSURE)

"""Sets a new model's presence score so that it flags no more than its parent does."""

import numpy as np

from polypengine.adaptation.held_out import Detections
from polypengine.adaptation.verdict import FEWEST_EVIDENCE_FRAMES
from polypengine.arrays import Floats

# These were chosen on shifted copies of training frames.
_SHIFTS = np.arange(0.5, -8.01, -0.05)
"""The shifts that are tried, in logits, from the most lenient."""
_SOFT_SLACK = 0.5
"""Of one view, so that scores far below the cut-off decide nothing."""


def presence_shift(
    frames: tuple[Detections, Detections], reference: tuple[Detections, Detections]
) -> float:
    """The most lenient shift at which the new model flags no more of the ``frames`` than before.

    Each pair is the parent's results and the new model's, for views with no known lesion. Few
    frames are flagged, so their count is noisy. The sum of their probabilities must not rise
    either, and nor must that of the ``reference`` views. With too few, no shift is above zero.
    """
    groups = [one for one in (frames, reference) if len(one[0].scores) >= FEWEST_EVIDENCE_FRAMES]

    def is_safe(shift: float) -> bool:
        if (frames[1].shifted(shift).scores > 0).sum() > (frames[0].scores > 0).sum():
            return False
        return all(
            _expected_flags(new.shifted(shift).scores) <= _expected_flags(old.scores) + _SOFT_SLACK
            for old, new in groups
        )

    shifts = (_SHIFTS if groups else _SHIFTS[_SHIFTS < 1e-6]).round(2).tolist()
    return float(next(filter(is_safe, shifts), shifts[-1]))


def _expected_flags(scores: Floats) -> float:
    return float((1 + np.tanh(scores / 2)).sum() / 2)

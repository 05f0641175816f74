"""Whether a lesion is in a frame at all: logistic regression on what supports its outline."""

import math

from polypengine.arrays import Floats
from polypengine.assist.outlining.tracking import Belief

# These were fitted on degraded copies of training clips.
_PER_MODEL_PRESENCE = 0.18
"""The model's own score counts for little, because a person has said that there is a lesion."""
_PER_MEAN_LOGIT = 0.8
_PER_TRACKED_LOGIT = 0.8
_OFFSET_IN_PASSAGE = -1.4
_OFFSET_OUTSIDE = -2.4
_LOGIT_LIMIT = 6.0


def lesion_presence(
    logits: Floats, model_presence: float, tracked: Belief, *, in_passage: bool
) -> float:
    """The logit that an outline (C, C) shows the lesion."""
    inside = logits > 0
    if not inside.any():
        return -math.inf
    expected = tracked.logits[inside] / (1 + tracked.variance[inside])
    return (
        _PER_MODEL_PRESENCE * min(max(model_presence, -_LOGIT_LIMIT), _LOGIT_LIMIT)
        + _PER_MEAN_LOGIT * float(logits[inside].clip(max=_LOGIT_LIMIT).mean())
        + _PER_TRACKED_LOGIT * float(expected.mean())
        + (_OFFSET_IN_PASSAGE if in_passage else _OFFSET_OUTSIDE)
    )

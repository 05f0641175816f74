"""What a frame shows of a lesion on its own: the model's logits, corrected by the memory."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from polypengine.arrays import Floats
from polypengine.assist.outlining.inputs import AnalysedView
from polypengine.assist.outlining.memory import SURE_LOGIT, LesionMemory, Readout
from polypengine.assist.outlining.tracking import Belief

# These were fitted on degraded copies of training clips.
_MODEL_WEIGHT = 1.36
_MODEL_WEIGHT_PER_TRUST = -1.0
"""A model that did badly gets a larger variance instead of smaller logits."""
_PER_PRESENCE = -0.24
"""The model draws too small a mask where it doubts that there is a polyp."""
_OFFSET = -0.1
_PER_CORRECTION = 1.15
_PER_LESION_LIKENESS = 4.4
_PER_BACKGROUND_LIKENESS = -1.6
_LOG_VARIANCE_PER_TRUST = -2.75
_LOG_VARIANCE_IF_ABSENT = 1.7
_LOG_VARIANCE_ON_LESION = 0.35

_SAM_VARIANCE = np.full((1, 1), 2, np.float32)
"""Not fitted. SAM counts for less than a model that did well, and more than one that did badly."""


class FrameEvidence(NamedTuple):
    """What one frame shows, without the frames round it."""

    view: AnalysedView
    readout: Readout | None
    belief: Belief


def frame_evidence(
    view: AnalysedView, memory: LesionMemory | None, sam_votes: Sequence[Floats] = ()
) -> FrameEvidence:
    """``sam_votes`` are logits (C, C) from SAM's tracker."""
    presence, trust = view.prediction.presence, memory.trust if memory else 0.0
    logits = view.logits().clip(-SURE_LOGIT, SURE_LOGIT)
    logits *= _MODEL_WEIGHT + _MODEL_WEIGHT_PER_TRUST * trust
    logits += _PER_PRESENCE * min(max(presence, -SURE_LOGIT), SURE_LOGIT) + _OFFSET
    readout = memory.readout(view) if memory else None
    if readout:
        logits += _PER_CORRECTION * readout.correction + _PER_LESION_LIKENESS * readout.lesion
        logits += _PER_BACKGROUND_LIKENESS * readout.background
    level = _LOG_VARIANCE_PER_TRUST * trust + _LOG_VARIANCE_IF_ABSENT / (1 + math.exp(presence))
    variance = np.exp(level + _LOG_VARIANCE_ON_LESION / (1 + np.exp(-logits.clip(-20, 20))))
    belief = Belief(logits, variance)
    if sam_votes:
        belief = belief.combined(Belief(np.mean(sam_votes, axis=0), _SAM_VARIANCE))
    return FrameEvidence(view, readout, belief)

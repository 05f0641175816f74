"""Carries a lesion's outline from frame to frame: a Kalman filter for each cell, along the flow."""

from typing import NamedTuple, Self

import cv2
import numpy as np

from polypengine.arrays import Floats
from polypengine.assist.outlining.cells import CELLS, resized
from polypengine.assist.outlining.memory import SURE_LOGIT
from polypengine.assist.outlining.motion import Motion

_UNKNOWN_VARIANCE = 100.0
_MASK_VARIANCE = 1e-3
_ABSENCE_VARIANCE = 1.0
"""A lesion can come into view at once, so a frame without it says less of the next one."""

# Each step adds variance, whose logarithm is linear in the flow's errors. These were fitted on
# degraded copies of training clips.
_PERFECT_FLOW_LOG_VARIANCE = -4.2
_PER_LOCAL_MISMATCH = 3.6
_PER_FRAME_MISMATCH = 6.5
_PER_LOG_GAP = 1.0
_FROM_OUT_OF_VIEW = 2.1
_SHARPENING = 1.24
"""Interpolation blurs the logits at each step, and this factor makes up for it."""
_LOGIT_LIMIT = 5.0


class Belief(NamedTuple):
    """Each cell's logit (C, C), and the variance of that."""

    logits: Floats
    variance: Floats

    @classmethod
    def unknown(cls) -> Self:
        zeros = np.zeros((CELLS, CELLS), np.float32)
        return cls(zeros, zeros + _UNKNOWN_VARIANCE)

    @classmethod
    def checked(cls, shares: Floats) -> Self:
        """From how much of each cell a person's mask covers."""
        variance = _MASK_VARIANCE if shares.any() else _ABSENCE_VARIANCE
        return cls(SURE_LOGIT * (2 * shares - 1), np.full_like(shares, variance))

    def moved(self, motion: Motion) -> "Belief":
        """This as seen from an adjacent frame. It is less sure where the flow fits badly."""
        sources, mismatch, gap = motion.unpacked()
        offsets = abs(resized(sources, len(gap)) - (CELLS - 1) / 2)
        noise = np.exp(
            _PERFECT_FLOW_LOG_VARIANCE
            + _PER_LOCAL_MISMATCH * mismatch.clip(0, 1)
            + _PER_FRAME_MISMATCH * mismatch.mean()
            + _PER_LOG_GAP * np.log1p(gap)
            + np.float32(_FROM_OUT_OF_VIEW)
            * (np.maximum(offsets[..., 0], offsets[..., 1]) > CELLS / 2)
        )
        logits, variance = (
            cv2.remap(values, sources, None, cv2.INTER_LINEAR, None, cv2.BORDER_REPLICATE)  # type: ignore[call-overload]
            for values in self
        )
        logits = (_SHARPENING * logits).clip(-_LOGIT_LIMIT, _LOGIT_LIMIT)
        return Belief(logits, variance + resized(noise))

    def combined(self, other: "Belief") -> "Belief":
        """The mean of two independent beliefs, each weighed by how sure it is."""
        gain = self.variance / (self.variance + other.variance)
        return Belief(self.logits + gain * (other.logits - self.logits), gain * other.variance)

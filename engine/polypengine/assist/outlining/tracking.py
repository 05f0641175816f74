"""Carries a lesion's outline from frame to frame: a Kalman filter for each cell, along the flow."""

from typing import NamedTuple, Self

import cv2
import numpy as np

from polypengine.arrays import Floats
from polypengine.assist.outlining.cells import CELLS, resized
from polypengine.assist.outlining.memory import SURE_LOGIT
from polypengine.assist.outlining.motion import Motion

_UNKNOWN_VARIANCE = 100.0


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
        return cls(SURE_LOGIT * (2 * shares - 1), np.full_like(shares, 1e-3 if shares.any() else 1))

    def moved(self, motion: Motion) -> "Belief":
        """This as seen from an adjacent frame. It is less sure where the flow fits badly."""
        sources, mismatch, gap = motion.unpacked()
        noise = resized(np.exp(-4 + 4 * mismatch.clip(0, 1) + 1.5 * np.log1p(gap)))
        logits, variance = (
            cv2.remap(values, sources, None, cv2.INTER_LINEAR, None, cv2.BORDER_REPLICATE)  # type: ignore[call-overload]
            for values in self
        )
        return Belief((1.05 * logits).clip(-SURE_LOGIT, SURE_LOGIT), variance + noise)

    def combined(self, other: "Belief") -> "Belief":
        gain = self.variance / (self.variance + other.variance)
        return Belief(self.logits + gain * (other.logits - self.logits), gain * other.variance)

"""What the model says about one frame, in the small form that is cached. No torch."""

import math
from dataclasses import dataclass
from typing import Literal, TypeAlias

import cv2
import numpy as np
from numpy.typing import NDArray

from polypengine.arrays import Floats, Mask
from polypengine.media.field_of_view import Box

HeatmapKind: TypeAlias = Literal["mixture", "self", "mutual"]

LOGIT_STEP = 1 / 6
LOGIT_LIMIT = 8.0
"""Surer than this says nothing more, and flat stretches cost the cache next to nothing."""
HEAT_STEP = 1 / 8
ALARM_SHARE = 0.001
"""A mask counts as a detection once it covers more than this share of the picture."""


def quantised(logits: Floats, presence: float = math.inf) -> NDArray[np.int8]:
    """For `Prediction.logits`. No pixel is likelier to be polyp than its frame is to show one."""
    capped = np.minimum(logits, presence).clip(-LOGIT_LIMIT, LOGIT_LIMIT)
    return np.asarray((capped / LOGIT_STEP).round(), np.int8)


@dataclass(frozen=True, eq=False)
class Heatmaps:
    """Attention over the field of view, each (n, n), in multiples of uniform attention."""

    within: Floats
    """Where in this frame its own polyp attends."""
    mutual: Floats
    """Where in this frame the reference's polyp attends."""
    on_reference: Floats
    """Where in the reference this frame's polyp attends."""

    def of_kind(self, kind: HeatmapKind, mutual_weight: float) -> Floats:
        weight = {"mixture": mutual_weight, "self": 0.0, "mutual": 1.0}[kind]
        return (weight * self.mutual + (1 - weight) * self.within).astype(np.float32)


@dataclass(frozen=True, eq=False)
class PatchAttention:
    """The attention of every patch, each (n, n, n, n): too large to cache."""

    within: Floats
    inward: Floats
    outward: Floats

    def at(self, across: float, down: float) -> Heatmaps:
        """The heatmaps of the patch at these shares of the field of view's width and height."""
        side = len(self.within)
        patch = min(side - 1, int(down * side)), min(side - 1, int(across * side))
        return Heatmaps(self.within[patch], self.inward[patch], self.outward[patch])


@dataclass(frozen=True, eq=False)
class Prediction:
    """Quantised from the start, so that a cached mask and a fresh one are the same mask."""

    logits: NDArray[np.int8]
    """(h, w) over the field of view, in units of `LOGIT_STEP`."""
    heat: NDArray[np.uint8]
    """The three `Heatmaps`, (3, n, n), in units of `HEAT_STEP`; n is 0 with attention off."""
    field: Box
    size: tuple[int, int]
    """The frame's (width, height)."""
    frame_stats: NDArray[np.uint8]
    """How the picture looks; see `media.glance`."""
    coarse: bool = False
    """Whether the frame stood in for its own reference, to save time."""
    interpolated: bool = False
    """Whether the model never saw the frame, and this comes from the frames either side."""

    @property
    def score(self) -> float:
        """The cut-off below which this frame counts as a detection."""
        rank = int(ALARM_SHARE * self.logits.size) + 1
        logit = float(np.partition(self.logits, -rank, axis=None)[-rank]) * LOGIT_STEP
        return 1 / (1 + math.exp(-logit))

    def heatmaps(self) -> Heatmaps | None:
        return Heatmaps(*(self.heat * np.float32(HEAT_STEP))) if self.heat.size else None

    def mask(self, cutoff: float = 0.5) -> Mask:
        """The mask at the full frame's size."""
        mask = np.zeros(self.size[::-1], np.bool_)
        level = max(math.log(cutoff / (1 - cutoff)), LOGIT_STEP - LOGIT_LIMIT) / LOGIT_STEP
        if self.logits.max() > level:
            np.greater(self._enlarged(), level, out=self.field.crop(mask))
        return mask

    def probabilities(self) -> Floats:
        """The probabilities at the full frame's size; zero outside the field of view."""
        result = np.zeros(self.size[::-1], np.float32)
        self.field.crop(result)[:] = 1 / (1 + np.exp(-LOGIT_STEP * self._enlarged()))
        return result

    def _enlarged(self) -> Floats:
        size = self.field.width, self.field.height
        return np.asarray(cv2.resize(self.logits.astype(np.float32), size), np.float32)

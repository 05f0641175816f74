"""What the model says about one frame, in the small form that is cached. No torch."""

import math
from dataclasses import dataclass, replace
from enum import IntEnum
from typing import Literal, Self, TypeAlias

import cv2
import numpy as np
from numpy.typing import NDArray

from polypengine.arrays import Floats, Mask
from polypengine.inference.tokens import CompactTokens
from polypengine.media.field_of_view import Box

HeatmapKind: TypeAlias = Literal["mixture", "self", "mutual"]
Mode: TypeAlias = Literal["standard", "careful", "fast"]

LOGIT_STEP = 1 / 6
LOGIT_LIMIT = 8.0
"""Logits are clamped to this. Larger ones change no mask, and constant areas compress well."""
HEAT_STEP = 1 / 8
ALARM_SHARE = 0.001
"""A mask counts as a detection once it covers more than this share of the picture."""
CANDIDATE_LOGIT = -2.0
"""A frame whose `Prediction.score_logit` is above this may show a polyp, and gets more work."""


class Stage(IntEnum):
    """How much work is behind a prediction. A later stage replaces an earlier one in the cache."""

    NONE = 0
    FIRST_LOOK = 1
    """Coarse: screened, or analysed without its reference frame."""
    FAST = 2
    """Coarse: the fast mode's final result."""
    SINGLE = 3
    """Exact, but not yet corrected by the neighbouring frames."""
    STANDARD = 4
    CAREFUL = 5


FINAL_STAGES: dict[Mode, Stage] = {
    "fast": Stage.FAST,
    "standard": Stage.STANDARD,
    "careful": Stage.CAREFUL,
}


def analysed_stage(mode: Mode | None) -> Stage:
    """The stage from which a frame counts as analysed, although it may still improve."""
    return Stage.FAST if mode == "fast" else Stage.SINGLE


def quantised(logits: Floats) -> NDArray[np.int8]:
    """Logits in the form of `Prediction.logits`."""
    return np.asarray((logits.clip(-LOGIT_LIMIT, LOGIT_LIMIT) / LOGIT_STEP).round(), np.int8)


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
    """The model's result for one frame.

    It is quantised from the start, so that a cached mask and a fresh one are the same mask.
    """

    logits: NDArray[np.int8]
    """(h, w) over the field of view, in units of `LOGIT_STEP`; `presence` is not applied."""
    heat: NDArray[np.uint8]
    """The three `Heatmaps`, (3, n, n), in units of `HEAT_STEP`; n is 0 with attention off."""
    field: Box
    size: tuple[int, int]
    """The frame's (width, height)."""
    frame_stats: NDArray[np.uint8]
    """How the picture looks; see `media.frame_stats`."""
    coarse: bool = False
    """Whether a shortcut made it, so that it must not be approved or exported as it is."""
    interpolated: bool = False
    """Whether the model never saw the frame, and this comes from the frames either side."""
    presence: float = LOGIT_LIMIT
    """The logit that the frame shows a polyp. It decides whether there is a mask, not its shape."""
    outline: NDArray[np.int32] | None = None
    """(k, 2): the endoscope's picture, as a convex polygon in the field of view's pixels."""
    mode: Mode | None = None
    """The mode whose final result this is. None if a better one is still to come."""
    tokens: CompactTokens | None = None
    """Only on a fresh prediction by the full model. The cache keeps tokens separately."""

    @property
    def stage(self) -> Stage:
        if self.coarse:
            return Stage.FAST if self.mode == "fast" else Stage.FIRST_LOOK
        return FINAL_STAGES[self.mode] if self.mode else Stage.SINGLE

    @property
    def score(self) -> float:
        """The cut-off below which this frame counts as a detection."""
        return 1 / (1 + math.exp(-self.score_logit))

    @property
    def score_logit(self) -> float:
        rank = int(ALARM_SHARE * self.logits.size) + 1
        logit = float(np.partition(self.logits, -rank, axis=None)[-rank]) * LOGIT_STEP
        return min(logit, self.presence)

    def capped_logits(self) -> Floats:
        """Logits (h, w) in which no cell is likelier to be polyp than the frame is to show one."""
        return np.asarray(np.minimum(self.logits * LOGIT_STEP, self.presence), np.float32)

    def inside_outline(self) -> Self:
        """With the cells beyond `outline` cleared, so that they count in no score or box."""
        if self.outline is None:
            return self
        cells = (self.outline + 0.5) * np.divide(self.logits.shape[::-1], self.field[2:])
        inside = np.zeros(self.logits.shape, np.uint8)
        cv2.fillConvexPoly(inside, cells.astype(np.int32), (1,))
        # One more cell stays, so that enlarging the map does not pull the mask off the edge.
        kept = cv2.dilate(inside, np.ones((3, 3), np.uint8))
        lowest = np.int8(round(-LOGIT_LIMIT / LOGIT_STEP))
        return replace(self, logits=np.where(kept, self.logits, lowest))

    def heatmaps(self) -> Heatmaps | None:
        return Heatmaps(*(self.heat * np.float32(HEAT_STEP))) if self.heat.size else None

    def mask(self, cutoff: float = 0.5) -> Mask:
        """The mask at the full frame's size."""
        mask = np.zeros(self.size[::-1], np.bool_)
        level = max(math.log(cutoff / (1 - cutoff)), LOGIT_STEP - LOGIT_LIMIT)
        if min(self.presence, self.logits.max() * LOGIT_STEP) > level:
            np.greater(self._enlarged(), level / LOGIT_STEP, out=self.field.crop(mask))
        return mask

    def probabilities(self) -> Floats:
        """The probabilities at the full frame's size; zero outside the endoscope's picture."""
        result = np.zeros(self.size[::-1], np.float32)
        logits = np.minimum(LOGIT_STEP * self._enlarged(), self.presence)
        self.field.crop(result)[:] = 1 / (1 + np.exp(-logits))
        return result

    def _enlarged(self) -> Floats:
        size = self.field.width, self.field.height
        logits = np.asarray(cv2.resize(self.logits.astype(np.float32), size), np.float32)
        if self.outline is not None:
            inside = cv2.fillConvexPoly(np.zeros(logits.shape, np.uint8), self.outline, (1,))
            logits[inside == 0] = -np.inf
        return logits

"""What is known of every frame of a recording, small enough to keep in memory. No torch."""

from dataclasses import dataclass, fields
from typing import Self

import numpy as np
from numpy.typing import NDArray

from polypengine.arrays import Floats
from polypengine.inference.prediction import Prediction
from polypengine.masks.shapes import bounds
from polypengine.media import frame_stats

MISSING, COARSE, EXACT = 0, 1, 2
_UNSURE_LOGIT = 3.0


@dataclass(frozen=True, eq=False)
class FrameSummary:
    """A few figures for each frame of a recording, as arrays with one row a frame."""

    quality: NDArray[np.int8]
    """`MISSING`, `COARSE` or `EXACT`."""
    scores: Floats
    """NaN where missing."""
    doubt: Floats
    """Of the cells that may be polyp, the share that the model is unsure of."""
    boxes: Floats
    """(n, 4): the mask's left, top, right and bottom in frame pixels; zeros if there is none."""
    stats: NDArray[np.uint8]
    stages: NDArray[np.int8]
    """Each frame's `Stage`, which is finer than its `quality`."""

    @classmethod
    def empty(cls, count: int) -> Self:
        return cls(
            np.full(count, MISSING, np.int8),
            np.full(count, np.nan, np.float32),
            np.zeros(count, np.float32),
            np.zeros((count, 4), np.float32),
            np.zeros((count, frame_stats.LENGTH), np.uint8),
            np.zeros(count, np.int8),
        )

    def columns(self) -> dict[str, NDArray[np.generic]]:
        """The arrays, under the names that the prediction cache stores them by."""
        names = {field.name: field.name for field in fields(self)} | {"stats": "glances"}
        return {stored: getattr(self, name) for name, stored in names.items()}

    def record(self, index: int, prediction: Prediction) -> None:
        logits, field = prediction.capped_logits(), prediction.field
        possible = np.count_nonzero(logits > -_UNSURE_LOGIT)
        x, y, width, height = bounds(logits > 0)
        corners = np.array([[x, y], [x + width, y + height]]) * field[2:] / logits.shape[::-1]
        self.boxes[index] = (corners + field[:2]).ravel() if width else 0
        self.doubt[index] = np.count_nonzero(abs(logits) < _UNSURE_LOGIT) / (possible + 4)
        self.stats[index], self.scores[index] = prediction.frame_stats, prediction.score
        # These come last, because other threads take them to mean that the rest is there.
        self.quality[index] = COARSE if prediction.coarse else EXACT
        self.stages[index] = prediction.stage

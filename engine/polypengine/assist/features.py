"""Runs the models on a frame, once, for all the clicks and boxes on it."""

import numpy as np
from cachetools import LRUCache

from polypengine.assist.grid import FrameFeatures, to_grid
from polypengine.assist.sam import Sam
from polypengine.inference.stream import FrameStream


class FeatureSource:
    """Computes `FrameFeatures` for one recording's frames, and caches the last few."""

    def __init__(self, stream: FrameStream, sam: Sam | None, keep: int = 4) -> None:
        self.sam, self._stream = sam, stream
        self._recent: LRUCache[int, FrameFeatures] = LRUCache(keep)

    def __call__(self, index: int) -> FrameFeatures:
        if index not in self._recent:
            self._recent[index] = self._compute(index)
        return self._recent[index]

    def _compute(self, index: int) -> FrameFeatures:
        # The frame is its own reference, so that the result is the same in any order.
        analysis, picture = self._stream.analyse_alone(index)
        prediction = analysis.prediction
        crop = prediction.field.crop(picture)
        assert analysis.tokens is not None
        tokens = analysis.tokens - analysis.tokens.mean(axis=(0, 1))
        return FrameFeatures(
            prediction.field,
            prediction.size,
            # The decoder's own logits: a person who clicks has overruled the presence score.
            to_grid(analysis.output.plain),
            tokens / (np.linalg.norm(tokens, axis=2, keepdims=True) + 1e-6),
            self.sam.embed(crop) if self.sam else None,
        )

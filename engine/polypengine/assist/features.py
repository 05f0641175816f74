"""Runs the models on a frame, once, for clicks and propagation."""

from collections import OrderedDict

import numpy as np

from polypengine.assist.grid import GRID, FrameFeatures, to_grid
from polypengine.assist.sam import Sam
from polypengine.inference.stream import FrameStream
from polypengine.media.images import resize


class FeatureSource:
    """The features of one recording's frames, of which it keeps the last few."""

    def __init__(self, stream: FrameStream, sam: Sam | None, keep: int = 4) -> None:
        self.sam, self._stream, self._keep = sam, stream, keep
        self._recent: OrderedDict[int, FrameFeatures] = OrderedDict()

    def __call__(self, index: int) -> FrameFeatures:
        if index not in self._recent:
            # The frame is its own reference, so that the result is the same in any order.
            analysis, picture = self._stream.analyse_alone(index)
            prediction = analysis.prediction
            crop = prediction.field.crop(picture)
            assert analysis.tokens is not None
            tokens = analysis.tokens - analysis.tokens.mean(axis=(0, 1))
            self._recent[index] = FrameFeatures(
                prediction.field,
                prediction.size,
                resize(crop, GRID, GRID),
                # The decoder's own logits: a person who clicks has overruled the presence score.
                to_grid(analysis.output.plain),
                tokens / (np.linalg.norm(tokens, axis=2, keepdims=True) + 1e-6),
                self.sam.embed(crop) if self.sam else None,
            )
            if len(self._recent) > self._keep:
                self._recent.popitem(last=False)
        self._recent.move_to_end(index)
        return self._recent[index]

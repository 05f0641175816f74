"""SAM's tracker as one more vote. Its results are kept, so a correction redoes only its own."""

from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from cachetools import LRUCache
from numpy.typing import NDArray

from polypengine.arrays import Floats
from polypengine.assist.grid import to_grid
from polypengine.assist.outlining.cells import resized
from polypengine.assist.outlining.inputs import FrameInputs
from polypengine.inference.prediction import LOGIT_STEP, quantised
from polypengine.masks.packing import PackedMask, unpack

if TYPE_CHECKING:
    from polypengine.assist.sam import Embedding, Sam, SamTracker

_KEPT_TRACKS = 32
_LIVE_TRACKS = 4
_KEPT_EMBEDDINGS = 32
"""Each takes 4 MB."""


class _Start(NamedTuple):
    frame: int
    mask: PackedMask
    step: int


class SamVotes:
    """What SAM's tracker makes of a recording's frames, starting from a checked mask."""

    def __init__(self, sam: "Sam", inputs: FrameInputs) -> None:
        self.sam, self._inputs = sam, inputs
        self._results: LRUCache[_Start, list[NDArray[np.int8] | None]] = LRUCache(_KEPT_TRACKS)
        self._trackers: LRUCache[_Start, SamTracker] = LRUCache(_LIVE_TRACKS)
        self._embeddings: LRUCache[int, Embedding] = LRUCache(_KEPT_EMBEDDINGS)

    def logits(self, index: int, checked: int, mask: PackedMask) -> Floats | None:
        """(C, C) for one frame, from the mask of the ``checked`` one. None if it is unreadable."""
        start, distance = _Start(checked, mask, 1 if index > checked else -1), abs(index - checked)
        results = self._results.get(start, [])
        if len(results) < distance and (not results or start not in self._trackers):
            view, embedding = self._inputs.view(checked), self._embedding(checked)
            if view is None or embedding is None:
                return None
            pixels = view.prediction.field.crop(unpack(mask, view.prediction.size))
            self._trackers[start] = self.sam.tracker(embedding, to_grid(pixels))
            results = self._results[start] = []
        while len(results) < distance:
            self._inputs.report()
            embedding = self._embedding(checked + start.step * (len(results) + 1))
            found = None if embedding is None else self._trackers[start].step(embedding)
            results.append(None if found is None else quantised(resized(found)))
        result = results[distance - 1]
        return None if result is None else result * np.float32(LOGIT_STEP)

    def _embedding(self, index: int) -> "Embedding | None":
        if index not in self._embeddings and (view := self._inputs.view(index)):
            picture = view.prediction.field.crop(self._inputs.source.read(index))
            self._embeddings[index] = self.sam.embed(picture)
        return self._embeddings.get(index)

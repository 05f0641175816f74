"""The fast mode: the model sees some frames, and those between are interpolated."""

from collections.abc import Generator
from dataclasses import replace
from itertools import pairwise

import cv2
import numpy as np

from polypengine.arrays import Floats
from polypengine.inference.prediction import Prediction
from polypengine.inference.segmenter import Shot
from polypengine.inference.stream import FrameStream

_LONGEST_GAP = 8
"""A polyp that is in view for fewer frames than this can be missed."""
_CHANGE = 0.05
"""Near a polyp, a gap is halved while its ends differ by more than this."""
_CUT = 0.5
"""Anywhere, it is halved while they differ by more than this: they are unrelated views."""
_SHORTEST_GAP = 2


class FastStream(FrameStream):
    def predictions(self, count: int) -> Generator[Prediction, None, None]:
        if self._field is None:
            yield from super().predictions(count)
            return
        block = _LONGEST_GAP * min(4, max(2, self._segmenter.batch_size))
        shots: dict[int, Shot] = {}
        known: dict[int, Prediction] = {}
        with self._reading_ahead(count, block):
            for first in range(0, count, block):
                # A block's last frame is the next one's first.
                last = min(first + block, count - 1)
                shots = {i: shots.get(i) or self._shot(i) for i in range(first, last + 1)}
                known = {index: known[index] for index in known.keys() & shots}
                wanted = {*range(first, last, _LONGEST_GAP), last} - known.keys()
                while wanted:
                    known |= self._analysed({index: shots[index] for index in sorted(wanted)})
                    gaps = pairwise(sorted(known))
                    wanted = {(a + b) // 2 for a, b in gaps if self._halves(a, b, known, shots)}
                for index in range(first, min(first + block, count)):
                    yield known.get(index) or _between(index, known)

    def _analysed(self, shots: dict[int, Shot]) -> dict[int, Prediction]:
        analyses = self._segmenter.analyse_many([*shots.values()], range(len(shots)))
        return {i: replace(a.prediction, coarse=True) for i, a in zip(shots, analyses, strict=True)}

    def _halves(self, a: int, b: int, known: dict[int, Prediction], shots: dict[int, Shot]) -> bool:
        if b - a < 2:
            return False
        if len({shots[index].picture.shape for index in range(a, b + 1)}) > 1:
            return True
        views = [_miniature(shots[index]) for index in (a, (a + b) // 2, b)]
        change = max(1 - float(one @ other) for one, other in pairwise(views))
        near_polyp = max(known[a].score, known[b].score) > self._segmenter.header.cutoff
        return change > _CUT or (near_polyp and change > _CHANGE and b - a > _SHORTEST_GAP)


def _miniature(shot: Shot) -> Floats:
    """A unit vector, whose product with another is how alike the two views are."""
    step = max(1, shot.field.height // 96)
    green = shot.field.crop(shot.picture)[::step, ::step, 1].astype(np.float32)
    small = cv2.resize(green, (16, 16), interpolation=cv2.INTER_AREA).ravel()
    small = np.append(small - small.mean(), 1)  # so that two blank frames are alike
    return np.asarray(small / np.linalg.norm(small), np.float32)


def _between(index: int, known: dict[int, Prediction]) -> Prediction:
    """Blend the frames either side, each first moved to where the polyp should now be."""
    a, b = max(i for i in known if i < index), min(i for i in known if i > index)
    share = (index - a) / (b - a)
    nearer = known[b if share > 0.5 else a]
    one, other = (known[end].logits.astype(np.float32) for end in (a, b))
    logits = nearer.logits
    if min(one.max(), other.max()) > 0:
        travel = np.argwhere(other > 0).mean(0) - np.argwhere(one > 0).mean(0)
        blend = (1 - share) * _moved(one, share * travel) + share * _moved(
            other, (share - 1) * travel
        )
        logits = blend.round().astype(np.int8)
    return replace(nearer, logits=logits, interpolated=True)


def _moved(logits: Floats, by: Floats) -> Floats:
    matrix = np.array([[1, 0, by[1]], [0, 1, by[0]]])
    moved = cv2.warpAffine(logits, matrix, logits.shape, borderMode=cv2.BORDER_REPLICATE)
    return np.asarray(moved, np.float32)

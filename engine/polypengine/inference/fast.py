"""The fast mode, a cascade: skip what barely changed, screen the rest, and outline candidates.

Every result of it on a video is coarse.
"""

from collections.abc import Generator, Iterator
from dataclasses import replace
from itertools import pairwise

import cv2
import numpy as np

from polypengine.arrays import Floats
from polypengine.inference.prediction import CANDIDATE_LOGIT, Prediction
from polypengine.inference.segmenter import FrameInput
from polypengine.inference.standard import StandardStream
from polypengine.inference.temporal import REACH, Evidence, corrected, neighbours_of

LONGEST_GAP = 8
"""At least one frame in this many is looked at."""

# These were chosen on degraded copies of training clips.
_CHANGE = 0.25
"""A gap is halved while a frame in it differs from both its ends by more than this."""
_CHANGE_NEAR_POLYP = 0.03
"""The same, where either end shows a polyp."""
_STEADY_OVERLAP = 0.8
"""A gap is also halved while the Dice between the masks at its ends is below this."""


class FastStream(StandardStream):
    """Runs the cascade over a stretch. A frame that is asked for singly gets the standard mode."""

    def predictions(self, count: int) -> Generator[Prediction, None, None]:
        if self._field is None:
            yield from super().predictions(count)
            return
        with self._reading_ahead(count, 2 * LONGEST_GAP):
            yield from self.cascade(range(count))

    def cascade(self, frames: range) -> Iterator[Prediction]:
        """One prediction for each frame of a stretch of video, which is read once, forwards."""
        before: tuple[int, Prediction] | None = None
        for index, prediction in self._corrected(self._looks(frames)):
            if before:
                first, earlier = before
                for skipped in range(first + 1, index):
                    yield _between(earlier, prediction, (skipped - first) / (index - first))
            yield prediction
            before = index, prediction

    def _corrected(
        self, looks: Iterator[tuple[int, Prediction]]
    ) -> Iterator[tuple[int, Prediction]]:
        """The same frames, once those that the full model saw have voted on each other."""
        waiting: dict[int, Prediction] = {}
        evidence: dict[int, Evidence] = {}

        def finish(index: int) -> tuple[int, Prediction]:
            prediction = waiting.pop(index)
            if index in evidence and self._reach:
                prediction = corrected(evidence[index], neighbours_of(index, evidence))
            return index, replace(prediction, mode="fast")

        for index, prediction in looks:
            waiting[index] = prediction
            if prediction.tokens is not None:
                evidence[index] = Evidence.of(prediction)
            yield from map(finish, [one for one in waiting if one <= index - REACH])
            for old in [one for one in evidence if one <= index - 2 * REACH]:
                del evidence[old]
        yield from map(finish, list(waiting))

    def _looks(self, frames: range) -> Iterator[tuple[int, Prediction]]:
        """The frames that are not skipped, in order. Those with tokens got the full model."""
        if not frames:
            return
        first = frames[0]
        inputs = {first: self._input(first)}
        known = self._look(inputs, screened=[first], outlined=[])
        while first < frames[-1]:
            last = min(first + LONGEST_GAP, frames[-1])
            inputs = {first: inputs[first], **self._inputs(range(first + 1, last + 1), set())}
            known = self._fill(inputs, known[first])
            yield from ((index, known[index]) for index in sorted(known)[:-1])
            first = last
        yield first, known[first]

    def _fill(self, inputs: dict[int, FrameInput], start: Prediction) -> dict[int, Prediction]:
        """Look at the last of these frames, and halve the gaps while they hide something."""
        views = {index: _thumbnail(frame) for index, frame in inputs.items()}
        one_size = len({frame.picture.shape for frame in inputs.values()}) == 1
        known, last = {min(inputs): start}, max(inputs)
        screened, outlined = ([], [last]) if _shows_polyp(start) else ([last], [])
        while screened or outlined:
            known |= self._look(inputs, screened, outlined)
            screened, outlined = [], []
            for a, b in pairwise(sorted(known)):
                shown = _shows_polyp(known[a]), _shows_polyp(known[b])
                if b - a == 1:
                    # The screen misses some polyps, so it does not decide where a passage ends.
                    outlined += [i for i in (a, b) if any(shown) and known[i].tokens is None]
                    continue
                change = max(1 - max(views[i] @ views[a], views[i] @ views[b]) for i in range(a, b))
                if (
                    not one_size
                    or shown[0] != shown[1]
                    or change > (_CHANGE_NEAR_POLYP if any(shown) else _CHANGE)
                    or (all(shown) and _overlap(known[a], known[b]) < _STEADY_OVERLAP)
                ):
                    (outlined if all(shown) else screened).append((a + b) // 2)
        return known

    def _look(
        self, inputs: dict[int, FrameInput], screened: list[int], outlined: list[int]
    ) -> dict[int, Prediction]:
        """Screen some frames; the full model gets the candidates among them, and the others."""
        screens = self._unpaired([inputs[index] for index in screened], screen=True)
        known = {index: one.prediction for index, one in zip(screened, screens, strict=True)}
        candidates = (index for index in screened if known[index].score_logit > CANDIDATE_LOGIT)
        full = sorted({*outlined, *candidates})
        analyses = self._unpaired([inputs[index] for index in full], tokens=True)
        return known | {index: one.prediction for index, one in zip(full, analyses, strict=True)}


def _shows_polyp(prediction: Prediction) -> bool:
    return prediction.score_logit > 0


def _overlap(one: Prediction, other: Prediction) -> float:
    masks = one.logits > 0, other.logits > 0
    return float(2 * np.sum(masks[0] & masks[1]) / np.sum(masks))


def _thumbnail(frame: FrameInput) -> Floats:
    """A unit vector, whose product with another is the correlation between the two views."""
    step = max(1, frame.field.height // 96)
    green = frame.field.crop(frame.picture)[::step, ::step, 1].astype(np.float32)
    small = cv2.resize(green, (16, 16), interpolation=cv2.INTER_AREA).ravel()
    small = np.append(small - small.mean(), 1)  # so that two blank frames are alike
    return np.asarray(small / np.linalg.norm(small), np.float32)


def _between(earlier: Prediction, later: Prediction, share: float) -> Prediction:
    """The frame that lies this share of the way between two others.

    If both show a polyp, each is moved to where the polyp should now be and they are blended.
    Otherwise the nearer one is repeated.
    """
    nearer = replace(later if share > 0.5 else earlier, interpolated=True, tokens=None)
    if not (_shows_polyp(earlier) and _shows_polyp(later)):
        return nearer
    one, other = earlier.logits.astype(np.float32), later.logits.astype(np.float32)
    travel = np.argwhere(other > 0).mean(0) - np.argwhere(one > 0).mean(0)
    blend = (1 - share) * _moved(one, share * travel) + share * _moved(other, (share - 1) * travel)
    return replace(nearer, logits=blend.round().astype(np.int8)).inside_outline()


def _moved(logits: Floats, by: Floats) -> Floats:
    matrix = np.array([[1, 0, by[1]], [0, 1, by[0]]])
    moved = cv2.warpAffine(logits, matrix, logits.shape[::-1], borderMode=cv2.BORDER_REPLICATE)
    return np.asarray(moved, np.float32)

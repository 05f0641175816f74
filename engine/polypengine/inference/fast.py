"""The fast mode, a cascade: skip what barely changed, screen the rest, and outline candidates.

Every result of it on a video is coarse.
"""

from collections.abc import Generator, Iterator
from dataclasses import replace
from itertools import pairwise

import cv2
import numpy as np

from polypengine.arrays import Floats
from polypengine.inference.prediction import Prediction
from polypengine.inference.segmenter import FrameInput
from polypengine.inference.standard import StandardStream
from polypengine.inference.temporal import REACH, Evidence, corrected, neighbours_of

LONGEST_GAP = 8
"""At least one frame in this many is looked at."""

# These were chosen on degraded copies of training clips.
_CHANGE = 0.15
"""A gap is halved while a frame in it differs from both its ends by more than this."""
_CHANGE_NEAR_POLYP = 0.02
"""The same, where either end shows a polyp."""
_STEADY_DICE = 0.85
"""A gap is also halved while the Dice between the masks at its ends is below this."""
_SURE_LOGIT = 2.0
"""Next to a frame that scores above this, frames go to the full model without being screened."""
_NEAR_LOGIT = -2.0
_SCREEN_CANDIDATE_LOGIT = -4.0
"""The screen is more cautious than the full model, so its faint responses count too."""
_SPOT_CHECK_FRAMES = 32
"""One frame in this many gets the full model anyway, for polyps that the screen cannot see."""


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
        for index, prediction in self._corrected(self._analysed_frames(frames)):
            if before:
                first, earlier = before
                for skipped in range(first + 1, index):
                    yield _interpolated(earlier, prediction, (skipped - first) / (index - first))
            yield prediction
            before = index, prediction

    def _corrected(
        self, analysed: Iterator[tuple[int, Prediction]]
    ) -> Iterator[tuple[int, Prediction]]:
        """The same frames, once those that the full model saw have voted on each other."""
        waiting: dict[int, Prediction] = {}
        evidence: dict[int, Evidence] = {}

        def finish(index: int) -> tuple[int, Prediction]:
            prediction = waiting.pop(index)
            if index in evidence and self._reach:
                prediction = corrected(evidence[index], neighbours_of(index, evidence))
            return index, replace(prediction, mode="fast")

        for index, prediction in analysed:
            waiting[index] = prediction
            if prediction.tokens is not None:
                evidence[index] = Evidence.of(prediction)
            yield from map(finish, [one for one in waiting if one <= index - REACH])
            for old in [one for one in evidence if one <= index - 2 * REACH]:
                del evidence[old]
        yield from map(finish, list(waiting))

    def _analysed_frames(self, frames: range) -> Iterator[tuple[int, Prediction]]:
        """The frames that are not skipped, in order. Those with tokens got the full model."""
        if not frames:
            return
        first = frames[0]
        inputs = {first: self._input(first)}
        known = self._run_models(inputs, screened=[first], outlined=[])
        while first < frames[-1]:
            last = min(first + LONGEST_GAP, frames[-1])
            inputs = {first: inputs[first], **self._inputs(range(first + 1, last + 1), set())}
            spot_check = first // _SPOT_CHECK_FRAMES < last // _SPOT_CHECK_FRAMES
            known = self._bisect(inputs, known[first], spot_check=spot_check)
            yield from ((index, known[index]) for index in sorted(known)[:-1])
            first = last
        yield first, known[first]

    def _bisect(
        self, inputs: dict[int, FrameInput], start: Prediction, *, spot_check: bool
    ) -> dict[int, Prediction]:
        """Look at the last of these frames, and halve the gaps while they hide something.

        The screen misses small polyps, so it is bypassed next to one, and in a ``spot_check``.
        """
        views = {index: _thumbnail(frame) for index, frame in inputs.items()}
        one_size = len({frame.picture.shape for frame in inputs.values()}) == 1
        known, last = {min(inputs): start}, max(inputs)
        screened, outlined = ([], [last]) if spot_check or _shows_polyp(start) else ([last], [])
        while screened or outlined:
            known |= self._run_models(inputs, screened, outlined)
            screened, outlined = [], []
            for a, b in pairwise(sorted(known)):
                near = _shows_polyp(known[a]) or _shows_polyp(known[b])
                if b - a == 1:
                    outlined += [i for i in (a, b) if near and known[i].tokens is None]
                    continue
                change = max(1 - max(views[i] @ views[a], views[i] @ views[b]) for i in range(a, b))
                if (
                    not one_size
                    or change > (_CHANGE_NEAR_POLYP if near else _CHANGE)
                    or (near and _mask_dice(known[a], known[b]) < _STEADY_DICE)
                ):
                    sure = _is_sure(known[a]) or _is_sure(known[b])
                    (outlined if sure else screened).append((a + b) // 2)
        return known

    def _run_models(
        self, inputs: dict[int, FrameInput], screened: list[int], outlined: list[int]
    ) -> dict[int, Prediction]:
        """Screen some frames; the full model gets the candidates among them, and the others."""
        screens = self._unpaired([inputs[index] for index in screened], screen=True)
        known = {index: one.prediction for index, one in zip(screened, screens, strict=True)}
        full = sorted({*outlined, *(index for index in screened if _is_candidate(known[index]))})
        analyses = self._unpaired([inputs[index] for index in full], tokens=True)
        return known | {index: one.prediction for index, one in zip(full, analyses, strict=True)}


def _is_candidate(screened: Prediction) -> bool:
    return screened.score_logit > _SCREEN_CANDIDATE_LOGIT


def _is_sure(prediction: Prediction) -> bool:
    return prediction.score_logit > _SURE_LOGIT


def _shows_polyp(prediction: Prediction) -> bool:
    """Whether it has a mask, or nearly has one that its neighbours may confirm."""
    return prediction.score_logit > _NEAR_LOGIT and bool(prediction.logits.max() > 0)


def _mask_dice(one: Prediction, other: Prediction) -> float:
    if not (_shows_polyp(one) and _shows_polyp(other)):
        return 0.0
    masks = one.logits > 0, other.logits > 0
    return float(2 * np.sum(masks[0] & masks[1]) / np.sum(masks))


def _thumbnail(frame: FrameInput) -> Floats:
    """A unit vector, whose product with another is the correlation between the two views."""
    step = max(1, frame.field.height // 96)
    green = frame.field.crop(frame.picture)[::step, ::step, 1].astype(np.float32)
    small = cv2.resize(green, (16, 16), interpolation=cv2.INTER_AREA).ravel()
    small = np.append(small - small.mean(), 1)  # so that two blank frames are alike
    return np.asarray(small / np.linalg.norm(small), np.float32)


def _interpolated(earlier: Prediction, later: Prediction, share: float) -> Prediction:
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

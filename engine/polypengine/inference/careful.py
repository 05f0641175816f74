"""The careful mode: more looks at each frame, and the opinion of the frames either side."""

from collections import OrderedDict
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

import cv2
import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from polypengine.arrays import Floats, Picture
from polypengine.errors import InputError
from polypengine.inference.passes import Output
from polypengine.inference.prediction import LOGIT_LIMIT, quantised
from polypengine.inference.segmenter import Analysis, Segmenter
from polypengine.inference.stream import FrameStream
from polypengine.media.field_of_view import Box

# Chosen on degraded copies of training frames.
_CANDIDATE = -2.0
"""Anything above this logit is worth a second look."""
_SMALL, _MARGIN, _CLOSEST = 0.4, 2.2, 0.4
"""A candidate narrower than the first share gets a close-up that is the second times as wide,
and at least the third share of the picture."""
_CLOSE_UP = 0.5
"""The close-up's share of the result."""
_OFFSETS = (-4, -2, -1, 1, 2, 4)
"""The neighbours, in frames."""
_NEAREST, _TEMPERATURE = 8, 0.05
_ALIKE = (0.3, 0.7)
"""A neighbour's vote grows from nothing to full between these likenesses of tokens."""
_VOTE = 0.5
"""Each neighbour's full vote, where the frame's own is 1."""


@dataclass(frozen=True)
class AugmentedResult:
    """A frame after its extra passes, before its neighbours have spoken."""

    analysis: Analysis
    logits: Floats
    presence: float
    tokens: Tensor
    """(N, C), centred and of unit length, on the model's device."""


class CarefulStream(FrameStream):
    def __init__(
        self,
        segmenter: Segmenter,
        read: Callable[[int], Picture],
        field: Box | None,
        size: tuple[int, int] | None,
        count: int,
    ) -> None:
        super().__init__(segmenter, read, field, size)
        self._count = count
        self._looks: OrderedDict[int, AugmentedResult] = OrderedDict()

    def analyse_many(self, frames: Sequence[int], *, coarse: bool = False) -> list[Analysis]:
        if coarse and self._field is not None:
            quick = super().analyse_many(frames, coarse=True)
            return [replace(a, prediction=replace(a.prediction, coarse=True)) for a in quick]
        offsets = _OFFSETS if self._interval else ()
        near = {i: sorted(i + o for o in offsets if 0 <= i + o < self._count) for i in frames}
        wanted = {*frames, *(other for others in near.values() for other in others)}
        # A short gap is filled in, so that a file is read strictly forwards.
        if len(frames) > 1 and max(wanted) - min(wanted) < 2 * len(wanted):
            wanted = set(range(min(wanted), max(wanted) + 1))
        looks = self._looks_at(sorted(wanted), frames)
        results = []
        for index in frames:
            look = looks[index]
            others = [looks[other] for other in near[index] if other in looks]
            logits = quantised(*with_neighbours(look, others))
            prediction = replace(look.analysis.prediction, logits=logits)
            results.append(replace(look.analysis, prediction=prediction))
        return results

    def _looks_at(self, wanted: list[int], needed: Sequence[int]) -> dict[int, AugmentedResult]:
        missing, size = [i for i in wanted if i not in self._looks], 2 * self._segmenter.batch_size
        for first in range(0, len(missing), size):
            batch = missing[first : first + size]
            try:
                self._look(batch)
            except InputError:  # an unreadable neighbour should not cost a frame its mask
                for index in batch:
                    with suppress(*([] if index in needed else [InputError])):
                        self._look([index])
        looks = {index: self._looks.pop(index) for index in wanted if index in self._looks}
        self._looks.update(looks)
        while len(self._looks) > len(looks) + 8:
            self._looks.popitem(last=False)
        return looks

    def _look(self, frames: list[int]) -> None:
        analyses, shots = zip(*self._paired(frames, tokens=True), strict=True)
        crops = [field.crop(picture) for picture, field in shots]
        self._looks.update(zip(frames, look_again(self._segmenter, analyses, crops), strict=True))


def look_again(
    segmenter: Segmenter, analyses: Sequence[Analysis], crops: Sequence[Picture]
) -> list[AugmentedResult]:
    """Add an upside-down view wherever there is a candidate, and a close-up of a small one."""
    logits = [_bounded(analysis.output.logits) for analysis in analyses]
    presences = [[_presence(analysis.output)] for analysis in analyses]

    doubtful = [place for place, one in enumerate(logits) if one.max() > _CANDIDATE]
    turned = [np.ascontiguousarray(analyses[i].output.square.numpy()[::-1, ::-1]) for i in doubtful]
    for place, output in zip(doubtful, segmenter.alone(turned), strict=True):
        logits[place] = (logits[place] + _bounded(output.logits)[::-1, ::-1]) / 2
        presences[place].append(_presence(output))

    parts = {place: part for place in doubtful if (part := _close_up(logits[place]))}
    near = []
    for place, part in parts.items():
        scale = np.tile(np.divide(crops[place].shape[1::-1], len(logits[place])), 2)
        near.append(
            Box(*np.maximum((scale * part).round(), (0, 0, 1, 1)).astype(int)).crop(crops[place])
        )
    for (place, part), output in zip(parts.items(), segmenter.alone(near), strict=True):
        closer = cv2.resize(_bounded(output.logits), part[2:], interpolation=cv2.INTER_AREA)
        region = part.crop(logits[place])
        region += _CLOSE_UP * (closer - region)
        presences[place].append(_presence(output))

    looks = []
    for analysis, one, votes in zip(analyses, logits, presences, strict=True):
        assert analysis.output.tokens is not None
        tokens = analysis.output.tokens.to(segmenter.device).flatten(0, 1)
        # A polyp that one view shows plainly is not voted away by a view that misses it.
        presence = float(np.mean(votes) + max(votes)) / 2
        looks.append(AugmentedResult(analysis, one, presence, F.normalize(tokens - tokens.mean(0))))
    return looks


def with_neighbours(
    look: AugmentedResult, others: Sequence[AugmentedResult]
) -> tuple[Floats, float]:
    """Logits and presence after each patch has heard its likest patches in the other frames.

    Neighbours shift the logits patch by patch, so the frame keeps its own edges.
    """
    if all(one.logits.max() < _CANDIDATE for one in (look, *others)):
        return look.logits, look.presence
    own, side = _by_patch(look), round(len(look.tokens) ** 0.5)
    shift, votes = torch.zeros_like(own), torch.ones_like(own)
    presence, voices = look.presence, 1.0
    for other in others:
        likeness, nearest = (look.tokens @ other.tokens.T).topk(min(_NEAREST, len(own)))
        theirs = ((likeness / _TEMPERATURE).softmax(1) * _by_patch(other)[nearest]).sum(1)
        vote = _VOTE * ((likeness[:, 0] - _ALIKE[0]) / (_ALIKE[1] - _ALIKE[0])).clamp(0, 1)
        shift, votes = shift + vote * (theirs - own), votes + vote
        # A frame speaks of presence as far as it shows what this one takes for the polyp.
        voice = float(vote @ own.softmax(0))
        presence, voices = presence + voice * other.presence, voices + voice
    shifts = (shift / votes).view(side, side).cpu().numpy()
    return look.logits + cv2.resize(shifts, look.logits.shape), presence / voices


def _by_patch(look: AugmentedResult) -> Tensor:
    logits = torch.from_numpy(look.logits).to(look.tokens.device)
    return F.adaptive_avg_pool2d(logits[None], round(len(look.tokens) ** 0.5)).flatten()


def _bounded(logits: Tensor) -> Floats:
    return logits.clamp(-LOGIT_LIMIT, LOGIT_LIMIT).numpy()


def _presence(output: Output) -> float:
    return float(output.presence.clamp(-LOGIT_LIMIT, LOGIT_LIMIT))


def _close_up(logits: Floats) -> Box | None:
    """The square of cells round the likeliest candidate, if that is small."""
    if logits.max() <= _CANDIDATE:
        return None
    found = (logits > min(0, logits.max() + _CANDIDATE)).astype(np.uint8)
    _, labels, stats, _ = cv2.connectedComponentsWithStats(found)
    x, y, width, height = stats[int(labels.flat[logits.argmax()]), :4].tolist()
    side = len(logits)
    if max(width, height) > _SMALL * side:
        return None
    reach = round(max(_CLOSEST * side, _MARGIN * max(width, height)))
    left, top = np.clip([x + (width - reach) // 2, y + (height - reach) // 2], 0, side - reach)
    return Box(int(left), int(top), reach, reach)

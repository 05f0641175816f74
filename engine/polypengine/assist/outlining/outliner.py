"""Outlines a lesion in every frame of its passage, in the order in which the user needs them."""

from bisect import bisect_left
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING

import numpy as np

from polypengine.assist.outlining.cells import packed_mask
from polypengine.assist.outlining.doubt import estimate_doubt
from polypengine.assist.outlining.estimator import Estimator, LesionEstimate
from polypengine.assist.outlining.inputs import KEPT_FRAMES, FrameInputs, FrameSource
from polypengine.assist.outlining.request import OutlineRequest
from polypengine.assist.outlining.sam_votes import SamVotes
from polypengine.assist.outlining.zoom import Zoom
from polypengine.review.sheet import Doubt, Outline

if TYPE_CHECKING:
    from polypengine.assist.sam import Sam

GONE_FRAMES = 12
"""Outside a passage, a lesion has gone once it is missing from this many frames in a row."""


class Outliner:
    """Outlines the lesions of one recording, for one thread at a time.

    It keeps nothing of a lesion between calls, so a result depends only on its request.
    """

    def __init__(self, source: FrameSource, kept_frames: int = KEPT_FRAMES) -> None:
        self._inputs = FrameInputs(source, kept_frames)
        self._votes: SamVotes | None = None

    def outline(
        self,
        request: OutlineRequest,
        report: Callable[[], None] = lambda: None,
        sam: "Sam | None" = None,
    ) -> Iterator[Outline]:
        """Each unchecked frame that the lesion reaches, once. ``sam`` adds its tracker's vote.

        A frame that has a stored mask and is no longer reached comes too, with no mask.
        ``report`` is called between all slow steps, and may raise to cancel.
        """
        self._inputs.report = report
        if self._votes is None or self._votes.sam is not sam:
            self._votes = SamVotes(sam, self._inputs) if sam else None
        estimator = Estimator(self._inputs, request, self._votes)
        reach, masks = _Reach(request, estimator), request.masks
        zoom = Zoom(self._inputs, {i: masks[i] for i in request.example_frames() if i in masks})
        for index in _in_order(request):
            if request.passage[index] or (request.open_ended and reach.includes(index)):
                report()
                yield _outline(index, estimator.estimate(index), request, zoom)
            elif request.open_ended and index in request.stored and index not in request.imported:
                yield Outline(index, None, 1.0, Doubt.NO_MASK)

    def assess(
        self, request: OutlineRequest, report: Callable[[], None] = lambda: None
    ) -> Iterator[Outline]:
        """The stored masks as they are, with their doubts, and the passage's frames without one."""
        self._inputs.report = report
        estimator = Estimator(self._inputs, request)
        for index in _in_order(request):
            if mask := request.stored.get(index):
                report()
                estimate = estimator.estimate(index)
                shares = self._inputs.shares(mask, estimate.evidence.view) if estimate else None
                cells = None if shares is None else shares >= shares.max() / 2
                yield Outline(index, mask, *estimate_doubt(cells, estimate))
            elif request.passage[index]:
                report()
                yield Outline(index, None, *estimate_doubt(None, estimator.estimate(index)))


def _outline(
    index: int, estimate: LesionEstimate | None, request: OutlineRequest, zoom: Zoom
) -> Outline:
    if estimate and estimate.presence > 0:
        view, others = estimate.evidence.view, request.others.get(index, ())
        logits, area = zoom.refined(index, view, estimate.logits)
        if mask := packed_mask(logits, area, view.prediction, others):
            return Outline(index, mask, *estimate_doubt(estimate.logits > 0, estimate))
    return Outline(index, None, *estimate_doubt(None, estimate))


class _Reach:
    """How far a lesion is seen on each side of its checked masks that lie outside any passage."""

    def __init__(self, request: OutlineRequest, estimator: Estimator) -> None:
        self._request, self._estimator = request, estimator
        self._starts = sorted(index for index in request.masks if not request.passage[index])
        self._progress: dict[tuple[int, int], tuple[int, int]] = {}

    def includes(self, index: int) -> bool:
        place = bisect_left(self._starts, index)
        starts = self._starts[max(0, place - 1) : place + 1]
        return any(self._reaches(s, index) for s in sorted(starts, key=lambda s: abs(s - index)))

    def _reaches(self, start: int, index: int) -> bool:
        """Whether the lesion is seen in this frame or beyond it, before it has gone."""
        step, distance = (1 if index > start else -1), abs(index - start)
        looked, seen = self._progress.get((start, step), (0, 0))
        while seen < distance and looked - seen < GONE_FRAMES:
            looked += 1
            if self._is_seen(start + step * looked):
                seen = looked
        self._progress[start, step] = looked, seen
        return seen >= distance

    def _is_seen(self, index: int) -> bool:
        if not 0 <= index < len(self._request.closed) or self._request.closed[index]:
            return index in self._request.masks
        estimate = self._estimator.estimate(index)
        return bool(estimate and estimate.presence > 0)


def _in_order(request: OutlineRequest) -> Iterator[int]:
    """Every frame of the recording that may get an outline."""
    waiting = ~request.closed
    for index in request.first:
        if 0 <= index < len(waiting) and waiting[index]:
            waiting[index] = False
            yield index
    near = request.near
    if near is None:
        near = min(request.masks, default=int(request.passage.argmax()))
    frames = np.flatnonzero(waiting)
    yield from frames[np.argsort(abs(frames - near), kind="stable")].tolist()

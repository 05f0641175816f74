"""A simulated reviewer: how good the masks are after each action.

An action is a key or a click: going to a frame, each click, keeping the result or giving a verdict,
and propagating. The reviewer clicks until a frame reaches the goal, at most five times.
"""

from collections.abc import Callable, Iterator
from itertools import islice
from typing import Any

import numpy as np

from polypengine.arrays import Mask
from polypengine.assist.clicks import ClickSession
from polypengine.assist.features import FeatureSource
from polypengine.assist.propagation import open_stretch, propagate
from polypengine.assist.sam import Sam
from polypengine.datasets import Clip, LabelledSet
from polypengine.evaluation.assisted import CLICKS
from polypengine.evaluation.clicker import Answer, clicking, sam_alone
from polypengine.evaluation.overlap import dice
from polypengine.evaluation.segmentation import clip_stream
from polypengine.inference.segmenter import Segmenter
from polypengine.inference.summary import FrameSummary
from polypengine.masks.shapes import bounds
from polypengine.progress import OnProgress, Progress
from polypengine.review.queue import ReviewState, rank

GOAL = 0.9
_RATE = 25


def _click_until_good(answer: Answer, truth: Mask, start: Mask | None = None) -> tuple[int, Mask]:
    for clicks, mask in enumerate(islice(clicking(answer, truth, start), CLICKS), 1):
        if dice(mask, truth) >= GOAL or clicks == CLICKS:
            break
    return clicks, mask


class _ReviewedClip:
    """One clip under review. All its features stay in memory, about 7 MB a frame."""

    def __init__(
        self, clip: Clip, segmenter: Segmenter, sam: Sam | None, tick: Callable[[], None]
    ) -> None:
        count, stream = len(clip.samples), clip_stream(clip, segmenter)
        self.source, self.summary = (
            FeatureSource(stream, sam, keep=count),
            FrameSummary.empty(count),
        )
        self.truths = [sample.load()[1] for sample in clip.samples]
        self.times, self._cutoff = np.arange(count) / _RATE, segmenter.header.cutoff
        self._predicted = []
        for index in range(count):
            prediction = stream.analyse(index).prediction
            self.summary.record(index, prediction)
            self._predicted.append(prediction.mask(self._cutoff))
            tick()
        self.reset()

    def reset(self) -> None:
        self.state, self._masks = ReviewState.untouched(len(self.times)), list(self._predicted)
        self._scores: list[float] | None = None

    def scores(self) -> list[float]:
        if self._scores is None:
            self._scores = [
                dice(m, t) for m, t in zip(self._masks, self.truths, strict=True) if t.any()
            ]
        return self._scores

    def best(self) -> tuple[float, int]:
        picks = rank(self.summary, self.times, self._cutoff, self.state, 1)
        return (picks[0].priority, picks[0].frame) if picks else (-1, -1)

    def visit(self, index: int) -> int:
        """Go to a frame and settle it; returns the actions that this took."""
        truth, actions = self.truths[index], 2
        self.state.checked[index], self._scores = True, None
        if not truth.any():
            self._masks[index] = truth
        elif dice(self._masks[index], truth) < GOAL:
            start = None if np.isnan(self.state.propagated_boxes[index, 0]) else self._masks[index]
            session = ClickSession(self.source(index), self.source.sam, start)
            clicks, self._masks[index] = _click_until_good(session.mask, truth, start)
            actions += clicks + 1
            for step in (-1, 1):
                self._propagate(index, step)
        return actions

    def _propagate(self, index: int, step: int) -> None:
        frames, end = open_stretch(self.state.checked, index, step), None
        if 0 <= frames.stop < len(self.times) and self._masks[frames.stop].any():
            end = self._masks[frames.stop]
        for frame, mask in propagate(self.source, frames, self._masks[index], end):
            self._masks[frame] = self._predicted[frame] if mask is None else mask
            x, y, width, height = bounds(self._masks[frame])
            self.state.propagated_boxes[frame] = (
                np.nan if mask is None else (x, y, x + width, y + height)
            )


def simulate_review(
    labelled: LabelledSet, segmenter: Segmenter, sam: Sam | None, on_progress: OnProgress
) -> dict[str, Any]:
    """Follow the queue, and a random order, up to the goal or half the baseline's actions.

    The baseline goes through every frame with one key each, and clicks each polyp with SAM alone.
    """
    done = iter(range(1, len(labelled) + 1))
    works = [
        _ReviewedClip(
            clip,
            segmenter,
            sam,
            lambda: on_progress(Progress(labelled.name, next(done), len(labelled))),
        )
        for clip in labelled.clips
    ]
    polyps = [
        (work, index) for work in works for index, truth in enumerate(work.truths) if truth.any()
    ]
    if not polyps:
        return {"dice": None}
    baseline, results = len(labelled), []
    for number, (work, index) in enumerate(polyps, 1):
        features = work.source(index)
        answer = (
            sam_alone(features, sam)
            if sam
            else ClickSession(features, None, np.zeros_like(work.truths[index])).mask
        )
        clicks, mask = _click_until_good(answer, work.truths[index])
        baseline += clicks
        results.append(dice(mask, work.truths[index]))
        on_progress(Progress("Clicking every frame", number, len(polyps)))

    def queued() -> Iterator[tuple[_ReviewedClip, int]]:
        while (choice := max(((w.best(), w) for w in works), key=lambda pair: pair[0]))[0][1] >= 0:
            yield choice[1], choice[0][1]

    everything = [(work, index) for work in works for index in range(len(work.times))]
    shuffled = (
        everything[place] for place in np.random.default_rng(0).permutation(len(everything))
    )
    figures: dict[str, Any] = {
        "baseline_actions": baseline,
        "baseline_dice": float(np.mean(results)),
    }
    for name, order in (("", queued()), ("random_", shuffled)):
        for work in works:
            work.reset()
        actions, curve = 0, []
        while True:
            curve.append([actions, float(np.mean([score for w in works for score in w.scores()]))])
            on_progress(
                Progress(f"Reviewing in {name[:-1] or 'queue'} order", actions, baseline // 2)
            )
            if (
                curve[-1][1] >= GOAL
                or actions >= baseline / 2
                or (pick := next(order, None)) is None
            ):
                break
            actions += pick[0].visit(pick[1])
        figures[f"{name}actions_to_goal"] = actions if curve[-1][1] >= GOAL else None
        figures[f"{name}dice"] = [score for spent, score in curve if spent <= baseline / 5][-1]
        figures[f"{name}curve"] = curve
    return {**figures, "with_sam": sam is not None}

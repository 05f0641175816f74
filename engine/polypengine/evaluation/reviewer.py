"""A simulated reviewer who works from the sheet: how good the masks are after each action.

An action is a key or a click. Each clip is accepted as a finding. On each page the reviewer strikes
out the masks that show no lesion, and corrects the worst frame with at most five clicks. They
approve the page if nothing wrong is left on it, and otherwise turn it and come back later.
"""

from collections.abc import Iterator
from itertools import count, islice, pairwise
from typing import Any, NamedTuple

import numpy as np

from polypengine.arrays import Mask
from polypengine.assist.clicks import ClickSession
from polypengine.assist.features import FeatureSource
from polypengine.assist.sam import Sam
from polypengine.datasets import LabelledSet
from polypengine.evaluation.clicker import CLICKS, Answer, clicking, sam_alone
from polypengine.evaluation.overlap import dice, is_alarm
from polypengine.evaluation.passages import LabelledPassage
from polypengine.evaluation.segmentation import clip_stream
from polypengine.inference.segmenter import Segmenter
from polypengine.masks.packing import PackedMask, pack
from polypengine.media.recording import DEFAULT_RATE
from polypengine.progress import OnProgress, Progress
from polypengine.review.sheet import PAGE_FRAMES, sheet_pages

GOAL = 0.9
"""Clicking on a frame stops at this Dice."""
ACCEPTABLE = 0.8
"""The reviewer corrects a mask below this Dice, and approves no page that holds one."""


class _Step(NamedTuple):
    actions: int
    is_correction: bool = False


class _Point(NamedTuple):
    """A whole set after so many actions."""

    actions: int
    dice: float
    false_alarm_rate: float | None
    checked_frames: int
    is_correction: bool


def _click_until_good(answer: Answer, truth: Mask, start: Mask | None = None) -> tuple[int, Mask]:
    for clicks, mask in enumerate(islice(clicking(answer, truth, start), CLICKS), 1):
        if dice(mask, truth) >= GOAL or clicks == CLICKS:
            break
    return clicks, mask


class _Review:
    """One lesion under review."""

    def __init__(self, passage: LabelledPassage, source: FeatureSource, voter: Sam | None) -> None:
        self._passage, self._source, self._voter = passage, source, voter
        self._drawn: frozenset[int] = frozenset()
        self.checked: dict[int, PackedMask | None] = {}
        self.scores: dict[int, float] = {}
        """The Dice of each frame that shows the lesion."""
        self.alarms: dict[int, bool] = {}
        """For each other frame, whether it has a mask."""
        self._update()

    def go_through(self, shuffle: np.random.Generator | None) -> Iterator[_Step]:
        """Every page once. It yields nothing when no frame is left to correct or approve."""
        times = np.arange(len(self._passage)) / DEFAULT_RATE
        pages = sheet_pages(self._outlines, times)
        if shuffle:
            order = shuffle.permutation(sorted(self._outlines)).tolist()
            pages = [order[i : i + PAGE_FRAMES] for i in range(0, len(order), PAGE_FRAMES)]
        if any(one.mask or one.index in self.scores for one in self._outlines.values()):
            for page in pages:
                yield from self._review_page(page)

    def _review_page(self, page: list[int]) -> Iterator[_Step]:
        if false := self._false_masks(page):
            self.checked |= dict.fromkeys(false)
            self._update()
            yield _Step(len(false))
        if poor := self._poor_masks(page):
            yield _Step(self._correct(min(poor, key=self.scores.__getitem__)), is_correction=True)
        if not (self._poor_masks(page) or self._false_masks(page)):
            masks = {index: self._outlines[index].mask for index in self._unchecked(page)}
            if approved := {index: mask for index, mask in masks.items() if mask}:
                self.checked |= approved
                self._update()
        yield _Step(1)

    def _unchecked(self, page: list[int]) -> list[int]:
        return [index for index in page if index not in self.checked]

    def _false_masks(self, page: list[int]) -> list[int]:
        return [i for i in self._unchecked(page) if i in self.alarms and self._outlines[i].mask]

    def _poor_masks(self, page: list[int]) -> list[int]:
        return [i for i in self._unchecked(page) if self.scores.get(i, 1) < ACCEPTABLE]

    def _correct(self, index: int) -> int:
        """Open the frame, click, and keep the result. Returns the number of actions."""
        truth, shown = self._passage.truth(index), self._outlines[index].mask
        start = self._passage.pixels(shown) if shown else None
        session = ClickSession(self._source(index), self._source.sam, start)
        clicks, mask = _click_until_good(session.mask, truth, start)
        improved = mask.any() and dice(mask, truth) >= self.scores[index]
        self.checked[index] = pack(mask) if improved else shown
        self._drawn |= {index}
        self._update()
        return clicks + 2

    def _update(self) -> None:
        passage = self._passage
        self._outlines = passage.outline(self.checked, self._drawn, self._voter)
        masks = self.checked | {index: one.mask for index, one in self._outlines.items()}
        for index, packed in masks.items():
            mask, truth = passage.pixels(packed), passage.truth(index)
            if truth.any():
                self.scores[index] = dice(mask, truth)
            else:
                self.alarms[index] = is_alarm(mask, passage.field.width * passage.field.height)


def simulate_review(
    labelled: LabelledSet,
    segmenter: Segmenter,
    sam: Sam | None,
    on_progress: OnProgress,
    *,
    sam_tracker: bool = False,
) -> dict[str, Any]:
    """Review in the sheet's order and in a random one, with a fifth of the baseline's actions.

    Where that does not reach the goal, it goes on to half. The baseline goes through every frame
    with one key each, and clicks each polyp with SAM alone.
    """
    done = count(1)

    def on_frame() -> None:
        on_progress(Progress(labelled.name, next(done), len(labelled)))

    passages = [LabelledPassage(clip, segmenter, on_frame) for clip in labelled.clips]
    if not any(passage.polyp_frames for passage in passages):
        return {"dice": None}
    sources = [FeatureSource(clip_stream(clip, segmenter), sam, keep=1) for clip in labelled.clips]
    baseline, baseline_dice = _click_every_frame(passages, sources, on_progress)
    figures: dict[str, Any] = {"baseline_actions": baseline, "baseline_dice": baseline_dice}
    for name, shuffle in (("", None), ("random_", np.random.default_rng(0))):
        voter, points = sam if sam_tracker else None, list[_Point]()
        reviews = [_Review(*pair, voter) for pair in zip(passages, sources, strict=True)]
        for point in _review_all(reviews, shuffle):
            points.append(point)
            stage = f"Reviewing in {'random' if shuffle else 'sheet'} order"
            on_progress(Progress(stage, min(point.actions, baseline // 2), baseline // 2))
            if point.actions > baseline / (5 if max(p.dice for p in points) >= GOAL else 2):
                break
        figures |= {name + key: value for key, value in _figures(points, baseline / 5).items()}
    return {**figures, "with_sam": sam is not None}


def _review_all(reviews: list[_Review], shuffle: np.random.Generator | None) -> Iterator[_Point]:
    """The set before any review and after each step, going round the lesions until all are done."""

    def point(is_correction: bool) -> _Point:
        alarms = [alarm for review in reviews for alarm in review.alarms.values()]
        return _Point(
            actions,
            float(np.mean([score for review in reviews for score in review.scores.values()])),
            float(np.mean(alarms)) if alarms else None,
            sum(len(review.checked) for review in reviews),
            is_correction,
        )

    actions, before = len(reviews), None  # one key accepts each finding
    yield point(False)
    while actions != before:
        before = actions
        for step in (step for review in reviews for step in review.go_through(shuffle)):
            actions += step.actions
            yield point(step.is_correction)


def _figures(points: list[_Point], budget: float) -> dict[str, Any]:
    last = [points[0], *(point for point in points if point.actions <= budget)][-1]
    corrected = [points[0].dice, *(point.dice for point in points if point.is_correction)]
    return {
        "dice_at_start": points[0].dice,
        "dice": last.dice,
        "false_alarm_rate": last.false_alarm_rate,
        "checked_frames": last.checked_frames,
        "actions_to_goal": next((point.actions for point in points if point.dice >= GOAL), None),
        "corrections": len(corrected) - 1,
        "largest_fall": max([0.0, *(before - after for before, after in pairwise(corrected))]),
        "curve": [[point.actions, point.dice] for point in points],
    }


def _click_every_frame(
    passages: list[LabelledPassage], sources: list[FeatureSource], on_progress: OnProgress
) -> tuple[int, float]:
    """The baseline's actions and Dice. With no SAM, it clicks from an empty mask."""
    actions, scores = sum(map(len, passages)), []
    total = sum(len(passage.polyp_frames) for passage in passages)
    for passage, source in zip(passages, sources, strict=True):
        for index in passage.polyp_frames:
            truth = passage.truth(index)
            if source.sam:
                answer = sam_alone(passage.seen_by(source.sam, index), source.sam)
            else:
                answer = ClickSession(source(index), None, np.zeros_like(truth)).mask
            clicks, mask = _click_until_good(answer, truth)
            actions += clicks
            scores.append(dice(mask, truth))
            on_progress(Progress("Clicking every frame", len(scores), total))
    return actions, float(np.mean(scores))

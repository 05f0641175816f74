"""Pools the results of a set's frames into its figures, whichever model made them. No torch."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple

from polypengine.arrays import Floats, Mask
from polypengine.datasets import Clip, LabelledSet
from polypengine.evaluation import breakdown, paper
from polypengine.evaluation.breakdown import FrameScore
from polypengine.progress import OnProgress, Progress, ignore_progress


@dataclass(frozen=True)
class Scores:
    """One set's results: the figures that `evaluate --json` prints, and the paper's curves."""

    figures: dict[str, Any]
    curves: paper.Measures
    """Means over the frames that show a polyp; empty unless the paper's metrics were asked for."""


class ScoredFrame(NamedTuple):
    """One frame's score and true mask, and its probabilities for the metrics that need them."""

    score: FrameScore
    truth: Mask
    probabilities: Callable[[], Floats]
    interpolated: bool = False


def score_set(
    labelled: LabelledSet,
    results: Callable[[Clip], Iterable[ScoredFrame]],
    cutoff: float,
    *,
    paper_metrics: bool = False,
    sun_seg: bool = False,
    count_interpolated: bool = False,
    on_progress: OnProgress = ignore_progress,
) -> Scores:
    threshold, missed, interpolated = math.log(cutoff / (1 - cutoff)), 0, 0
    frames: list[FrameScore] = []
    by_clip: dict[str, list[FrameScore]] = defaultdict(list)
    with_polyp: list[paper.Measures] = []
    stretched: dict[str, list[paper.Measures]] = defaultdict(list)
    for clip in labelled.clips:
        for score, truth, probabilities, is_interpolated in results(clip):
            frames.append(score)
            missed += bool(truth.any() and not (score.dice and score.presence > threshold))
            interpolated += is_interpolated
            if paper_metrics and truth.any():
                with_polyp.append(paper.measure(probabilities(), truth))
            if clip.name:
                by_clip[clip.name].append(score)
                if sun_seg:
                    stretched[clip.name].append(paper.measure_stretched(probabilities(), truth))
            on_progress(Progress(labelled.name, len(frames), len(labelled)))
    curves = paper.mean(with_polyp)
    figures: dict[str, Any] = {**breakdown.pooled(frames, threshold), "missed_frames": missed}
    if count_interpolated:
        figures["interpolated_frames"] = interpolated
    if paper_metrics:
        figures |= paper.summarise(curves)
    if sun_seg:
        figures["sun_seg"] = paper.sun_seg(stretched.values())
    figures |= {
        "by_size": breakdown.by_size(frames, threshold),
        "by_clip": {
            name: breakdown.pooled(one, threshold) for name, one in by_clip.items() if len(one) > 1
        },
        "dice_at_false_alarm_rate": {
            str(rate): breakdown.dice_at_rate(frames, rate) for rate in breakdown.FALSE_ALARM_RATES
        },
        "false_alarm_curve": breakdown.false_alarm_curve(frames),
    }
    return Scores(figures, curves)

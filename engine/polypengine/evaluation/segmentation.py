"""Scores a model on a labelled set, through the same stream that the window uses."""

import math
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass
from typing import Any

from polypengine.arrays import Mask, Picture
from polypengine.datasets import Clip, LabelledSet
from polypengine.evaluation import breakdown, paper
from polypengine.evaluation.breakdown import FrameScore
from polypengine.inference.modes import Mode, open_stream
from polypengine.inference.prediction import Prediction
from polypengine.inference.segmenter import Segmenter
from polypengine.inference.stream import FrameStream
from polypengine.media.images import read_image
from polypengine.progress import OnProgress, Progress, ignore_progress


@dataclass(frozen=True)
class Scores:
    """One set's results: the figures that `evaluate --json` prints, and the paper's curves."""

    figures: dict[str, Any]
    curves: paper.Measures
    """Means over the frames that show a polyp; empty unless the paper's metrics were asked for."""


def clip_stream(clip: Clip, segmenter: Segmenter, mode: Mode = "standard") -> FrameStream:
    def read(index: int) -> Picture:
        return read_image(clip.samples[index].image)

    return open_stream(mode, segmenter, read, len(clip.samples), clip.field_of_view())


def predict_clip(
    clip: Clip, segmenter: Segmenter, mode: Mode = "standard", *, alone: bool = False
) -> Iterator[tuple[Prediction, Mask]]:
    """Each frame's prediction and true mask. ``alone``, the model sees no other frame."""
    stream = clip_stream(clip, segmenter, mode)
    if alone:
        stream.forget_time()
    with closing(stream.predictions(len(clip.samples))) as predictions:
        for sample, prediction in zip(clip.samples, predictions, strict=True):
            yield prediction, sample.load()[1]


def evaluate(
    labelled: LabelledSet,
    segmenter: Segmenter,
    cutoff: float,
    *,
    paper_metrics: bool = False,
    sun_seg: bool = False,
    mode: Mode = "standard",
    alone: bool = False,
    on_progress: OnProgress = ignore_progress,
) -> Scores:
    threshold, missed, interpolated = math.log(cutoff / (1 - cutoff)), 0, 0
    frames: list[FrameScore] = []
    by_clip = {}
    with_polyp: list[paper.Measures] = []
    clips: list[list[paper.Measures]] = []
    for clip in labelled.clips:
        clips.append([])
        for prediction, truth in predict_clip(clip, segmenter, mode, alone=alone):
            frames.append(score := FrameScore.of(prediction, truth, cutoff))
            missed += bool(truth.any() and not (score.dice and score.presence > threshold))
            interpolated += prediction.interpolated
            if sun_seg or (paper_metrics and truth.any()):
                clips[-1].append(paper.measure(prediction.probabilities(), truth))
                if truth.any():
                    with_polyp.append(clips[-1][-1])
            on_progress(Progress(labelled.name, len(frames), len(labelled)))
        if len(clip.samples) > 1:
            by_clip[_clip_name(clip)] = breakdown.pooled(frames[-len(clip.samples) :], threshold)
    curves = paper.mean(with_polyp)
    figures: dict[str, Any] = {**breakdown.pooled(frames, threshold), "missed_frames": missed}
    if mode == "fast":
        figures["interpolated_frames"] = interpolated
    if paper_metrics:
        figures |= paper.summarise(curves)
    if sun_seg:
        figures["sun_seg"] = paper.sun_seg(clips)
    figures |= {
        "by_size": breakdown.by_size(frames, threshold),
        "by_clip": by_clip,
        "dice_at_false_alarm_rate": {
            str(rate): breakdown.dice_at_rate(frames, rate) for rate in breakdown.FALSE_ALARM_RATES
        },
        "false_alarm_curve": breakdown.false_alarm_curve(frames),
    }
    return Scores(figures, curves)


def _clip_name(clip: Clip) -> str:
    folder = clip.samples[0].image.absolute().parent
    return folder.parent.name if folder.name == "images" else folder.name

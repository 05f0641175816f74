"""Scores a model on a labelled set, through the same stream that the window uses."""

from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass
from typing import Any

from polypengine.arrays import Mask, Picture
from polypengine.datasets import Clip, LabelledSet
from polypengine.evaluation import paper
from polypengine.evaluation.overlap import Overlap
from polypengine.inference.modes import Mode, open_stream
from polypengine.inference.prediction import Prediction
from polypengine.inference.segmenter import Segmenter
from polypengine.inference.stream import FrameStream
from polypengine.media.images import read_image
from polypengine.progress import OnProgress, Progress, ignore_progress


@dataclass(frozen=True)
class Scores:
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
    overlap, done, missed, interpolated = Overlap(), 0, 0, 0
    with_polyp: list[paper.Measures] = []
    clips: list[list[paper.Measures]] = []
    for clip in labelled.clips:
        clips.append([])
        for prediction, truth in predict_clip(clip, segmenter, mode, alone=alone):
            field, mask = prediction.field, prediction.mask(cutoff)
            overlap.add(mask, truth, field.width * field.height)
            missed += bool(truth.any() and not (mask & truth).any())
            interpolated += prediction.interpolated
            if sun_seg or (paper_metrics and truth.any()):
                clips[-1].append(paper.measure(prediction.probabilities(), truth))
                if truth.any():
                    with_polyp.append(clips[-1][-1])
            done += 1
            on_progress(Progress(labelled.name, done, len(labelled)))
    curves = paper.mean(with_polyp)
    figures: dict[str, Any] = {**overlap.figures(), "missed_frames": missed}
    if mode == "fast":
        figures["interpolated_frames"] = interpolated
    if paper_metrics:
        figures |= paper.summarise(curves)
    if sun_seg:
        figures["sun_seg"] = paper.sun_seg(clips)
    return Scores(figures, curves)

"""Scores a model on a labelled set, through the same stream that the window uses."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from polypengine.arrays import Mask
from polypengine.datasets import Clip, LabelledSet
from polypengine.evaluation import paper
from polypengine.evaluation.overlap import Overlap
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


def clip_stream(clip: Clip, segmenter: Segmenter) -> FrameStream:
    return FrameStream(segmenter, lambda i: read_image(clip.samples[i].image), clip.field_of_view())


def predict_clip(clip: Clip, segmenter: Segmenter) -> Iterator[tuple[Prediction, Mask]]:
    """Each frame's prediction and true mask."""
    stream = clip_stream(clip, segmenter)
    for index, sample in enumerate(clip.samples):
        _, truth = sample.load()
        yield stream.analyse(index).prediction, truth


def evaluate(
    labelled: LabelledSet,
    segmenter: Segmenter,
    cutoff: float,
    *,
    paper_metrics: bool = False,
    sun_seg: bool = False,
    on_progress: OnProgress = ignore_progress,
) -> Scores:
    overlap, done = Overlap(), 0
    with_polyp: list[paper.Measures] = []
    clips: list[list[paper.Measures]] = []
    for clip in labelled.clips:
        clips.append([])
        for prediction, truth in predict_clip(clip, segmenter):
            field = prediction.field
            overlap.add(prediction.mask(cutoff), truth, field.width * field.height)
            if sun_seg or (paper_metrics and truth.any()):
                clips[-1].append(paper.measure(prediction.probabilities(), truth))
                if truth.any():
                    with_polyp.append(clips[-1][-1])
            done += 1
            on_progress(Progress(labelled.name, done, len(labelled)))
    curves = paper.mean(with_polyp)
    figures: dict[str, Any] = dict(overlap.figures())
    if paper_metrics:
        figures |= paper.summarise(curves)
    if sun_seg:
        figures["sun_seg"] = paper.sun_seg(clips)
    return Scores(figures, curves)

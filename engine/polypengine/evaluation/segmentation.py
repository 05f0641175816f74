"""Scores a model on a labelled set, through the same stream that the window uses."""

from collections.abc import Iterator
from contextlib import closing

from polypengine.arrays import Mask, Picture
from polypengine.datasets import Clip, LabelledSet
from polypengine.evaluation.breakdown import FrameScore
from polypengine.evaluation.scores import ScoredFrame, Scores, score_set
from polypengine.inference.modes import Mode, open_stream
from polypengine.inference.prediction import Prediction
from polypengine.inference.segmenter import Segmenter
from polypengine.inference.stream import FrameStream
from polypengine.media.images import read_image
from polypengine.progress import OnProgress, ignore_progress


def clip_stream(clip: Clip, segmenter: Segmenter, mode: Mode = "standard") -> FrameStream:
    def read(index: int) -> Picture:
        return read_image(clip.samples[index].image)

    return open_stream(mode, segmenter, read, len(clip.samples), clip.field_of_view())


def predict_clip(
    clip: Clip, segmenter: Segmenter, mode: Mode = "standard", *, alone: bool = False
) -> Iterator[tuple[Prediction, Mask]]:
    """Each frame's prediction and true mask. With ``alone``, the model sees no other frame."""
    stream = clip_stream(clip, segmenter, mode)
    if alone:
        stream.ignore_other_frames()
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
    def results(clip: Clip) -> Iterator[ScoredFrame]:
        for prediction, truth in predict_clip(clip, segmenter, mode, alone=alone):
            score = FrameScore.of(prediction, truth, cutoff)
            yield ScoredFrame(score, truth, prediction.probabilities, prediction.interpolated)

    return score_set(
        labelled,
        results,
        cutoff,
        paper_metrics=paper_metrics,
        sun_seg=sun_seg,
        count_interpolated=mode == "fast",
        on_progress=on_progress,
    )

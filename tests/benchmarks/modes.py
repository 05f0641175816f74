"""The fast mode, the first look and the temporal step, on a recording that is mostly polyp-free.

python -m tests.benchmarks.modes CLIPS POLYP_FREE_STILLS

Public data has little polyp-free video. So the labelled clips are joined by stills over which a
made-up camera drifts, until four fifths of the frames show no polyp. Times are processor times on
one core, without decoding.
"""

import math
import sys
import time
from collections import Counter
from pathlib import Path
from unittest.mock import patch

import cv2
import numpy as np
import torch

from polypengine.datasets import find_sets
from polypengine.evaluation.breakdown import FrameScore, pooled
from polypengine.inference import standard
from polypengine.inference.modes import open_stream
from polypengine.inference.plan import coarse_pass
from polypengine.inference.segmenter import Segmenter
from polypengine.inference.stream import FrameStream
from polypengine.inference.summary import FrameSummary
from polypengine.inference.temporal import Evidence
from polypengine.inference.tokens import TokenAxes
from polypengine.media.field_of_view import Box
from polypengine.media.images import resize
from polypengine.shipped import MODEL, resource

SIZE = 480, 432
FIELD = Box(0, 0, *SIZE)
FREE_SHARE = 0.8
FRAMES_A_STILL = 20
PIXELS_A_FRAME, DEGREES_A_FRAME = 4.0, 0.6
"""The made-up camera's speed. At 25 frames a second it crosses the picture in five seconds."""


def frames_of(clip):
    field = clip.field_of_view()
    for sample in clip.samples:
        picture, mask = sample.load()
        truth = cv2.resize(field.crop(mask).astype(np.float32), SIZE) > 0.5
        yield resize(field.crop(picture), *SIZE), truth


def drifting(still, rng):
    ((picture, truth),) = frames_of(still)
    angle, turn = rng.uniform(0, 2 * math.pi), rng.choice([-1, 1]) * DEGREES_A_FRAME
    for step in np.arange(FRAMES_A_STILL) - FRAMES_A_STILL / 2:
        matrix = cv2.getRotationMatrix2D((SIZE[0] / 2, SIZE[1] / 2), step * turn, 1.25)
        matrix[:, 2] += step * PIXELS_A_FRAME * np.array([math.cos(angle), math.sin(angle)])
        moved = cv2.warpAffine(picture, matrix, SIZE, borderMode=cv2.BORDER_REFLECT)
        yield cv2.add(moved, rng.integers(0, 5, moved.shape, np.uint8)), truth


def procedure(clips, stills):
    """The pictures, their true masks, and each clip's frames."""
    rng, passages = np.random.default_rng(0), [list(frames_of(clip)) for clip in clips]
    with_polyp = sum(truth.any() for passage in passages for _, truth in passage)
    lacking = with_polyp / (1 - FREE_SHARE) - sum(map(len, passages))
    chosen = np.resize(rng.permutation(len(stills)), max(0, math.ceil(lacking / FRAMES_A_STILL)))
    frames, places = [], []
    for number, share in enumerate(np.array_split(chosen, len(passages) + 1)):
        frames += [frame for place in share for frame in drifting(stills[place], rng)]
        for passage in passages[number : number + 1]:
            places.append(range(len(frames), len(frames) + len(passage)))
            frames += passage
    return *zip(*frames, strict=True), places


class Meter:
    """Counts a segmenter's passes, and adds up the processor time of chosen functions."""

    def __init__(self, segmenter):
        self.passes, self.seconds = Counter(), Counter()
        run = segmenter._backend.run

        def counted(crops, others, tokens, screen):
            self.passes["screened" if screen else "full"] += len(crops)
            return run(crops, others, tokens, screen)

        segmenter._backend.run = self.timed("model", counted)

    def timed(self, name, function):
        def call(*arguments):
            began = time.process_time()
            result = function(*arguments)
            self.seconds[name] += time.process_time() - began
            return result

        return call

    def measure(self, name, work, *arguments):
        self.passes.clear()
        self.seconds.clear()
        result = self.timed("all", work)(*arguments)
        print(f"{name}: {self.seconds['all']:.1f} s, passes {dict(self.passes)}", flush=True)
        return result


def whole(mode, segmenter, pictures):
    stream = open_stream(mode, segmenter, pictures.__getitem__, len(pictures), FIELD)
    return list(stream.predictions(len(pictures)))


def first_look(segmenter, pictures, screened):
    stream = FrameStream(segmenter, pictures.__getitem__, FIELD)
    summary, looks = FrameSummary.empty(len(pictures)), {}
    for frames, _ in coarse_pass(summary, np.arange(len(pictures)), 0.5):
        found = stream.first_look(frames) if screened else stream.analyse_many(frames, coarse=True)
        for index, analysis in zip(frames, found, strict=True):
            summary.record(index, analysis.prediction)
            looks[index] = analysis.prediction
    return looks


def show_scores(predictions, truths, places):
    """A polyp is found if a mask touches it in any frame."""
    scores = {i: FrameScore.of(one, truths[i], 0.5) for i, one in predictions.items()}
    hits = {i for i, one in scores.items() if one.lesion_share and one.dice and one.presence > 0}
    found = [number for number, frames in enumerate(places) if hits.intersection(frames)]
    print(f"    {pooled([*scores.values()], 0)}; polyps found: {found} of {len(places)}")


def main(clips, stills):
    torch.set_num_threads(1)
    segmenter = Segmenter(resource(MODEL), torch.device("cpu"))
    meter, (pictures, truths, places) = Meter(segmenter), procedure(clips.clips, stills.clips)
    print(f"{len(pictures)} frames, {np.mean([not one.any() for one in truths]):.0%} polyp-free")
    for name, screened in (("first look", True), ("first look with no screen", False)):
        show_scores(meter.measure(name, first_look, segmenter, pictures, screened), truths, places)
    for mode in ("fast", "standard"):
        with (
            patch.object(standard, "corrected", meter.timed("time", standard.corrected)),
            patch.object(Evidence, "of", meter.timed("time", Evidence.of)),
            patch.object(TokenAxes, "compact", meter.timed("time", TokenAxes.compact)),
        ):
            predictions = meter.measure(mode, whole, mode, segmenter, pictures)
        show_scores(dict(enumerate(predictions)), truths, places)
    print(f"the temporal step: {meter.seconds['time'] / meter.seconds['model']:.1%} of the model")


if __name__ == "__main__":
    main(*(find_sets([Path(name)])[0] for name in sys.argv[1:3]))

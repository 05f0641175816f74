"""How often findings are rightly and wrongly split, suggested as one lesion, or grouped.

python -m tests.benchmarks.findings CACHE SET...   sets of clips, and of polyp-free stills

Each clip counts as one lesion, and its frames as a quarter of 25 a second. The model has learnt to
ignore drawn instruments, so they are given the mask that it would have made had it been fooled.
"""

import itertools
import json
import pickle
import sys
from collections import Counter
from dataclasses import replace
from functools import cache, partial
from pathlib import Path

import cv2
import numpy as np

from polypengine.datasets import find_sets
from polypengine.inference.modes import open_stream
from polypengine.inference.prediction import quantised
from polypengine.inference.summary import FrameSummary
from polypengine.media.field_of_view import Box
from polypengine.media.images import read_image, resize
from polypengine.review import appearance
from polypengine.review.findings import group_findings
from polypengine.shipped import MODEL, resource

RATE, SIDE, INSTRUMENT_FRAMES = 6.25, 336, 6


@cache
def segmenter():
    import torch

    from polypengine.inference.segmenter import Segmenter

    return Segmenter(resource(MODEL), torch.device("cpu"))


def kept(path, make):
    if not path.exists():
        path.write_bytes(pickle.dumps(make()))
    return pickle.loads(path.read_bytes())


def analysed(clip):
    samples, field = clip.samples, clip.field_of_view()
    stream = open_stream(
        "standard", segmenter(), lambda i: read_image(samples[i].image), len(samples), field
    )
    return {
        "preds": [stream.analyse(index).prediction for index in range(len(samples))],
        "truth": [sample.shows_polyp() for sample in samples],
    }


def instrument(clip, seed):
    """One drawn instrument over the clip's first frames, and from another side over its last."""
    from polypengine.training.augment import View
    from polypengine.training.distractors import draw_instrument

    field, runs = clip.field_of_view(), [[], []]
    ends = clip.samples[:INSTRUMENT_FRAMES], clip.samples[-INSTRUMENT_FRAMES:]
    for turns, samples in enumerate(ends):
        for step, sample in enumerate(samples):
            plain = resize(field.crop(read_image(sample.image)), SIDE, SIDE)
            moved = np.roll(np.rot90(plain, turns), 6 * step, 0).copy()
            view = View(moved, np.zeros((SIDE, SIDE), np.float32))
            drawn = draw_instrument(view, np.random.default_rng(seed)).picture
            drawn = np.ascontiguousarray(np.rot90(np.roll(drawn, -6 * step, 0), -turns))
            found = segmenter().analyse(drawn, Box(0, 0, SIDE, SIDE), None, tokens=True).prediction
            covered = (cv2.absdiff(drawn, plain).max(axis=2) > 3).astype(np.float32)
            covered = cv2.resize(covered, found.logits.shape[::-1], interpolation=cv2.INTER_AREA)
            logits = quantised(np.where(covered > 0.5, 8.0, -8.0))
            runs[turns].append(replace(found, logits=logits, presence=8.0))
    return runs


@cache
def appearance_of(prediction):
    return appearance.appearance_of(prediction, prediction.tokens)


def views(predictions):
    return appearance.views_of(dict(enumerate(map(appearance_of, predictions))), range(9999))


def splits(predictions):
    """The frames at which a finding begins only because its appearance changes there."""
    summary, times = FrameSummary.empty(len(predictions)), np.arange(len(predictions)) / RATE
    for index, prediction in enumerate(predictions):
        summary.record(index, prediction)
    known = dict(enumerate(map(appearance_of, predictions)))
    plain, split = (group_findings(summary, times, 0.5, appearances=one) for one in (None, known))
    return {one.first for one in split} - {one.first for one in plain}


def is_split_at_join(before, after):
    before, after = before[-12:], after[:12]
    return any(abs(place - len(before)) <= 1 for place in splits([*before, *after]))


def share(outcomes):
    outcomes = list(outcomes)
    return f"{sum(outcomes)} of {len(outcomes)}"


def measure(clips, instruments, false_alarms):
    polyps = {}
    for name, clip in clips.items():
        frames = zip(clip["preds"], clip["truth"], strict=True)
        polyps[name] = [found for found, truth in frames if found.score > 0.5 and truth.any()]
    polyps = {name: found for name, found in polyps.items() if len(found) >= 9}
    early = {name: views(found[: len(found) // 3]) for name, found in polyps.items()}
    late = {name: views(found[-(len(found) // 3) :]) for name, found in polyps.items()}

    def suggested(name, known):
        return appearance.resembles(late[name], known, {})[0]

    def alike(one, other):
        return bool(appearance.resembles(other, {}, {"rejected": one})[1])

    with_own = [(name, suggested(name, early)) for name in polyps]
    whole = [views(found) for found in polyps.values()]
    alarms = [(name, views([found])) for name, found in false_alarms]
    return {
        "splits within one clip": {
            name: sorted(found) for name, clip in clips.items() if (found := splits(clip["preds"]))
        },
        "frames in the clips": sum(len(clip["preds"]) for clip in clips.values()),
        "split from one lesion to another": share(
            is_split_at_join(*pair) for pair in itertools.permutations(polyps.values(), 2)
        ),
        "split between an instrument and a lesion": share(
            is_split_at_join(*pair)
            for name, found in polyps.items()
            for pair in ((instruments[name][0], found), (found, instruments[name][1]))
        ),
        "suggestions for a lesion that returns": Counter(
            "none" if got is None else "right" if got == name else "wrong" for name, got in with_own
        ),
        "suggestions for a new lesion": share(
            suggested(name, {k: v for k, v in early.items() if k != name}) is not None
            for name in polyps
        ),
        "an instrument grouped with itself": share(
            alike(*map(views, runs)) for runs in instruments.values()
        ),
        "a lesion grouped with an instrument": share(
            alike(views(runs[0]), one) for runs in instruments.values() for one in whole
        ),
        "a false alarm grouped with another of its procedure": share(
            alike(a[1], b[1]) for a, b in itertools.combinations(alarms, 2) if a[0] == b[0]
        ),
        "a lesion grouped with a false alarm": share(
            alike(alarm, one) for _, alarm in alarms for one in whole
        ),
    }


def load(folder, sets):
    folder.mkdir(parents=True, exist_ok=True)
    clips, instruments, false_alarms = {}, {}, []
    for clip in (clip for one in find_sets(sets) for clip in one.clips):
        image = clip.samples[0].image
        if len(clip.samples) == 1:
            found = kept(folder / f"{image.stem}.pkl", partial(analysed, clip))["preds"][0]
            false_alarms += [(image.stem.split("_")[0], found)] * (found.score > 0.5)
        else:
            name = image.parents[1].name
            clips[name] = kept(folder / f"{name}.pkl", partial(analysed, clip))
            seed = int("0" + "".join(filter(str.isdigit, name)))
            instruments[name] = kept(folder / f"{name}.ins", partial(instrument, clip, seed))
    return clips, instruments, false_alarms


if __name__ == "__main__":
    cache_folder, *set_folders = map(Path, sys.argv[1:])
    print(json.dumps(measure(*load(cache_folder, set_folders)), indent=1))

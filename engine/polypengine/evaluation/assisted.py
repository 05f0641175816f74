"""Scores clicks and propagation, through the same code as the window's tools."""

import time
from collections import defaultdict
from itertools import groupby, islice
from typing import Any

import numpy as np

from polypengine.assist.clicks import ClickSession
from polypengine.assist.features import FeatureSource
from polypengine.assist.grid import Kind, Prompt
from polypengine.assist.propagation import propagate
from polypengine.assist.sam import Sam
from polypengine.datasets import Clip, LabelledSet
from polypengine.evaluation.clicker import Answer, clicking, sam_alone
from polypengine.evaluation.overlap import Overlap, dice
from polypengine.evaluation.segmentation import clip_stream
from polypengine.inference.segmenter import Segmenter
from polypengine.masks.files import read_mask
from polypengine.masks.shapes import islands
from polypengine.progress import OnProgress, Progress

CLICKS = 5
HARD = 0.7
KEY_EVERY = 20


def _mean(rows: list[Any]) -> Any:
    return np.mean(rows, axis=0).tolist() if rows else None


def evaluate_clicks(
    labelled: LabelledSet,
    segmenter: Segmenter,
    sam: Sam | None,
    frames: int,
    on_progress: OnProgress,
) -> dict[str, Any]:
    """On up to ``frames`` frames that show a polyp, spread evenly through the set."""
    usable = [
        (c, i) for c in labelled.clips for i, s in enumerate(c.samples) if read_mask(s.mask).any()
    ]
    places = np.unique(
        np.linspace(0, len(usable) - 1, min(frames, len(usable))).round().astype(int)
    )
    rows: defaultdict[str, list[Any]] = defaultdict(list)
    seconds = []
    for clip, group in groupby((usable[place] for place in places), key=lambda pair: pair[0]):
        source = FeatureSource(clip_stream(clip, segmenter), sam)
        for _, index in group:
            features, truth = source(index), clip.samples[index].load()[1]
            answers: dict[str, Answer] = {"": ClickSession(features, sam, None).mask}
            if sam is not None:
                answers["without_sam_"] = ClickSession(features, None, None).mask
                answers["sam_alone_"] = sam_alone(features, sam)
            alone = dice(features.mask(features.logits), truth)
            rows["model_alone_dice"].append(alone)
            for name, answer in answers.items():
                scores, began = [], time.perf_counter()
                for mask in islice(clicking(answer, truth), CLICKS):
                    if not name:
                        seconds.append(time.perf_counter() - began)
                    scores.append(dice(mask, truth))
                    began = time.perf_counter()
                rows[f"{name}dice_by_click"].append(scores)
                rows[f"{name}hard_dice_after_one"] += scores[:1] * (alone < HARD)
            x, y, width, height = max(islands(truth), key=lambda piece: int(piece.pixels.sum())).box
            box = [Prompt(x, y, Kind.BOX_START), Prompt(x + width, y + height, Kind.BOX_END)]
            rows["box_dice"].append(dice(ClickSession(features, sam, None).mask(box), truth))
            on_progress(Progress(labelled.name, len(rows["box_dice"]), len(places)))
    return {
        "dice_by_click": None,
        **{name: _mean(values) for name, values in rows.items()},
        "frames": len(places),
        "hard_frames": len(rows["hard_dice_after_one"]),
        "click_ms_95th_percentile": 1000 * float(np.percentile(seconds, 95)) if seconds else None,
        "with_sam": sam is not None,
    }


def evaluate_propagation(
    labelled: LabelledSet, segmenter: Segmenter, sam: Sam | None, on_progress: OnProgress
) -> dict[str, Any]:
    """Propagate the true mask forward from every 20th frame, unless that frame is empty.

    Where the track has stopped, the window shows the model's own mask, and so ``dice`` scores
    that. The ``carried_only`` figures count such frames as empty.
    """
    kinds = ["", "carried_only_", "model_alone_", *(["sam_alone_"] if sam else [])]
    scores, done = {kind: Overlap() for kind in kinds}, 0
    for clip in labelled.clips:
        source = FeatureSource(clip_stream(clip, segmenter), sam, keep=KEY_EVERY)
        for key in range(0, len(clip.samples), KEY_EVERY):
            _score_span(clip, source, key, scores)
            done += min(KEY_EVERY, len(clip.samples) - key)
            on_progress(Progress(labelled.name, done, len(labelled)))
    figures: dict[str, Any] = {**scores.pop("").figures(), "with_sam": sam is not None}
    for kind, overlap in scores.items():
        figures |= {kind + name: overlap.figures()[name] for name in ("dice", "false_alarm_rate")}
    return figures


def _score_span(clip: Clip, source: FeatureSource, key: int, scores: dict[str, Overlap]) -> None:
    given, frames = (
        clip.samples[key].load()[1],
        range(key + 1, min(key + KEY_EVERY, len(clip.samples))),
    )
    if not given.any() or not frames:
        return
    propagated = dict(propagate(source, frames, given, sam=source.sam))
    tracker = source.sam.tracker(source(key).sam, source(key).shares(given)) if source.sam else None
    for index in frames:
        features, truth, mask = source(index), clip.samples[index].load()[1], propagated.get(index)
        own = features.mask(features.logits)
        masks = {
            "": own if mask is None else mask,
            "carried_only_": np.zeros_like(own) if mask is None else mask,
            "model_alone_": own,
        }
        if tracker is not None:
            masks["sam_alone_"] = features.mask(tracker.step(features.sam)[0])
        for kind, result in masks.items():
            scores[kind].add(result, truth, features.field.width * features.field.height)

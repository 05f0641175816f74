"""Scores clicks and boxes, through the same code as the window's tools."""

import time
from collections import defaultdict
from itertools import groupby, islice
from typing import Any

import numpy as np

from polypengine.assist.clicks import ClickSession
from polypengine.assist.features import FeatureSource
from polypengine.assist.grid import box_prompts
from polypengine.assist.sam import Sam
from polypengine.datasets import LabelledSet
from polypengine.evaluation.clicker import CLICKS, Answer, clicking, sam_alone
from polypengine.evaluation.overlap import dice
from polypengine.evaluation.segmentation import clip_stream
from polypengine.inference.segmenter import Segmenter
from polypengine.masks.shapes import islands
from polypengine.progress import OnProgress, Progress

_HARD_DICE = 0.7
"""A frame counts as hard if the model alone scores below this."""


def evaluate_clicks(
    labelled: LabelledSet,
    segmenter: Segmenter,
    sam: Sam | None,
    frames: int,
    on_progress: OnProgress,
) -> dict[str, Any]:
    """On up to ``frames`` frames that show a polyp, spread evenly through the set."""
    usable = [(c, i) for c in labelled.clips for i, s in enumerate(c.samples) if s.shows_polyp()]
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
                rows[f"{name}hard_dice_after_one"] += scores[:1] * (alone < _HARD_DICE)
            box = box_prompts(max(islands(truth), key=lambda piece: int(piece.pixels.sum())).box)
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


def _mean(rows: list[Any]) -> Any:
    return np.mean(rows, axis=0).tolist() if rows else None

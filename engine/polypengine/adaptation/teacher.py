"""Pseudo-labels: the source model's careful look at a run of frames, made to persist in time."""

from collections.abc import Sequence

import cv2
import numpy as np

from polypengine.adaptation.pool import Basis
from polypengine.arrays import Floats, Mask, Picture
from polypengine.assist.grid import GRID, FrameFeatures, iou, to_grid
from polypengine.assist.tracking import Tracker
from polypengine.inference.careful import look_again, with_neighbours
from polypengine.inference.prediction import ALARM_SHARE
from polypengine.inference.segmenter import Segmenter, Shot
from polypengine.media.field_of_view import Box
from polypengine.media.images import resize

_SURE, _DOUBTFUL = 2.0, (-4.0, 0.0)
"""Logits: above the first a frame can start a track, and between the others it teaches nothing."""
_REACH = 2
"""A track is believed for so many frames beyond the last one in which the model backs it."""
_BACKED = 0.2


def pseudo_labels(
    segmenter: Segmenter, crops: Sequence[Picture], *, tracking: bool
) -> list[tuple[Mask, Basis]]:
    """Masks at the model's input size. Without ``tracking`` the crops are unrelated."""
    side, size = segmenter.header.settings.input_size, 2 * segmenter.batch_size
    looks = []
    for first in range(0, len(crops), size):
        batch = crops[first : first + size]
        shots = [Shot(crop, Box(0, 0, *crop.shape[1::-1])) for crop in batch]
        analyses = segmenter.analyse_many(shots, range(len(shots)), tokens=True)
        looks += look_again(segmenter, analyses, batch)
    frames = []
    for place, look in enumerate(looks):
        near = looks[max(0, place - 2) : place] + looks[place + 1 : place + 3] if tracking else []
        logits, presence = with_neighbours(look, near)
        tokens = look.tokens.cpu().numpy()
        frames.append(
            FrameFeatures(
                Box(0, 0, side, side),
                (side, side),
                resize(crops[place], GRID, GRID),
                to_grid(np.minimum(logits, presence)),
                tokens.reshape(round(len(tokens) ** 0.5), -1, tokens.shape[1]),
            )
        )
    if tracking and len(frames) > 2:
        return through_time(frames)
    return [_alone(frame) for frame in frames]


def through_time(frames: Sequence[FrameFeatures]) -> list[tuple[Mask, Basis]]:
    """Drop detections that do not persist, and carry sure ones over the frames that lack them."""
    labels = [_alone(frame) for frame in frames]
    own = [mask for mask, _ in labels]
    scores = [_score(frame.logits) for frame in frames]
    for place, mask in enumerate(own):
        either_side = own[max(0, place - 1) : place] + own[place + 1 : place + 2]
        if mask.any() and not any(other.any() for other in either_side):
            # At a run's end, or where the model is sure, it may be a glimpse of a real polyp.
            glimpse = scores[place] > _SURE or len(either_side) < 2
            labels[place] = (mask, "unsure") if glimpse else (np.zeros_like(mask), "pseudo")

    for seed, score in enumerate(scores):
        if score <= _SURE or labels[seed][1] == "unsure":
            continue
        for step in (1, -1):
            if 0 <= seed + step < len(frames) and scores[seed + step] <= _SURE:
                _carry(frames, seed, step, scores, own, labels)
    return labels


def _carry(
    frames: Sequence[FrameFeatures],
    seed: int,
    step: int,
    scores: Sequence[float],
    own: Sequence[Mask],
    labels: list[tuple[Mask, Basis]],
) -> None:
    """From a sure frame, until the lesion has gone or the next sure frame."""
    tracker, unbacked = Tracker(frames[seed], own[seed]), 0
    for place in range(seed + step, len(frames) if step > 0 else -1, step):
        logits = None if scores[place] > _SURE else tracker.step(frames[place])
        if logits is None:
            return
        mask = frames[place].mask(logits)
        unbacked = 0 if iou(mask, own[place]) > _BACKED else unbacked + 1
        if unbacked <= _REACH:
            labels[place] = mask, "pseudo"
        elif not labels[place][0].any():
            labels[place] = mask, "unsure"


def _alone(frame: FrameFeatures) -> tuple[Mask, Basis]:
    score, mask = _score(frame.logits), frame.mask(frame.logits)
    return mask & (score > 0), "unsure" if _DOUBTFUL[0] < score < _DOUBTFUL[1] else "pseudo"


def _score(logits: Floats) -> float:
    return float(np.quantile(cv2.resize(logits, (96, 96)), 1 - ALARM_SHARE))

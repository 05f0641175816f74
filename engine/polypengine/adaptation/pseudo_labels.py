"""Pseudo-labels: the source model's masks in careful mode, made consistent over time."""

from collections.abc import Sequence

import cv2
import numpy as np

from polypengine.adaptation.pool import Basis
from polypengine.arrays import Floats, Mask, Picture
from polypengine.assist.grid import GRID, FrameFeatures, iou, to_grid
from polypengine.assist.tracking import Tracker
from polypengine.inference.careful import augmented
from polypengine.inference.prediction import ALARM_SHARE
from polypengine.inference.segmenter import FrameInput, Segmenter
from polypengine.inference.temporal import Evidence, corrected, neighbours_of
from polypengine.inference.tokens import unit_length
from polypengine.media.field_of_view import Box
from polypengine.media.images import resize

_CONFIDENT_LOGIT = 2.0
"""A frame that scores above this can start a track."""
_EMPTY_LOGIT = -4.0
"""A frame that scores between this and zero is too doubtful to learn from."""
_MAX_UNCONFIRMED_FRAMES = 2
"""A track is used for this many frames beyond the last one where it overlaps the prediction."""
_CONFIRMING_IOU = 0.2


def pseudo_labels(
    segmenter: Segmenter, crops: Sequence[Picture], *, tracking: bool
) -> list[tuple[Mask, Basis]]:
    """Masks at the model's input size. Without ``tracking`` the crops are unrelated."""
    side, size = segmenter.header.settings.input_size, 2 * segmenter.batch_size
    results = []
    for first in range(0, len(crops), size):
        batch = crops[first : first + size]
        inputs = [FrameInput(crop, Box(0, 0, *crop.shape[1::-1])) for crop in batch]
        analyses = segmenter.analyse_many(inputs, range(len(inputs)), tokens=True)
        results += augmented(segmenter, analyses, batch)
    evidence = {place: Evidence.of(result.prediction) for place, result in enumerate(results)}
    frames = []
    for place, result in enumerate(results):
        prediction = corrected(evidence[place], neighbours_of(place, evidence) if tracking else [])
        assert result.tokens is not None
        frames.append(
            FrameFeatures(
                Box(0, 0, side, side),
                (side, side),
                resize(crops[place], GRID, GRID),
                to_grid(prediction.capped_logits()),
                unit_length(result.tokens - result.tokens.mean(axis=(0, 1))),
            )
        )
    if tracking and len(frames) > 2:
        return smooth_over_time(frames)
    return [_single_frame_label(frame) for frame in frames]


def smooth_over_time(frames: Sequence[FrameFeatures]) -> list[tuple[Mask, Basis]]:
    """Drop detections that do not persist, and propagate confident ones to frames without any."""
    labels = [_single_frame_label(frame) for frame in frames]
    predicted = [mask for mask, _ in labels]
    scores = [_score(frame.logits) for frame in frames]
    for place, mask in enumerate(predicted):
        either_side = predicted[max(0, place - 1) : place] + predicted[place + 1 : place + 2]
        if mask.any() and not any(other.any() for other in either_side):
            # At a run's end, or where the model is confident, it may be a real polyp seen briefly.
            may_be_real = scores[place] > _CONFIDENT_LOGIT or len(either_side) < 2
            labels[place] = (mask, "unsure") if may_be_real else (np.zeros_like(mask), "pseudo")

    for seed, score in enumerate(scores):
        if score <= _CONFIDENT_LOGIT or labels[seed][1] == "unsure":
            continue
        for step in (1, -1):
            if 0 <= seed + step < len(frames) and scores[seed + step] <= _CONFIDENT_LOGIT:
                _propagate(frames, seed, step, scores, predicted, labels)
    return labels


def _propagate(
    frames: Sequence[FrameFeatures],
    seed: int,
    step: int,
    scores: Sequence[float],
    predicted: Sequence[Mask],
    labels: list[tuple[Mask, Basis]],
) -> None:
    """Track from a confident frame until the lesion has gone, or to the next confident frame."""
    tracker, unconfirmed = Tracker(frames[seed], predicted[seed]), 0
    for place in range(seed + step, len(frames) if step > 0 else -1, step):
        logits = None if scores[place] > _CONFIDENT_LOGIT else tracker.step(frames[place])
        if logits is None:
            return
        mask = frames[place].mask(logits)
        unconfirmed = 0 if iou(mask, predicted[place]) > _CONFIRMING_IOU else unconfirmed + 1
        if unconfirmed <= _MAX_UNCONFIRMED_FRAMES:
            labels[place] = mask, "pseudo"
        elif not labels[place][0].any():
            labels[place] = mask, "unsure"


def _single_frame_label(frame: FrameFeatures) -> tuple[Mask, Basis]:
    score, mask = _score(frame.logits), frame.mask(frame.logits)
    return mask & (score > 0), "unsure" if _EMPTY_LOGIT < score < 0 else "pseudo"


def _score(logits: Floats) -> float:
    return float(np.quantile(cv2.resize(logits, (96, 96)), 1 - ALARM_SHARE))

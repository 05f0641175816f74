"""Dice by clip and by lesion size, and the trade between Dice and false alarms.

A pooled Dice hides which clips and which lesions a model fails on. And most changes to a model
trade Dice for false alarms, so two models can be compared only at the same false-alarm rate.
"""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple, Self

import numpy as np

from polypengine.arrays import Mask
from polypengine.evaluation.overlap import Overlap, dice, is_alarm
from polypengine.inference.prediction import LOGIT_LIMIT, Prediction

SIZES = {
    "under_1_percent": (0.0, 0.01),
    "1_to_5_percent": (0.01, 0.05),
    "5_to_20_percent": (0.05, 0.2),
    "over_20_percent": (0.2, math.inf),
}
"""By the share of the field of view that the true mask covers."""
FALSE_ALARM_RATES = (0.02, 0.05, 0.1, 0.2)
_THRESHOLDS = np.arange(-LOGIT_LIMIT - 0.5, LOGIT_LIMIT + 0.5, 0.5)
"""Presence logits, from one that every frame passes to one that none does."""


class FrameScore(NamedTuple):
    """How one frame's mask scores if the presence score lets it show."""

    lesion_share: float
    """Of the field of view; 0 on a polyp-free frame."""
    dice: float
    alarm: bool
    presence: float

    @classmethod
    def of(cls, prediction: Prediction, truth: Mask, cutoff: float) -> Self:
        mask = replace(prediction, presence=math.inf).mask(cutoff)
        pixels = prediction.field.width * prediction.field.height
        share = int(np.count_nonzero(truth)) / pixels
        return cls(share, dice(mask, truth), is_alarm(mask, pixels), prediction.presence)


def pooled(frames: Sequence[FrameScore], threshold: float) -> dict[str, float | None]:
    """The figures when only frames whose presence logit is above ``threshold`` get their mask."""
    with_polyp = [one for one in frames if one.lesion_share]
    return Overlap(
        polyp_frames=len(with_polyp),
        polyp_free_frames=len(frames) - len(with_polyp),
        dice_sum=sum(one.dice for one in with_polyp if one.presence > threshold),
        alarms=sum(
            one.alarm and one.presence > threshold for one in frames if not one.lesion_share
        ),
    ).figures()


def by_size(frames: Sequence[FrameScore], threshold: float) -> dict[str, dict[str, Any]]:
    groups = {
        name: pooled([one for one in frames if least < one.lesion_share <= most], threshold)
        for name, (least, most) in SIZES.items()
    }
    return {
        name: {key: figures[key] for key in ("dice", "polyp_frames")}
        for name, figures in groups.items()
    }


def false_alarm_curve(frames: Sequence[FrameScore]) -> list[dict[str, float | None]]:
    """Dice and false alarms as the threshold on presence rises, while outlines stay as they are."""
    points = ((threshold, pooled(frames, threshold)) for threshold in _THRESHOLDS.tolist())
    return [
        {"presence_logit": threshold, **{key: at[key] for key in ("dice", "false_alarm_rate")}}
        for threshold, at in points
    ]


def dice_at_rate(frames: Sequence[FrameScore], rate: float) -> float | None:
    """The best Dice with at most this false-alarm rate. None without both kinds of frame."""
    free = [one.presence if one.alarm else -math.inf for one in frames if not one.lesion_share]
    if not free:
        return None
    allowed = math.floor(rate * len(free) + 1e-9)
    return pooled(frames, [*sorted(free, reverse=True), -math.inf][allowed])["dice"]

"""Compares a new model with its parent, on frames that it did not learn from."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import pairwise

import cv2
import numpy as np
from numpy.random import default_rng

from polypengine.adaptation.plan import Stage
from polypengine.adaptation.pool import Example, Pool
from polypengine.adaptation.verdict import FEWEST_EVIDENCE_FRAMES, Comparison, Metric, Verdict
from polypengine.arrays import Mask, Picture
from polypengine.evaluation.overlap import dice
from polypengine.inference.prediction import ALARM_SHARE
from polypengine.inference.segmenter import Segmenter
from polypengine.progress import OnProgress
from polypengine.training.augment import View, close_up

_MAX_DICE_LOSS = 0.01
_MIN_DICE_GAIN = 0.005
_MAX_ALARM_SHARE_RISE = 0.03
_MAX_LOST_SHARE = 0.1
_MAX_LOST_SHARE_WITH_LABELS = 0.5


@dataclass(frozen=True)
class HeldOutMasks:
    """One model's masks for each held-out frame."""

    upright: list[Mask]
    mirrored: list[Mask]
    """For the mirrored frame, mirrored back."""
    empty: list[Mask]
    """For crops of the frames that hold no polyp."""


def predict_held_out(
    segmenter: Segmenter, frames: Sequence[Example], tick: Callable[[], None]
) -> HeldOutMasks:
    level = np.log(segmenter.header.cutoff / (1 - segmenter.header.cutoff))

    def masks(pictures: Sequence[Picture]) -> list[Mask]:
        found = []
        for first in range(0, len(pictures), 8):
            for out in segmenter.alone(pictures[first : first + 8]):
                logits = out.logits.clamp(max=out.presence).numpy()
                mask = cv2.resize(logits, frames[0].mask.shape) > level
                found.append(mask & (mask.mean() > ALARM_SHARE))
                tick()
        return found

    rng = default_rng(0)
    views = (
        View(one.picture, one.mask.astype(np.float32)) for one in frames if one.basis != "unsure"
    )
    parts = [part.picture for view in views if (part := close_up(view, rng, on_polyp=False))]
    mirrored = masks([np.ascontiguousarray(one.picture[:, ::-1]) for one in frames])
    return HeldOutMasks(
        masks([one.picture for one in frames]), [m[:, ::-1] for m in mirrored], masks(parts)
    )


def compare(
    pool: Pool, parent: Segmenter, new: Segmenter, on_progress: OnProgress
) -> tuple[Verdict, list[tuple[Example, Mask, Mask]]]:
    """The verdict, and each held-out frame with the parent's mask and the new one."""
    frames = [one for one in pool.examples if one.role == "judge"]
    done = iter(range(1, 6 * len(frames) + 1))

    def tick() -> None:
        on_progress(Stage.COMPARING.progress(next(done), 6 * len(frames)))

    before, after = predict_held_out(parent, frames, tick), predict_held_out(new, frames, tick)
    verdict = judge(frames, before, after, pool.held_out_by)
    return verdict, list(zip(frames, before.upright, after.upright, strict=True))


def judge(
    frames: Sequence[Example], before: HeldOutMasks, after: HeldOutMasks, held_out_by: str
) -> Verdict:
    def compared(metric: Metric, values: Callable[[HeldOutMasks], Sequence[float]]) -> Comparison:
        old, new = values(before), values(after)
        means = (float(np.mean(one)) if len(one) else 0.0 for one in (old, new))
        return Comparison(metric, next(means), next(means), len(old))

    def against_masks(metric: Metric, basis: str, polyp: bool) -> Comparison:
        which = [
            n for n, one in enumerate(frames) if one.basis == basis and one.mask.any() == polyp
        ]
        if polyp:
            return compared(metric, lambda m: [dice(m.upright[n], frames[n].mask) for n in which])
        return compared(metric, lambda m: [bool(m.upright[n].any()) for n in which])

    # Both models are scored on the same frames. Otherwise finding less would raise agreement.
    flagged = [
        bool(old.any() or new.any()) for old, new in zip(before.upright, after.upright, strict=True)
    ]
    shown = [n for n, one in enumerate(flagged) if one]
    pairs = [
        (a, b)
        for a, b in pairwise(range(len(frames)))
        if frames[a].run == frames[b].run and (flagged[a] or flagged[b])
    ]
    findings: dict[int, list[int]] = {}
    for n, one in enumerate(frames):
        if one.basis != "unsure" and (one.mask & before.upright[n]).any():
            findings.setdefault(one.run, []).append(n)

    checked = against_masks(Metric.CHECKED_DICE, "checked", True)
    alarms = against_masks(Metric.FALSE_ALARMS, "checked", False)
    approved = against_masks(Metric.APPROVED_DICE, "approved", True)
    agreements = [
        compared(
            Metric.MIRROR_AGREEMENT,
            lambda m: [_agreement(m.upright[n], m.mirrored[n]) for n in shown],
        ),
        compared(
            Metric.TIME_AGREEMENT,
            lambda m: [_agreement(m.upright[a], m.upright[b]) for a, b in pairs],
        ),
        against_masks(Metric.PSEUDO_LABEL_DICE, "pseudo", True),
    ]
    share = compared(Metric.FLAGGED_SHARE, lambda m: [bool(mask.any()) for mask in m.upright])
    empty = [n for n, one in enumerate(frames) if one.basis == "pseudo" and not one.mask.any()]
    stray = compared(
        Metric.STRAY_SHARE,
        lambda m: [bool(mask.any()) for mask in (*m.empty, *(m.upright[n] for n in empty))],
    )
    lost = compared(
        Metric.LOST_FINDINGS,
        lambda m: [not any(m.upright[n].any() for n in run) for run in findings.values()],
    )

    has_labels = max(checked.frames, alarms.frames) >= FEWEST_EVIDENCE_FRAMES
    objections, noise = [], max(_MAX_ALARM_SHARE_RISE, 1.5 / max(1, stray.frames))
    if not share.after and (share.before or any(one.mask.any() for one in frames)):
        objections.append("It finds no polyp at all.")
    elif lost.after > (
        _MAX_LOST_SHARE_WITH_LABELS if checked.frames >= FEWEST_EVIDENCE_FRAMES else _MAX_LOST_SHARE
    ):
        objections.append(f"It loses {lost.after:.0%} of the findings that its parent made.")
    if _labels_look_wrong(frames, before):
        objections.append(
            "Most checked masks lie elsewhere than the polyps that the parent finds. "
            "Check that they belong to these frames."
        )
    if checked.frames >= FEWEST_EVIDENCE_FRAMES and checked.change < -_MAX_DICE_LOSS:
        objections.append("Its masks fit the checked ones less well.")
    if alarms.frames >= FEWEST_EVIDENCE_FRAMES and alarms.change > _MAX_ALARM_SHARE_RISE:
        objections.append("It raises more false alarms on checked frames.")
    if alarms.frames < FEWEST_EVIDENCE_FRAMES and stray.change > noise:
        objections.append("It flags more places where no polyp is thought to be.")
    if not has_labels and share.change > max(_MAX_ALARM_SHARE_RISE, 1.5 / max(1, share.frames)):
        objections.append(
            "It flags more frames, and only checked frames could tell whether those show polyps."
        )
    counted = [one.change for one in agreements if one.frames >= FEWEST_EVIDENCE_FRAMES]
    agreement = float(np.mean(counted)) if counted else 0.0
    if checked.frames < FEWEST_EVIDENCE_FRAMES and agreement < -_MAX_DICE_LOSS:
        objections.append("Its masks are less steady.")

    gains = []
    if checked.frames >= FEWEST_EVIDENCE_FRAMES and checked.change >= _MIN_DICE_GAIN:
        gains.append("Its masks fit the checked ones better.")
    if alarms.frames >= FEWEST_EVIDENCE_FRAMES and alarms.change < 0:
        gains.append("It raises fewer false alarms on checked frames.")
    if checked.frames < FEWEST_EVIDENCE_FRAMES and agreement >= _MIN_DICE_GAIN:
        gains.append("Its masks are steadier.")
    if counted and alarms.frames < FEWEST_EVIDENCE_FRAMES and stray.change < -noise:
        gains.append("It flags fewer places where no polyp is thought to be.")
    if not gains and not objections:
        enough = has_labels or counted
        objections.append(
            "It is no better than its parent."
            if enough
            else "Too few held-out frames show a polyp to judge it by."
        )
    rows = (checked, alarms, approved, *agreements, share, stray, lost)
    return Verdict(
        not objections,
        "checked" if has_labels else "indirect",
        held_out_by,
        len(frames),
        tuple(objections or gains),
        tuple(one for one in rows if one.frames),
    )


def _agreement(one: Mask, other: Mask) -> float:
    return dice(one, other) if one.any() else 0.0


def _labels_look_wrong(frames: Sequence[Example], parent: HeldOutMasks) -> bool:
    """Whether the checked masks miss the polyps that the parent finds consistently.

    Dice cannot show this: a model that learnt wrong labels scores well on wrong held-out ones.
    """
    overlaps = [
        dice(mask, one.mask)
        for one, mask, mirrored in zip(frames, parent.upright, parent.mirrored, strict=True)
        if one.basis == "checked" and one.mask.any() and _agreement(mask, mirrored) > 0.7
    ]
    return len(overlaps) >= 3 and float(np.median(overlaps)) < 0.25

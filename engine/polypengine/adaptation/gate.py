"""Compares a new model with its parent, on frames that it did not learn from."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import pairwise

import cv2
import numpy as np
from numpy.random import default_rng

from polypengine.adaptation.plan import COMPARING
from polypengine.adaptation.pool import Example, Pool
from polypengine.adaptation.verdict import ALARMS, ENOUGH, Row, Verdict
from polypengine.arrays import Mask, Picture
from polypengine.evaluation.overlap import dice
from polypengine.inference.prediction import ALARM_SHARE
from polypengine.inference.segmenter import Segmenter
from polypengine.progress import OnProgress, Progress
from polypengine.training.augment import View, close_up

_DICE_LOSS, _MORE_ALARMS, _GAIN = 0.01, 0.03, 0.005
_LOST_SHARE = 0.1


@dataclass(frozen=True)
class Answers:
    """One model's masks for each held-out frame."""

    upright: list[Mask]
    mirrored: list[Mask]
    """For the mirrored frame, mirrored back."""
    empty: list[Mask]
    """For those parts of the frames that hold no polyp."""


def answer(segmenter: Segmenter, frames: Sequence[Example], tick: Callable[[], None]) -> Answers:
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
    return Answers(
        masks([one.picture for one in frames]), [m[:, ::-1] for m in mirrored], masks(parts)
    )


def compare(
    pool: Pool, parent: Segmenter, new: Segmenter, on_progress: OnProgress
) -> tuple[Verdict, list[tuple[Example, Mask, Mask]]]:
    """The verdict, and each held-out frame with the parent's mask and the new one."""
    frames = [one for one in pool.examples if one.role == "judge"]
    done = iter(range(1, 6 * len(frames) + 1))

    def tick() -> None:
        on_progress(Progress(COMPARING, next(done), 6 * len(frames)))

    before, after = answer(parent, frames, tick), answer(new, frames, tick)
    verdict = judge(frames, before, after, pool.held_out_by)
    return verdict, list(zip(frames, before.upright, after.upright, strict=True))


def judge(frames: Sequence[Example], before: Answers, after: Answers, held_out_by: str) -> Verdict:
    def row(name: str, values: Callable[[Answers], Sequence[float]]) -> Row:
        old, new = values(before), values(after)
        means = (float(np.mean(one)) if len(one) else 0.0 for one in (old, new))
        return Row(name, next(means), next(means), len(old))

    def against_masks(name: str, basis: str, polyp: bool) -> Row:
        which = [
            n for n, one in enumerate(frames) if one.basis == basis and one.mask.any() == polyp
        ]
        if polyp:
            return row(name, lambda a: [dice(a.upright[n], frames[n].mask) for n in which])
        return row(name, lambda a: [bool(a.upright[n].any()) for n in which])

    # Both models are scored on the same frames, or one that found less would agree more.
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

    checked = against_masks("Dice on checked frames", "checked", True)
    alarms = against_masks(ALARMS, "checked", False)
    approved = against_masks("Dice on unedited approvals (favours their model)", "approved", True)
    agreements = [
        row(
            "Agreement across views", lambda a: [_alike(a.upright[n], a.mirrored[n]) for n in shown]
        ),
        row(
            "Agreement across time",
            lambda a: [_alike(a.upright[m], a.upright[n]) for m, n in pairs],
        ),
        against_masks("Agreement with the careful, tracked masks", "pseudo", True),
    ]
    share = row("Share of frames flagged", lambda a: [bool(mask.any()) for mask in a.upright])
    empty = [n for n, one in enumerate(frames) if one.basis == "pseudo" and not one.mask.any()]
    stray = row(
        "Flagged where no polyp is thought to be",
        lambda a: [bool(mask.any()) for mask in (*a.empty, *(a.upright[n] for n in empty))],
    )
    lost = row(
        "Share of the parent's findings lost",
        lambda a: [not any(a.upright[n].any() for n in run) for run in findings.values()],
    )

    has_labels = max(checked.frames, alarms.frames) >= ENOUGH
    faults, noise = [], max(_MORE_ALARMS, 1.5 / max(1, stray.frames))
    if not share.after and (share.before or any(one.mask.any() for one in frames)):
        faults.append("It finds no polyp at all.")
    elif lost.after > (0.5 if checked.frames >= ENOUGH else _LOST_SHARE):
        faults.append(f"It loses {lost.after:.0%} of the findings that its parent made.")
    if _labels_look_wrong(frames, before):
        faults.append(
            "Most checked masks lie elsewhere than the polyps that the parent finds. "
            "Check that they belong to these frames."
        )
    if checked.frames >= ENOUGH and checked.change < -_DICE_LOSS:
        faults.append("Its masks fit the checked ones less well.")
    if alarms.frames >= ENOUGH and alarms.change > _MORE_ALARMS:
        faults.append("It raises more false alarms on checked frames.")
    if alarms.frames < ENOUGH and stray.change > noise:
        faults.append("It flags more places where no polyp is thought to be.")
    if not has_labels and share.change > max(_MORE_ALARMS, 1.5 / max(1, share.frames)):
        faults.append(
            "It flags more frames, and only checked frames could tell whether those show polyps."
        )
    counted = [one.change for one in agreements if one.frames >= ENOUGH]
    agreement = float(np.mean(counted)) if counted else 0.0
    if checked.frames < ENOUGH and agreement < -_DICE_LOSS:
        faults.append("Its masks are less steady.")

    gains = []
    if checked.frames >= ENOUGH and checked.change >= _GAIN:
        gains.append("Its masks fit the checked ones better.")
    if alarms.frames >= ENOUGH and alarms.change < 0:
        gains.append("It raises fewer false alarms on checked frames.")
    if checked.frames < ENOUGH and agreement >= _GAIN:
        gains.append("Its masks are steadier.")
    if counted and alarms.frames < ENOUGH and stray.change < -noise:
        gains.append("It flags fewer places where no polyp is thought to be.")
    if not gains and not faults:
        enough = has_labels or counted
        faults.append(
            "It is no better than its parent."
            if enough
            else "Too few held-out frames show a polyp to judge it by."
        )
    rows = (checked, alarms, approved, *agreements, share, stray, lost)
    return Verdict(
        not faults,
        "checked" if has_labels else "indirect",
        held_out_by,
        len(frames),
        tuple(faults or gains),
        tuple(one for one in rows if one.frames),
    )


def _alike(one: Mask, other: Mask) -> float:
    return dice(one, other) if one.any() else 0.0


def _labels_look_wrong(frames: Sequence[Example], parent: Answers) -> bool:
    """Held-out labels are as wrong as those that were learnt, so Dice alone would not tell."""
    overlaps = [
        dice(mask, one.mask)
        for one, mask, mirrored in zip(frames, parent.upright, parent.mirrored, strict=True)
        if one.basis == "checked" and one.mask.any() and _alike(mask, mirrored) > 0.7
    ]
    return len(overlaps) >= 3 and float(np.median(overlaps)) < 0.25

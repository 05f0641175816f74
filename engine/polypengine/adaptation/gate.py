"""Judges a new model against its parent, from their results on what it did not learn from."""

from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from polypengine.adaptation.held_out import Detections, HeldOutResults
from polypengine.adaptation.pool import Example
from polypengine.adaptation.resampling import Paired, outcome
from polypengine.adaptation.verdict import (
    FEWEST_EVIDENCE_FRAMES,
    Bar,
    Comparison,
    Metric,
    Objection,
    Outcome,
    Topic,
    Verdict,
)
from polypengine.arrays import Mask
from polypengine.evaluation.overlap import dice

_HARMLESS_DICE_LOSS = 0.02
"""Against masks that the trained model drew, even a harmless change loses a little."""
_MAX_REFERENCE_LOGIT_LOSS = 0.6
"""Scores that are one logit lower miss enough faint polyps to cost about .01 Dice."""
_SURE_LOGIT = 6.0
_LEAST_CHANGE = {Topic.FOUND: 0.02, Topic.FALSE_ALARMS: 0.02, Topic.OUTLINES: 0.003}
_PLENTY_CHECKED_FRAMES = 20
"""With this many, no other frame is consulted."""


class _Masks(NamedTuple):
    """One model's masks, by the place of the held-out frame."""

    upright: list[Mask]
    mirrored: dict[int, Mask]


def judge(
    frames: Sequence[Example],
    reference_masks: Sequence[Mask],
    before: HeldOutResults,
    after: HeldOutResults,
    held_out_by: str,
    *,
    is_presence_fitted: bool,
) -> Verdict:
    """``is_presence_fitted`` says that the presence shift was set on these polyp-free views."""
    with_polyp = [n for n, one in enumerate(frames) if one.shows_polyp]
    old, new = (
        _Masks(one.upright.masks, dict(zip(with_polyp, one.mirrored.masks, strict=True)))
        for one in (before, after)
    )

    def paired(places: Sequence[int], value: Callable[[_Masks, int], float]) -> list[Paired]:
        return [
            Paired(value(old, n), value(new, n), frames[n].recording_key, frames[n].run)
            for n in places
        ]

    def of_basis(places: Sequence[int], *bases: str) -> list[int]:
        return [n for n in places if frames[n].basis in bases]

    def fit(masks: _Masks, n: int) -> float:
        """A model's own mask would favour it, so such a label is compared with the mirror image."""
        return dice(
            (masks.upright if frames[n].basis == "checked" else masks.mirrored)[n], frames[n].mask
        )

    def flagged(masks: _Masks, n: int) -> float:
        return float(masks.upright[n].any())

    outside = [n for n, one in enumerate(frames) if one.is_outside_lesions]
    checked_fit = paired(of_basis(with_polyp, "checked"), fit)
    approved_fit = paired(of_basis(with_polyp, "approved"), fit)
    pseudo_fit = paired(of_basis(with_polyp, "pseudo"), fit)
    checked_alarms = paired(of_basis(outside, "checked"), flagged)
    other_alarms = paired(of_basis(outside, "pseudo", "unsure"), flagged)
    reference_fit, reference_alarms = _on_reference(
        reference_masks, before.reference, after.reference
    )

    found_in = (_found(checked_fit + approved_fit), _found(pseudo_fit))
    alarms = _bar(Topic.FALSE_ALARMS, checked_alarms, other_alarms, reference_alarms)
    if is_presence_fitted and alarms and alarms.outcome == Outcome.BETTER:
        # The shift was lowered until these views passed, so they can show harm but no gain.
        alarms = alarms._replace(outcome=Outcome.TOO_CLOSE, fitted_gain=True)
    possible = (
        _bar(Topic.FOUND, *found_in),
        alarms,
        _bar(Topic.OUTLINES, checked_fit, approved_fit + pseudo_fit),
    )
    bars = tuple(one for one in possible if one is not None)

    objection = None
    if _labels_look_wrong(frames, old):
        objection = Objection.WRONG_LABELS
    elif with_polyp and not any(mask.any() for mask in new.upright):
        objection = Objection.FINDS_NOTHING
    elif has_forgotten(reference_masks, before.reference, after.reference):
        objection = Objection.FORGETS
    elif all(one.topic != Topic.FALSE_ALARMS for one in bars):
        objection = Objection.ALARMS_UNMEASURED

    # Both models are scored on the same frames. Otherwise finding less would raise agreement.
    shown = [old.upright[n].any() or new.upright[n].any() for n in range(len(frames))]
    followed = [
        a
        for a, b in pairwise(range(len(frames)))
        if frames[a].run == frames[b].run and (shown[a] or shown[b])
    ]
    details = {
        Metric.CHECKED_DICE: checked_fit,
        Metric.FALSE_ALARMS: checked_alarms,
        Metric.APPROVED_DICE: approved_fit,
        Metric.MIRROR_AGREEMENT: paired(
            with_polyp, lambda m, n: _agreement(m.upright[n], m.mirrored[n])
        ),
        Metric.TIME_AGREEMENT: paired(
            followed, lambda m, n: _agreement(m.upright[n], m.upright[n + 1])
        ),
        Metric.PSEUDO_LABEL_DICE: pseudo_fit,
        Metric.FLAGGED_SHARE: paired(range(len(frames)), flagged),
        Metric.STRAY_SHARE: other_alarms,
        Metric.LOST_FINDINGS: _lost_findings(frames, old, new),
        Metric.REFERENCE_DICE: reference_fit,
        Metric.REFERENCE_ALARMS: reference_alarms,
    }
    rows = tuple(
        Comparison(metric, *_means(one), len(one)) for metric, one in details.items() if one
    )
    return Verdict.following(bars, objection, held_out_by, len(frames), rows)


def has_forgotten(masks: Sequence[Mask], before: Detections, after: Detections) -> bool:
    """Whether the new model outlines the reference set's polyps worse, or is less sure of them."""
    polyps = [n for n, mask in enumerate(masks) if mask.any()]
    if not polyps:
        return False
    old_dice, new_dice = (
        float(np.mean([dice(one.outlines[n], masks[n]) for n in polyps])) for one in (before, after)
    )
    old, new = (float(one.scores[polyps].clip(max=_SURE_LOGIT).mean()) for one in (before, after))
    return old_dice - new_dice > _HARMLESS_DICE_LOSS or old - new > _MAX_REFERENCE_LOGIT_LOSS


def _on_reference(
    masks: Sequence[Mask], before: Detections, after: Detections
) -> tuple[list[Paired], list[Paired]]:
    """Dice on the reference set's polyps, and false alarms on its other views."""
    fit, alarms = [], []
    for n, (truth, old, new) in enumerate(zip(masks, before.masks, after.masks, strict=True)):
        if truth.any():
            fit.append(Paired(dice(old, truth), dice(new, truth), None, n))
        else:
            alarms.append(Paired(float(old.any()), float(new.any()), None, n))
    return fit, alarms


def _bar(
    topic: Topic, direct: list[Paired], indirect: list[Paired], last_resort: Sequence[Paired] = ()
) -> Bar | None:
    """Checked frames decide where they can, and other frames never overrule them."""

    def bar(frames: Sequence[Paired], checked: int) -> Bar:
        (before, after), least = _means(frames), _LEAST_CHANGE[topic]
        if topic == Topic.OUTLINES and not checked and after < before:
            least = _HARMLESS_DICE_LOSS
        result = outcome(frames, least, more_is_better=topic != Topic.FALSE_ALARMS)
        return Bar(topic, before, after, result, len(frames), checked)

    own = direct + indirect
    if len(direct) >= FEWEST_EVIDENCE_FRAMES:
        alone = bar(direct, len(direct))
        if alone.outcome != Outcome.TOO_CLOSE or len(direct) >= _PLENTY_CHECKED_FRAMES:
            return alone
        together = bar(own, len(direct))
        return together if alone.gain * together.gain >= 0 else alone
    if len(own) >= FEWEST_EVIDENCE_FRAMES:
        return bar(own, len(direct))
    if len(own) + len(last_resort) >= FEWEST_EVIDENCE_FRAMES:
        return bar([*own, *last_resort], len(direct))._replace(from_reference=len(last_resort))
    return None


def _means(frames: Sequence[Paired]) -> tuple[float, float]:
    before, after = np.mean([one[:2] for one in frames], axis=0).tolist()
    return before, after


def _found(fits: Sequence[Paired]) -> list[Paired]:
    return [one._replace(before=float(one.before > 0), after=float(one.after > 0)) for one in fits]


def _lost_findings(frames: Sequence[Example], old: _Masks, new: _Masks) -> list[Paired]:
    findings: dict[int, list[int]] = {}
    for n, one in enumerate(frames):
        if one.shows_polyp and (one.mask & old.upright[n]).any():
            findings.setdefault(one.run, []).append(n)
    return [
        Paired(0, float(not any(new.upright[n].any() for n in places)), None, run)
        for run, places in findings.items()
    ]


def _agreement(one: Mask, other: Mask) -> float:
    return dice(one, other) if one.any() else 0.0


def _labels_look_wrong(frames: Sequence[Example], parent: _Masks) -> bool:
    """Whether the checked masks miss the polyps that the parent finds consistently.

    Dice cannot show this: a model that learnt wrong labels scores well on wrong held-out ones.
    """
    overlaps = [
        dice(parent.upright[n], frames[n].mask)
        for n, mirrored in parent.mirrored.items()
        if frames[n].basis == "checked" and _agreement(parent.upright[n], mirrored) > 0.7
    ]
    return len(overlaps) >= 3 and float(np.median(overlaps)) < 0.25

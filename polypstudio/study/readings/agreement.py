"""How well two readers agree over a study, with intervals from resampling its patients."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from polypstudio.formatting import counted
from polypstudio.project.record import LESION, PROCEDURE, TEXT, Field, Value, size_class, value_text
from polypstudio.project.store import Project
from polypstudio.project.values import listed_value
from polypstudio.study import figures
from polypstudio.study.figures import Section
from polypstudio.study.readings.comparison import common_frames, dice, is_usable, match_lesions
from polypstudio.study.readings.pairs import ReadingPair
from polypstudio.study.statistics import RESAMPLES, Estimate, kappa, ratio, resampled

_POLYP_OR_NOT = ""
"""The key of the question that is asked of frames. The other questions are fields' keys."""
_NOTE = f"""Frames count if both readers checked them and neither called them unusable. Dice is
the mean over the frames in which both drew a mask. A field's kappa is unweighted, over the matched
lesions or the procedures for which both readers filled it in; sizes are compared in three classes.
Kappa is undefined when both readers gave everything one and the same answer. Brackets give the
95 % interval from {RESAMPLES:,} resamples of the patients, where there are at least two, and the
number of items."""


@dataclass
class _Patient:
    """One patient's counts."""

    answers: defaultdict[str, Counter[tuple[object, object]]] = field(
        default_factory=lambda: defaultdict(Counter)
    )
    """For each question, how often the two readers gave each pair of answers."""
    dice: list[float] = field(default_factory=list)
    lesions: Counter[str] = field(default_factory=Counter)


class FieldAgreement(NamedTuple):
    """The agreement on one field of a record."""

    field: Field
    scope: str
    items: int
    same: int
    kappa: Estimate


@dataclass(frozen=True)
class Agreement:
    """The comparison of two readings."""

    procedures: int
    patients: int
    frames: int
    same_frames: int
    kappa: Estimate
    dice_frames: int
    dice: Estimate
    matched: int
    first_only: int
    second_only: int
    matched_share: Estimate
    fields: list[FieldAgreement]

    def to_json(self) -> dict[str, Any]:
        def interval(one: Estimate) -> list[float | None] | None:
            return None if one.low is None else [one.low, one.high]

        return {
            "procedures": self.procedures,
            "patients": self.patients,
            "frames": self.frames,
            "kappa": self.kappa.value,
            "kappa_interval": interval(self.kappa),
            "dice": self.dice.value,
            "dice_interval": interval(self.dice),
            "dice_frames": self.dice_frames,
            "lesions": {
                "matched": self.matched,
                "first_only": self.first_only,
                "second_only": self.second_only,
                "matched_share": self.matched_share.value,
                "matched_share_interval": interval(self.matched_share),
            },
            "fields": {
                one.field.key: {
                    "items": one.items,
                    "same": one.same,
                    "kappa": one.kappa.value,
                    "kappa_interval": interval(one.kappa),
                }
                for one in self.fields
            },
        }

    def section(self) -> Section:
        both = f"{counted(self.procedures, 'procedure')} of {counted(self.patients, 'patient')}"
        table = Section("agreement", "Agreement between two readers", [both], _NOTE)
        lesions = self.matched + self.first_only + self.second_only
        table.add("Frames with the same verdict", figures.share(self.same_frames, self.frames))
        table.add("Kappa, polyp or not", figures.estimated(self.kappa, self.frames, "frame"))
        table.add("Dice", figures.estimated(self.dice, self.dice_frames, "frame"))
        matched, (_, low, high) = figures.share(self.matched, lesions), self.matched_share
        if low is not None and high is not None:
            text = f"{matched.text[:-1]}; {100 * low:.0f} to {100 * high:.0f} %)"
            matched = matched._replace(text=text, low=low, high=high)
        table.add("Lesions that both found", matched)
        table.add("Lesions that the second reader missed", figures.share(self.first_only, lesions))
        table.add("Lesions that the first reader missed", figures.share(self.second_only, lesions))
        for one in (one for one in self.fields if one.items):
            table.add(
                f"Kappa, {one.field.label}", figures.estimated(one.kappa, one.items, one.scope)
            )
        return table


def compared_fields(project: Project, scope: str) -> list[Field]:
    """Free text is not compared."""
    return [one for one in project.fields(scope) if one.kind != TEXT]


def answer(field: Field, value: Value) -> str:
    """The class that a value is compared as; empty if the reader has not given one."""
    if field.key == "size_mm" and isinstance(value, int | float):
        return size_class(value)
    text = listed_value(field, value_text(value)) or value_text(value)
    return "" if text == "pending" else text.casefold()


def measure_agreement(project: Project, pairs: Iterable[ReadingPair]) -> Agreement:
    """``project`` is the first reader's, whose protocol names the fields."""
    fields = {scope: compared_fields(project, scope) for scope in (LESION, PROCEDURE)}
    patients: defaultdict[str, _Patient] = defaultdict(_Patient)
    procedures = 0
    for pair in pairs:
        procedures += 1
        _count(pair, fields, patients[pair.procedure.patient_key])
    everyone = [patients[key] for key in sorted(patients)]
    lesions = sum((one.lesions for one in everyone), Counter[str]())
    overlaps = np.array([(sum(one.dice), len(one.dice)) for one in everyone]).reshape(-1, 2)
    found = np.array([(one.lesions["both"], one.lesions.total()) for one in everyone], float)
    return Agreement(
        procedures,
        len(everyone),
        *_agreement_on(_POLYP_OR_NOT, everyone),
        sum(len(one.dice) for one in everyone),
        resampled(overlaps, ratio),
        lesions["both"],
        lesions["first"],
        lesions["second"],
        resampled(found.reshape(-1, 2), ratio),
        [
            FieldAgreement(one, scope, *_agreement_on(one.key, everyone))
            for scope, own in fields.items()
            for one in own
        ],
    )


def _count(pair: ReadingPair, fields: Mapping[str, Sequence[Field]], patient: _Patient) -> None:
    for place in common_frames(pair):
        if is_usable(pair, place):
            one, other = pair.first.masks.get(place), pair.second.masks.get(place)
            patient.answers[_POLYP_OR_NOT][bool(one), bool(other)] += 1
            patient.dice += [dice(one, other)] if one and other else []
    matching = match_lesions(pair)
    patient.lesions.update(
        both=len(matching.pairs), first=len(matching.first_only), second=len(matching.second_only)
    )
    subjects: list[tuple[str, str | None, str | None]] = [(PROCEDURE, None, None)]
    subjects += [(LESION, a, b) for a, b in matching.pairs.items()]
    for scope, a, b in subjects:
        ours, theirs = pair.first.record(a), pair.second.record(b)
        for one_field in fields[scope]:
            given = tuple(answer(one_field, r.get(one_field.key)) for r in (ours, theirs))
            if all(given):
                patient.answers[one_field.key][given[0], given[1]] += 1


def _agreement_on(question: str, patients: Sequence[_Patient]) -> tuple[int, int, Estimate]:
    """The number of items, how many of them got the same answer, and kappa."""
    answers = [one.answers[question] for one in patients if one.answers[question]]
    classes = dict.fromkeys(side for own in answers for pair in own for side in pair)
    place = {one: n for n, one in enumerate(classes)}
    tables = np.zeros((len(answers), len(place), len(place)))
    for table, own in zip(tables, answers, strict=True):
        for (one, other), times in own.items():
            table[place[one], place[other]] = times
    return int(tables.sum()), int(np.trace(tables.sum(axis=0))), resampled(tables, kappa)

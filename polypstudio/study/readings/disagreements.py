"""Lists what two kept readings disagree on and no adjudicator has settled, the worst first."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from enum import IntEnum, StrEnum
from typing import Any

from polypstudio.project.reading_rows import FIRST, SECOND, Decision, ReadMask
from polypstudio.project.record import LESION, PROCEDURE, Field, value_text
from polypstudio.project.rows import State
from polypstudio.project.store import Project
from polypstudio.study.readings.agreement import answer, compared_fields
from polypstudio.study.readings.comparison import (
    LesionMatching,
    common_frames,
    dice,
    is_usable,
    match_lesions,
)
from polypstudio.study.readings.pairs import Place, Reading, ReadingPair, stored_pairs

AGREED_DICE = 0.9
"""Outlines that overlap at least this well are taken to agree."""


class DisagreementKind(IntEnum):
    """What a disagreement is about, from the gravest kind to the slightest."""

    LESION = 0
    PRESENCE = 1
    OUTLINE = 2
    USABILITY = 3
    FIELD = 4


class Choice(StrEnum):
    """What an adjudicator can decide. The values are stored."""

    FIRST = "first"
    SECOND = "second"
    UNION = "union"
    OVERLAP = "overlap"
    OWN = "own"
    """The adjudicator's own outline or verdict."""


@dataclass(frozen=True, eq=False)
class Disagreement:
    """One thing to settle, and the frame that shows it."""

    kind: DisagreementKind
    severity: float
    subject: str
    """What a `Decision` on it is stored under."""
    place: Place
    pair: ReadingPair
    matching: LesionMatching
    first: Sequence[ReadMask]
    second: Sequence[ReadMask]
    answers: tuple[str, str]
    """What each reader said, in a few words."""
    question: str
    lesions: tuple[str | None, str | None] = (None, None)
    """The lesion that it is about in each reading, where it is about one."""
    field: Field | None = None

    @property
    def choices(self) -> list[Choice]:
        choices = [Choice.FIRST, Choice.SECOND]
        if self.kind == DisagreementKind.OUTLINE:
            choices += [Choice.UNION] + [Choice.OVERLAP] * (dice(self.first, self.second) > 0)
        return choices + [Choice.OWN] * (
            self.kind not in (DisagreementKind.LESION, DisagreementKind.FIELD)
        )


class Disagreements:
    """Comparing the readings is slow, so it is done once. `open` follows the decisions."""

    def __init__(self, project: Project) -> None:
        self._project = project
        fields = {scope: compared_fields(project, scope) for scope in (LESION, PROCEDURE)}
        found = [one for pair in stored_pairs(project) for one in _of_pair(pair, fields)]
        self.all = sorted(found, key=lambda one: (one.kind, -one.severity))

    def open(self) -> list[Disagreement]:
        """A frame that differs only by a lesion which the adjudicator has dismissed is left out."""
        decided = {
            (row.recording, row.subject): row.choice for row in self._project.every(Decision)
        }
        dismissed = set()
        for one in (one for one in self.all if one.kind == DisagreementKind.LESION):
            reading, other = (FIRST, Choice.SECOND) if one.lesions[0] else (SECOND, Choice.FIRST)
            if decided.get((one.place[0], one.subject)) == other:
                dismissed.add((reading, one.lesions[reading - 1]))

        def stands(one: Disagreement) -> bool:
            if (
                one.kind not in (DisagreementKind.PRESENCE, DisagreementKind.OUTLINE)
                or not dismissed
            ):
                return True
            a, b = (
                [mask for mask in masks if (mask.reading, mask.lesion) not in dismissed]
                for masks in (one.first, one.second)
            )
            still_differ = _outlines_differ(one.first, one.second) and _outlines_differ(a, b)
            return still_differ or _has_new_lesion(b, one.matching)

        return [o for o in self.all if (o.place[0], o.subject) not in decided and stands(o)]


def _of_pair(pair: ReadingPair, fields: dict[str, list[Field]]) -> Iterator[Disagreement]:
    matching, readings = match_lesions(pair), (pair.first, pair.second)
    views = [_Views(reading) for reading in readings]

    def made(
        kind: DisagreementKind, severity: float, subject: str, place: Place, **more: Any
    ) -> Disagreement:
        first, second = (reading.masks.get(place, []) for reading in readings)
        return Disagreement(kind, severity, subject, place, pair, matching, first, second, **more)

    for side, keys in enumerate((matching.first_only, matching.second_only)):
        for key in keys:
            yield made(
                DisagreementKind.LESION,
                len(views[side].masks[key]),
                f"lesion {side + 1} {key}",
                views[side].best(key),
                answers=("no such lesion", "a lesion") if side else ("a lesion", "no such lesion"),
                question="Only one reader found this lesion",
                lesions=(None, key) if side else (key, None),
            )
    for place in common_frames(pair):
        a, b = (reading.masks.get(place, []) for reading in readings)
        answers = tuple(_verdict(reading, place) for reading in readings)
        differ = answers[0] != answers[1]
        if a and b:
            kind, severity, differ = DisagreementKind.OUTLINE, -dice(a, b), _outlines_differ(a, b)
            question = f"The outlines differ (Dice {-severity:.2f})"
            if not differ and _has_new_lesion(b, matching):
                differ, question = True, "This frame has a lesion that only the second reader found"
        elif is_usable(pair, place):
            kind, severity = DisagreementKind.PRESENCE, sum(mask.area for mask in (*a, *b))
            question = "Only one reader sees a polyp in this frame"
        else:
            kind, severity, question = (
                DisagreementKind.USABILITY,
                0,
                "One reader calls this frame unusable",
            )
        if differ:
            yield made(
                kind, severity, f"frame {place[1]}", place, answers=answers, question=question
            )
    subjects: list[tuple[str | None, str | None]] = [*matching.pairs.items(), (None, None)]
    for ours, theirs in subjects:
        records = pair.first.record(ours), pair.second.record(theirs)
        for field in fields[LESION if ours else PROCEDURE]:
            values = [record.get(field.key) for record in records]
            given = {answer(field, value) for value in values}
            if len(given) == 2 and all(given):
                yield made(
                    DisagreementKind.FIELD,
                    0,
                    f"field {ours or PROCEDURE} {field.key}",
                    views[0].best(ours) if ours else (pair.first.recordings[0].recording, 0),
                    answers=tuple(map(value_text, values)),
                    question=f"The readers differ on {field.label}",
                    lesions=(ours, theirs),
                    field=field,
                )


def _outlines_differ(first: Sequence[ReadMask], second: Sequence[ReadMask]) -> bool:
    return bool(first or second) and dice(first, second) < AGREED_DICE


def _has_new_lesion(second: Sequence[ReadMask], matching: LesionMatching) -> bool:
    """Such a frame is settled however good its Dice, or that lesion would never get its mask."""
    return any(mask.lesion in matching.second_only for mask in second)


def _verdict(reading: Reading, place: Place) -> str:
    if place in reading.masks:
        return "outline"
    return State(reading.frames[place].state).label.lower()


class _Views:
    """Chooses the frame that shows each of a reading's lesions."""

    def __init__(self, reading: Reading) -> None:
        self._reading, self.masks = reading, reading.masks_by_lesion()

    def best(self, lesion: str) -> Place:
        if masks := sorted(self.masks[lesion], key=lambda m: (m.area, m.recording, m.frame)):
            mask = masks[len(masks) * 3 // 4]  # the very closest view is often against the lens
            return mask.recording, mask.frame
        row = self._reading.lesions[lesion][0]
        return row.recording, sum(json.loads(row.passages)[0]) // 2

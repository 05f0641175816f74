"""The worklist: one line for each procedure, and the columns that describe it."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from enum import StrEnum
from typing import NamedTuple

from polypengine.names import natural_key
from polypstudio.editing.procedures import DONE, NAME, PATIENT, READER, SPLIT
from polypstudio.formatting import clock, counted
from polypstudio.project.clocks import stored_lengths
from polypstudio.project.procedures import (
    Procedure,
    all_procedures,
    patients_in_two_splits,
)
from polypstudio.project.record import LABELS, LIST, NUMBER, PROCEDURE
from polypstudio.project.rows import SPLITS, Lesion
from polypstudio.project.store import Project
from polypstudio.study.analysis import Status

LENGTH, ANALYSIS, FINDINGS = "length", "analysis", "findings"
LESIONS, INCOMPLETE, FRAMES_LEFT = "lesions", "incomplete", "frames_left"
"""The keys of the columns that cannot be edited."""
_ESSENTIAL = "segment", "size_mm", "paris", "histology"
"""A lesion's record is incomplete until it has these."""


class Subset(StrEnum):
    """The procedures that the worklist can be narrowed to, each by its label."""

    ALL = "All procedures"
    NOT_DONE = "Not done"
    MINE = "Mine to read"
    FINDINGS = "With findings to judge"
    INCOMPLETE = "With incomplete records"


class Column(NamedTuple):
    """One column of the worklist. An editable one's key is that of `ProcedureEdits`."""

    key: str
    title: str
    editable: bool = False
    choices: tuple[str, ...] = ()
    numeric: bool = False


class Cell(NamedTuple):
    """What one cell says, what it sorts by, and what its tooltip adds."""

    text: str
    number: float | None = None
    detail: str = ""
    warning: bool = False

    @property
    def order(self) -> tuple[float, list[int | str]]:
        return (-float("inf") if self.number is None else self.number), natural_key(self.text)


def missing_fields(lesion: Lesion) -> list[str]:
    return [LABELS[key] for key in _ESSENTIAL if lesion.text(key) in ("", "pending")]


def lesions_by_procedure(project: Project) -> defaultdict[str, list[Lesion]]:
    procedure = {row.uuid: row.procedure for row in project.recordings()}
    found: defaultdict[str, list[Lesion]] = defaultdict(list)
    for lesion in sorted(project.every(Lesion), key=lambda one: one.number):
        found[procedure[lesion.recording]].append(lesion)
    return found


@dataclass(frozen=True)
class Worklist:
    """The study at one moment. Making it takes a few queries, however large the study is."""

    procedures: list[Procedure]
    columns: list[Column]
    _lesions: Mapping[str, list[Lesion]]
    _lengths: Mapping[str, float]
    _frames_left: Mapping[str, int]
    _two_splits: frozenset[str]

    @classmethod
    def of(cls, project: Project, *, model: bool = True, labels: bool = True) -> "Worklist":
        """``model`` and ``labels`` say whether to show the columns that blind mode hides."""
        procedures, left = all_procedures(project), project.assigned_frames_left()
        readers = sorted({one.row.reader for one in procedures} - {""})
        columns = [
            Column(PATIENT, "Patient", True),
            Column(NAME, "Procedure", True),
            Column(LENGTH, "Length", numeric=True),
            *[Column(ANALYSIS, "Analysis", numeric=True)] * model,
            *[Column(FINDINGS, "Findings to judge", numeric=True)] * (model and not left),
            *[Column(FRAMES_LEFT, "Frames to read", numeric=True)] * bool(left),
            *[Column(LESIONS, "Lesions", numeric=True)] * labels,
            *[Column(INCOMPLETE, "Incomplete records", numeric=True)] * labels,
            Column(READER, "Reader", True, tuple(readers)),
            Column(SPLIT, "Split", True, SPLITS),
            Column(DONE, "Done", True),
        ]
        for field in sorted(project.fields(PROCEDURE), key=lambda f: f.key == "note") * labels:
            choices = tuple(field.values) if field.kind == LIST else ()
            columns.append(Column(field.key, field.label, True, choices, field.kind == NUMBER))
        split = patients_in_two_splits(row for one in procedures for row in one.recordings)
        lesions, lengths = lesions_by_procedure(project), stored_lengths(project)
        patients = frozenset(map(str.casefold, split))
        return cls(procedures, columns, lesions, lengths, left, patients)

    def totals(self) -> str:
        patients = counted(len({one.patient_key for one in self.procedures}), "patient")
        done = sum(one.row.done for one in self.procedures)
        return f"{counted(len(self.procedures), 'procedure')} of {patients}, {done:,} done"

    def filtered(
        self, text: str, subset: Subset, reader: str, statuses: Mapping[str, Status]
    ) -> list[Procedure]:
        """Those of the subset that have each word of ``text`` in a name or an editable cell."""
        words, shown = text.casefold().split(), {column.key for column in self.columns}
        keys = [one.key for one in self.columns if one.editable and one.key != DONE]

        def is_in_subset(one: Procedure) -> bool:
            if subset in (Subset.FINDINGS, Subset.INCOMPLETE):
                key = FINDINGS if subset == Subset.FINDINGS else INCOMPLETE
                return key in shown and bool(self.cell(one, key, statuses).number)
            is_mine = subset != Subset.MINE or one.row.reader.casefold() == reader.casefold()
            return subset == Subset.ALL or (is_mine and not one.row.done)

        def has_words(one: Procedure) -> bool:
            texts = [self.cell(one, key, statuses).text for key in keys]
            line = " ".join([*texts, *(row.name for row in one.recordings)]).casefold()
            return all(word in line for word in words)

        return [
            one for one in self.procedures if is_in_subset(one) and (not words or has_words(one))
        ]

    def cell(self, one: Procedure, key: str, statuses: Mapping[str, Status]) -> Cell:
        """``statuses`` has the recordings whose analysis has been looked up so far."""
        if key in (ANALYSIS, FINDINGS):
            return _analysis(one, key, statuses)
        if key in (PATIENT, SPLIT):
            wrong = one.patient_key in self._two_splits
            detail = "This patient is in more than one split" * wrong
            return Cell(one.patient if key == PATIENT else one.split, None, detail, wrong)
        if key == NAME:
            return Cell(one.name, None, "\n".join(row.name for row in one.recordings))
        if key == LENGTH:
            return self._length(one)
        if key == DONE:
            return Cell("yes" if one.row.done else "no", one.row.done)
        if key == FRAMES_LEFT:
            return _count(sum(self._frames_left.get(row.uuid, 0) for row in one.recordings))
        if key == LESIONS:
            return _count(len(self._lesions[one.uuid]))
        if key == INCOMPLETE:
            gaps = ((lesion, missing_fields(lesion)) for lesion in self._lesions[one.uuid])
            lines = [f"{lesion.name} lacks: {', '.join(gap)}" for lesion, gap in gaps if gap]
            return _count(len(lines))._replace(detail="\n".join(lines), warning=bool(lines))
        value = one.row.value(key)
        return Cell(one.row.text(key), None if isinstance(value, str) else value)

    def _length(self, one: Procedure) -> Cell:
        files = f" in {counted(len(one.recordings), 'file')}" * (len(one.recordings) > 1)
        if all(row.stills for row in one.recordings):
            return Cell(counted(one.frame_count, "still"), 0)
        if any(row.uuid not in self._lengths for row in one.recordings):
            return Cell(counted(one.frame_count, "frame") + files, 0)
        seconds = sum(self._lengths[row.uuid] for row in one.recordings)
        return Cell(clock(seconds) + files, seconds, counted(one.frame_count, "frame"))


def _count(count: int) -> Cell:
    return Cell(f"{count:,}", count)


def _analysis(one: Procedure, key: str, statuses: Mapping[str, Status]) -> Cell:
    if any(row.uuid not in statuses for row in one.recordings):
        return Cell("…")
    found = (statuses[row.uuid] for row in one.recordings)
    looked_at, analysed, waiting = map(sum, zip(*found, strict=True))
    share = analysed / one.frame_count
    if key == FINDINGS:
        more = "More may come as analysis goes on" * (share < 1)
        return _count(waiting)._replace(detail=more) if looked_at or waiting else Cell("")
    if not looked_at:
        return Cell("not begun", -1)
    return Cell("complete" if share >= 1 else f"{int(100 * share)} %", share)

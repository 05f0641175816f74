"""One reader's work, taken from a project as it is or as it was kept for adjudication."""

import json
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import astuple, replace
from operator import attrgetter
from typing import NamedTuple, TypeAlias

from polypengine.errors import InputError
from polypstudio.project.clocks import stored_decoding
from polypstudio.project.procedures import Procedure, all_procedures, procedure_of
from polypstudio.project.reading_rows import (
    FIRST,
    SECOND,
    Assignment,
    Decision,
    ReadFrame,
    ReadLesion,
    ReadMask,
    ReadRecording,
)
from polypstudio.project.record import LESION, PROCEDURE, Record, Value
from polypstudio.project.rows import Change, MaskRow, RecordingRow, RowChange
from polypstudio.project.store import Project

_ReadRow: TypeAlias = ReadRecording | ReadLesion | ReadFrame | ReadMask
_SHAPE = attrgetter("frame_count", "width", "height")
Place: TypeAlias = tuple[str, int]
"""A recording's UUID and a frame."""


class Reading:
    """One reading of one procedure."""

    def __init__(self, rows: Iterable[_ReadRow]) -> None:
        self.rows = list(rows)
        self.recordings: list[ReadRecording] = []
        self.frames: dict[Place, ReadFrame] = {}
        self.masks: dict[Place, list[ReadMask]] = {}
        self.lesions: dict[str, list[ReadLesion]] = {}
        """Each lesion's rows, one for each recording that it shows in."""
        for row in self.rows:
            if isinstance(row, ReadRecording):
                self.recordings.append(row)
            elif isinstance(row, ReadFrame):
                self.frames[row.recording, row.frame] = row
            elif isinstance(row, ReadMask):
                self.masks.setdefault((row.recording, row.frame), []).append(row)
            else:
                self.lesions.setdefault(row.lesion, []).append(row)

    @property
    def readers(self) -> set[str]:
        return {name for row in self.recordings for name in json.loads(row.readers)}

    @property
    def limited(self) -> bool:
        return any(row.limited for row in self.recordings)

    def record(self, lesion: str | None = None) -> dict[str, Value]:
        """The values of a lesion's record, or else of the procedure's, without empty ones."""
        rows = self.recordings if lesion is None else self.lesions[lesion]
        return dict(json.loads(rows[0].record))

    def masks_by_lesion(self) -> defaultdict[str, list[ReadMask]]:
        found: defaultdict[str, list[ReadMask]] = defaultdict(list)
        for masks in self.masks.values():
            for mask in masks:
                found[mask.lesion].append(mask)
        return found


class ReadingPair(NamedTuple):
    """A procedure that both readers have worked on. All keys are those of the first's project."""

    procedure: Procedure
    first: Reading
    second: Reading


def stored_pairs(project: Project) -> Iterator[ReadingPair]:
    """The readings that the project keeps."""
    kept = {row.recording for row in project.every(ReadRecording)}
    for procedure in all_procedures(project) if kept else ():
        if rows := [row for row in procedure.recordings if row.uuid in kept]:
            first, second = (
                Reading(one for row in rows for one in _stored(project, row, number))
                for number in (FIRST, SECOND)
            )
            yield ReadingPair(procedure, first, second)


def live_pairs(first: Project, second: Project) -> Iterator[ReadingPair]:
    """Recordings are matched by content. A procedure that a reader has not begun is left out."""
    theirs = {row.fingerprint: row for row in second.recordings()}
    if not any(row.fingerprint in theirs for row in first.recordings()):
        raise InputError(second.path, f"it has none of the recordings of {first.path.name}")
    for procedure in all_procedures(first):
        pairs = [
            (r, theirs[r.fingerprint]) for r in procedure.recordings if r.fingerprint in theirs
        ]
        for ours, other in pairs:
            if not _decode_alike((first, ours), (second, other)):
                cause = f"{other.name} has other frames there than in {first.path.name}"
                raise InputError(second.path, f"{cause}; make a new reading copy")
        one = Reading(r for ours, _ in pairs for r in _own_reading(first, ours, FIRST, ours))
        two = Reading(r for ours, other in pairs for r in _own_reading(second, other, SECOND, ours))
        ours_begun = _has_begun(first, one, [ours for ours, _ in pairs])
        if ours_begun and _has_begun(second, two, [other for _, other in pairs]):
            yield ReadingPair(procedure, one, two)


def keep_readings(project: Project, pairs: Iterable[ReadingPair]) -> tuple[Change, int]:
    """Store both readings. Also returns how many procedures keep the readings that they have.

    Those are the ones whose adjudication has begun.
    """
    decided, changes, left = {row.recording for row in project.every(Decision)}, [], 0
    for procedure, first, second in pairs:
        if any(row.uuid in decided for row in procedure.recordings):
            left += 1
            continue
        old = {one for row in procedure.recordings for one in _stored(project, row, FIRST, SECOND)}
        new = {*first.rows, *second.rows}
        changes += [RowChange(row, None) for row in old - new]
        changes += [RowChange(None, row) for row in new - old]
    return Change("take in a second reading", tuple(changes)), left


def _has_begun(project: Project, reading: Reading, rows: Iterable[RecordingRow]) -> bool:
    """A procedure with nothing to label shows that it was read only by its Done tick."""
    has_work = bool(reading.frames or reading.lesions or reading.readers)
    return has_work or any(procedure_of(project, row).row.done for row in rows)


def _decode_alike(*stored: tuple[Project, RecordingRow]) -> bool:
    """Newer rules of decoding may mirror a file without changing its size."""
    if len({_SHAPE(row) for _, row in stored}) > 1:
        return False
    same_rules = len({row.decoding for _, row in stored}) == 1
    return same_rules or len({stored_decoding(p, row) or row.decoding for p, row in stored}) == 1


def _stored(project: Project, row: RecordingRow, *numbers: int) -> list[_ReadRow]:
    rows: list[_ReadRow] = [
        *project.every(ReadRecording, row.uuid),
        *project.every(ReadLesion, row.uuid),
        *project.every(ReadFrame, row.uuid),
        *project.every(ReadMask, row.uuid),
    ]
    return [one for one in rows if one.reading in numbers]


def _own_reading(
    project: Project, row: RecordingRow, number: int, as_row: RecordingRow
) -> Iterator[_ReadRow]:
    """A project's own work on a recording, as reading ``number`` of the recording ``as_row``.

    Once adjudication has begun, its labels are no longer one reader's, so the kept ones are used.
    """
    procedure, key = procedure_of(project, row), as_row.uuid
    is_adjudicated = any(project.every(Decision, one.uuid) for one in procedure.recordings)
    if is_adjudicated and (kept := _stored(project, row, FIRST)):
        yield from (replace(one, reading=number, recording=key) for one in kept)
        return

    def record(scope: str, values: Record) -> str:
        fields = (field.key for field in project.fields(scope))
        return json.dumps({k: values.value(k) for k in fields if values.text(k)}, sort_keys=True)

    frames = [frame for frame in project.frames(row.uuid) if frame.state.checked]
    checked, marks = {frame.frame for frame in frames}, project.marks(row.uuid)
    masks = [mask for mask in project.every(MaskRow, row.uuid) if mask.frame in checked]
    readers = sorted(({f.reviewer for f in frames} | {mark.reviewer for mark in marks}) - {""})
    limited = bool(project.every(Assignment, row.uuid))
    yield ReadRecording(number, key, json.dumps(readers), limited, record(PROCEDURE, procedure.row))
    yield from (ReadFrame(number, key, *astuple(frame)[1:]) for frame in frames)
    yield from (ReadMask(number, key, m.frame, m.lesion, *m.packed) for m in masks)
    seen = {mask.lesion for mask in masks} | {mark.lesion for mark in marks}
    for lesion in project.lesions(row.uuid):
        if lesion.uuid in seen:
            passages = [(mark.first, mark.last) for mark in marks if mark.lesion == lesion.uuid]
            values = record(LESION, lesion), json.dumps(passages)
            yield ReadLesion(number, key, lesion.uuid, lesion.number, *values)

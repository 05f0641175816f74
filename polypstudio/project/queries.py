"""Every question that the program asks of a project. The SQL for them is here."""

import os
import sqlite3
import threading
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import fields, replace
from operator import attrgetter
from pathlib import Path
from typing import Any, TypeVar, get_args

import numpy as np
from numpy.typing import NDArray

from polypengine.arrays import Floats, Mask
from polypengine.masks.packing import unpack
from polypstudio.project import database
from polypstudio.project.reading_rows import ReadingRow
from polypstudio.project.record import BUILT_IN, CHOICES, Field
from polypstudio.project.rows import (
    STATE_CODES,
    CustomField,
    FrameRow,
    Lesion,
    Mark,
    MaskRow,
    ProcedureRow,
    RecordingRow,
    Row,
    RowChange,
    State,
    Term,
)

_Row = TypeVar("_Row", bound=Row)
_ALL_FRAMES = range(1 << 62)
_IN_PROCEDURE = """recording IN (SELECT uuid FROM recordings
    WHERE procedure = (SELECT procedure FROM recordings WHERE uuid = ?))"""
"""A condition on rows: they belong to the given recording or to another of its procedure."""


class Table:
    """The SQL for one kind of row."""

    def __init__(self, kind: type[Row]) -> None:
        names = [field.name for field in fields(kind)]
        self.select = f"SELECT {', '.join(names)} FROM {kind.TABLE} WHERE "
        self.delete = f"DELETE FROM {kind.TABLE} WHERE {' AND '.join(f'{k} = ?' for k in kind.KEY)}"
        self.upsert = (
            f"INSERT INTO {kind.TABLE} ({', '.join(names)}) VALUES ({', '.join('?' * len(names))}) "
            f"ON CONFLICT ({', '.join(kind.KEY)}) "
            f"DO UPDATE SET {', '.join(f'{name} = excluded.{name}' for name in names)}"
        )
        self.values = attrgetter(*names)


TABLES = {kind.TABLE: Table(kind) for kind in get_args(Row)}


class ProjectReader:
    """The reading half of a project. Threads may share it."""

    def __init__(self, path: Path, connection: sqlite3.Connection) -> None:
        self.path, self._db = path, connection
        self._busy = threading.RLock()  # so that no thread reads half of another's transaction

    def query(self, sql: str, *values: object) -> list[Any]:
        """Run any SQL. Outside this package, use the named queries below."""
        try:
            with self._busy:
                return self._db.execute(sql, values).fetchall()
        except sqlite3.DatabaseError as error:
            raise database.unreadable(self.path, error) from None

    def _select(self, kind: type[_Row], where: str, *values: object) -> list[_Row]:
        return [kind(*row) for row in self.query(TABLES[kind.TABLE].select + where, *values)]

    def every(self, kind: type[_Row], recording: str | None = None) -> list[_Row]:
        """All rows of one kind, or those of one recording, in the order of their keys."""
        order = f" ORDER BY {', '.join(kind.KEY)}"
        if recording is None:
            return self._select(kind, "1" + order)
        return self._select(kind, "recording = ?" + order, recording)

    def setting(self, key: str) -> str | None:
        rows = self.query("SELECT value FROM settings WHERE key = ?", key)
        return os.fsdecode(rows[0][0]) if rows else None

    # Recordings

    def recordings(self) -> list[RecordingRow]:
        return self._select(RecordingRow, "1 ORDER BY name")

    def recording(self, uuid: str) -> RecordingRow | None:
        return next(iter(self._select(RecordingRow, "uuid = ?", uuid)), None)

    def procedure_recordings(self, procedure: str) -> list[RecordingRow]:
        """In the order in which they play."""
        return self._select(RecordingRow, "procedure = ? ORDER BY place, name", procedure)

    def procedure_row(self, procedure: str) -> ProcedureRow | None:
        return next(iter(self._select(ProcedureRow, "uuid = ?", procedure)), None)

    def rows_of(self, recording: str) -> list[Row]:
        """Every row that belongs to a recording, except for its lesions."""
        kinds = FrameRow, MaskRow, Mark, *get_args(ReadingRow)
        return [row for kind in kinds for row in self.every(kind, recording)]

    def checked_counts(self) -> Counter[str]:
        """How many frames of each recording are checked."""
        sql = "SELECT recording, COUNT(*) FROM frames WHERE state != ? GROUP BY recording"
        return Counter(dict(self.query(sql, State.PROPAGATED)))

    def reviewers(self, recording: str) -> list[str]:
        sql = """SELECT reviewer FROM frames WHERE recording = ?1
            UNION SELECT reviewer FROM marks WHERE recording = ?1"""
        return sorted(name for (name,) in self.query(sql, recording) if name)

    def models_used(self, recording: str) -> list[str]:
        """The fingerprints of the models that the recording's masks began from."""
        sql = "SELECT DISTINCT model FROM frames WHERE recording = ? AND model != ''"
        return [model for (model,) in self.query(sql, recording)]

    # Lesions and marks

    def lesions(self, recording: str) -> list[Lesion]:
        """The lesions of the recording's whole procedure."""
        return self._select(Lesion, f"{_IN_PROCEDURE} ORDER BY number", recording)

    def lesions_in(self, recording: str) -> list[Lesion]:
        """Those that show in this recording, and those that were made in it and show nowhere."""
        here = self.spans(recording)
        return [
            one
            for one in self.lesions(recording)
            if one.uuid in here or (one.recording == recording and not self.shows_in(one.uuid))
        ]

    def shows_in(self, lesion: str) -> set[str]:
        """The recordings in which a lesion has a mask or a mark."""
        sql = """SELECT recording FROM masks WHERE lesion = ?1
            UNION SELECT recording FROM marks WHERE lesion = ?1"""
        return {recording for (recording,) in self.query(sql, lesion)}

    def lesion(self, uuid: str | None) -> Lesion | None:
        return next(iter(self._select(Lesion, "uuid = ?", uuid)), None)

    def confirmed_lesions(self) -> set[str]:
        """Those that a person has marked, or checked in at least one frame."""
        sql = """SELECT uuid FROM lesions
            WHERE EXISTS (SELECT 1 FROM marks WHERE lesion = lesions.uuid)
            OR EXISTS (SELECT 1 FROM masks JOIN frames USING (recording, frame)
                WHERE lesion = lesions.uuid AND state != ?)"""
        return {lesion for (lesion,) in self.query(sql, State.PROPAGATED)}

    def highest_lesion_number(self, recording: str) -> int:
        sql = f"SELECT MAX(number) FROM lesions WHERE {_IN_PROCEDURE}"
        return int(self.query(sql, recording)[0][0] or 0)

    def choices(self, field: str) -> list[str]:
        """The list for a field of the lesion record, with this project's additions."""
        return [*CHOICES[field], *(term.value for term in self._select(Term, "field = ?", field))]

    def fields(self, scope: str) -> list[Field]:
        """The fields of a lesion's or a procedure's record: the built-in ones, then its own."""
        custom = [row.field for row in self._select(CustomField, "scope = ? ORDER BY place", scope)]
        terms = self._select(Term, "1 ORDER BY rowid")
        return [
            replace(one, typed=tuple(t.value for t in terms if t.field == one.key))
            for one in (*BUILT_IN[scope], *custom)
        ]

    def lesion_marks(self, lesion: str) -> list[Mark]:
        """In every recording of its procedure."""
        return self._select(Mark, "lesion = ? ORDER BY first, last", lesion)

    def marks(self, recording: str, *kinds: str) -> list[Mark]:
        """The marks of these kinds, or all of them, in time order."""
        marks = self._select(Mark, "recording = ? ORDER BY first, last", recording)
        return [mark for mark in marks if mark.kind in kinds or not kinds]

    def spans(self, recording: str) -> dict[str, tuple[int, int, int]]:
        """Each lesion's first and last frame, by its masks and marks, and its number of masks."""
        sql = """SELECT lesion, MIN(first), MAX(last), SUM(masks) FROM (
            SELECT lesion, frame AS first, frame AS last, 1 AS masks FROM masks WHERE recording = ?1
            UNION ALL
            SELECT lesion, first, last, 0 FROM marks WHERE recording = ?1 AND lesion NOTNULL
        ) GROUP BY lesion"""
        return {lesion: tuple(rest) for lesion, *rest in self.query(sql, recording)}

    def lesion_frames(self, recording: str) -> defaultdict[str, set[int]]:
        """The frames in which each lesion has a mask."""
        frames: defaultdict[str, set[int]] = defaultdict(set)
        sql = "SELECT frame, lesion FROM masks WHERE recording = ?"
        for frame, lesion in self.query(sql, recording):
            frames[lesion].add(frame)
        return frames

    def lesion_masks(
        self, lesion: str, recording: str, within: range = _ALL_FRAMES
    ) -> list[MaskRow]:
        # The plus sign makes SQLite use the lesion's index rather than the recording's.
        where = "lesion = ? AND +recording = ? AND frame >= ? AND frame < ? ORDER BY frame"
        return self._select(MaskRow, where, lesion, recording, within.start, within.stop)

    def checked_frames_by_area(self, lesion: str, recording: str) -> list[int]:
        """The frames in which the lesion has a checked mask, from the smallest mask up."""
        sql = """SELECT frame FROM masks JOIN frames USING (recording, frame)
            WHERE lesion = ? AND +masks.recording = ? AND state != ? ORDER BY area"""
        return [frame for (frame,) in self.query(sql, lesion, recording, State.PROPAGATED)]

    def largest_lesion(self, recording: str, first: int, last: int) -> str | None:
        """The lesion that has the largest mask in these frames."""
        sql = """SELECT lesion FROM masks WHERE recording = ? AND frame BETWEEN ? AND ?
            ORDER BY area DESC LIMIT 1"""
        return next((lesion for (lesion,) in self.query(sql, recording, first, last)), None)

    # Frames and masks

    def frame(self, recording: str, index: int) -> FrameRow | None:
        return next(iter(self.frames(recording, range(index, index + 1))), None)

    def frames(self, recording: str, within: range = _ALL_FRAMES) -> list[FrameRow]:
        """The stored frames, in order. An unreviewed frame is not stored."""
        where = "recording = ? AND frame >= ? AND frame < ? ORDER BY frame"
        return self._select(FrameRow, where, recording, within.start, within.stop)

    def state_codes(self, row: RecordingRow) -> NDArray[np.uint8]:
        """Each frame's state, as one of `STATE_CODES`."""
        codes = np.full(row.frame_count, STATE_CODES[State.UNREVIEWED], np.uint8)
        sql = "SELECT frame, state FROM frames WHERE recording = ?"
        for frame, state in self.query(sql, row.uuid):
            codes[frame] = STATE_CODES[state]
        return codes

    def empty_frames_digest(self, recording: str) -> tuple[int, float]:
        """Two numbers that change when the recording's frames without a polyp do."""
        sql = "SELECT COUNT(*), TOTAL(frame) FROM frames WHERE recording = ? AND state IN (?, ?)"
        count, total = self.query(sql, recording, State.NO_POLYP, State.UNUSABLE)[0]
        return count, total

    def assigned_frames_left(self) -> Counter[str]:
        """In a limited reading copy: how many of each recording's frames are still to be read."""
        sql = """SELECT recording, SUM(last - first + 1 - (SELECT COUNT(*) FROM frames
            WHERE frames.recording = assignments.recording AND frame BETWEEN first AND last
            AND state != ?)) FROM assignments GROUP BY recording"""
        return Counter(dict(self.query(sql, State.PROPAGATED)))

    def frame_times(self, recording: str) -> list[tuple[int, float]]:
        return self.query("SELECT frame, seconds FROM frames WHERE recording = ?", recording)

    def mask_rows(self, recording: str, index: int) -> list[MaskRow]:
        return self.mask_rows_within(recording, range(index, index + 1))

    def mask_rows_within(self, recording: str, within: range) -> list[MaskRow]:
        where = "recording = ? AND frame >= ? AND frame < ?"
        return self._select(MaskRow, where, recording, within.start, within.stop)

    def masks(self, frame: FrameRow) -> dict[str, Mask]:
        """Each lesion's mask in that frame. They never overlap."""
        rows = self.mask_rows(frame.recording, frame.frame)
        try:
            return {row.lesion: unpack(row.packed, frame.size) for row in rows}
        except ValueError as error:
            raise database.unreadable(
                self.path, ValueError(f"frame {frame.frame}: {error}")
            ) from None

    def masked_neighbours(self, recording: str, index: int) -> list[int]:
        """The closest frame with a mask on each side of this one, where there is one."""
        sql = """SELECT MAX(frame) FROM masks WHERE recording = ?1 AND frame < ?2
            UNION ALL SELECT MIN(frame) FROM masks WHERE recording = ?1 AND frame > ?2"""
        return [frame for (frame,) in self.query(sql, recording, index) if frame is not None]

    def propagated_boxes(self, row: RecordingRow) -> Floats:
        """(frames, 4): left, top, right and bottom of the propagated masks; NaN where none is."""
        boxes = np.full((row.frame_count, 4), np.nan, np.float32)
        # CROSS JOIN makes SQLite filter the frames first, so that it reads no other masks.
        sql = """SELECT frame, MIN(x), MIN(y), MAX(x + masks.width), MAX(y + masks.height)
            FROM frames CROSS JOIN masks USING (recording, frame)
            WHERE recording = ? AND state = ? GROUP BY frame"""
        for frame, *box in self.query(sql, row.uuid, State.PROPAGATED):
            boxes[frame] = box
        return boxes

    def frame_changes(
        self, recording: str, index: int, frame: FrameRow | None, masks: Iterable[MaskRow]
    ) -> list[RowChange]:
        """The changes that would leave exactly these rows on a frame."""
        before = self.frame(recording, index)
        old = {row.lesion: row for row in self.mask_rows(recording, index)} if before else {}
        new = {row.lesion: row for row in masks}
        changes = [RowChange(before, frame)]
        changes += [RowChange(old.get(lesion), new.get(lesion)) for lesion in {**old, **new}]
        return [change for change in changes if change.before != change.after]

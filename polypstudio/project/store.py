"""An open project: its queries, and the one way to change it."""

import copy
import logging
import os
import sqlite3
import tempfile
import threading
import time
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import fields
from datetime import UTC, datetime
from operator import attrgetter
from pathlib import Path
from typing import Any, Self, TypeVar, get_args

import numpy as np
from filelock import BaseFileLock

from polypengine.arrays import Mask
from polypengine.errors import InputError
from polypengine.masks.packing import unpack
from polypstudio.project import database
from polypstudio.project.database import NotSavedError
from polypstudio.project.record import CHOICES
from polypstudio.project.rows import (
    Change,
    FrameRow,
    Lesion,
    Mark,
    MaskRow,
    RecordingRow,
    Row,
    RowChange,
    State,
    Term,
)

_Row = TypeVar("_Row", bound=Row)
_BACKUP_SECONDS = 600


class Project:
    """Use `create` or `open`."""

    def __init__(self, path: Path, connection: sqlite3.Connection) -> None:
        self.path = Path(os.path.abspath(path))
        self.read_only: str | None = "it was opened only for reading"
        """Why edits cannot be saved, if they cannot."""
        self._db = connection
        self._busy = threading.RLock()  # so that no thread reads half of another's transaction
        self._lock: BaseFileLock | None = None
        self._backed_up_at = time.monotonic()
        self._needs_backup = False
        self._backup: threading.Thread | None = None

    @classmethod
    def create(cls, path: Path) -> Self:
        database.create(path)
        return cls.open(path)

    @classmethod
    def open(cls, path: Path, *, read_only: bool = False) -> Self:
        """A project that cannot be written to opens all the same, with `read_only` set."""
        project = cls(path, database.open_checked(path))
        if path.suffix.startswith(".backup"):
            project.read_only = "this is a backup"
        elif not read_only:
            held = database.lock(path)
            project._lock, project.read_only = (
                (None, held) if isinstance(held, str) else (held, None)
            )
        return project

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def close(self) -> None:
        # Undo needed these; now they would only keep a removed recording's path in the file.
        self.note("DELETE FROM locations WHERE recording NOT IN (SELECT uuid FROM recordings)")
        if self._backup is not None:
            self._backup.join()
        if self._needs_backup:
            self._back_up()
        with self._busy:
            self._db.close()
        if self._lock is not None:
            self._lock.release()

    # Reading

    def query(self, sql: str, *values: object) -> list[Any]:
        try:
            with self._busy:
                return self._db.execute(sql, values).fetchall()
        except sqlite3.DatabaseError as error:
            raise database.unreadable(self.path, error) from None

    def select(self, kind: type[_Row], where: str = "1", *values: object) -> list[_Row]:
        sql = _TABLES[kind.TABLE].select + where
        return [kind(*row) for row in self.query(sql, *values)]

    def recordings(self) -> list[RecordingRow]:
        return self.select(RecordingRow, "1 ORDER BY name")

    def recording(self, uuid: str) -> RecordingRow | None:
        return next(iter(self.select(RecordingRow, "uuid = ?", uuid)), None)

    def lesions(self, recording: str) -> list[Lesion]:
        return self.select(Lesion, "recording = ? ORDER BY number", recording)

    def lesion(self, uuid: str | None) -> Lesion | None:
        return next(iter(self.select(Lesion, "uuid = ?", uuid)), None)

    def frame(self, recording: str, index: int) -> FrameRow | None:
        return next(
            iter(self.select(FrameRow, "recording = ? AND frame = ?", recording, index)), None
        )

    def mask_rows(self, recording: str, index: int) -> list[MaskRow]:
        return self.select(MaskRow, "recording = ? AND frame = ?", recording, index)

    def masks(self, frame: FrameRow) -> dict[str, Mask]:
        """Each lesion's mask in that frame. They never overlap."""
        rows = self.mask_rows(frame.recording, frame.frame)
        try:
            return {row.lesion: unpack(row.packed, frame.size) for row in rows}
        except ValueError as error:
            raise database.unreadable(
                self.path, ValueError(f"frame {frame.frame}: {error}")
            ) from None

    def frame_changes(
        self, recording: str, index: int, frame: FrameRow | None, masks: Iterable[MaskRow]
    ) -> list[RowChange]:
        """The swaps that would leave exactly these rows on a frame."""
        before = self.frame(recording, index)
        old = {row.lesion: row for row in self.mask_rows(recording, index)} if before else {}
        new = {row.lesion: row for row in masks}
        row_changes = [
            RowChange(before, frame),
            *(RowChange(old.get(key), new.get(key)) for key in {**old, **new}),
        ]
        return [row_change for row_change in row_changes if row_change.before != row_change.after]

    def marks(self, recording: str, *kinds: str) -> list[Mark]:
        """In time order: those of these kinds, or all."""
        marks = self.select(Mark, "recording = ? ORDER BY first, last", recording)
        return [mark for mark in marks if mark.kind in kinds or not kinds]

    def in_states(self, row: RecordingRow, *states: State) -> Mask:
        """For each frame, whether it is in one of these states."""
        found = np.full(row.frame_count, State.UNREVIEWED in states)
        sql = "SELECT frame, state FROM frames WHERE recording = ?"
        for frame, state in self.query(sql, row.uuid):
            found[frame] = state in states
        return found

    def marked(self, row: RecordingRow, *kinds: str) -> Mask:
        """For each frame, whether a mark of these kinds covers it."""
        covered = np.zeros(row.frame_count, np.bool_)
        for mark in self.marks(row.uuid, *kinds):
            covered[mark.frames] = True
        return covered

    def spans(self, recording: str) -> dict[str, tuple[int, int, int]]:
        """Each lesion's first and last frame, by its masks and marks, and its number of masks."""
        sql = """SELECT lesion, MIN(first), MAX(last), SUM(masks) FROM (
            SELECT lesion, frame AS first, frame AS last, 1 AS masks FROM masks WHERE recording = ?1
            UNION ALL
            SELECT lesion, first, last, 0 FROM marks WHERE recording = ?1 AND lesion NOTNULL
        ) GROUP BY lesion"""
        return {lesion: tuple(rest) for lesion, *rest in self.query(sql, recording)}

    def choices(self, field: str) -> list[str]:
        """The list for a field of the lesion record, with this project's additions."""
        return [*CHOICES[field], *(term.value for term in self.select(Term, "field = ?", field))]

    def setting(self, key: str) -> str | None:
        rows = self.query("SELECT value FROM settings WHERE key = ?", key)
        return str(rows[0][0]) if rows else None

    @contextmanager
    def snapshot(self) -> Iterator["Project"]:
        """A read-only copy that stays as it is while the project is edited."""
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "snapshot")
            try:
                database.copy(self._db, path)
            except sqlite3.Error as error:
                raise InputError(
                    folder, f"no working copy fits here: {database.why_not_saved(error)}"
                ) from None
            with closing(database.connect(path)) as connection:
                yield Project(self.path, connection)

    # Writing

    def apply(self, change: Change, reviewer: str) -> None:
        """When this returns the change is on disk; if it raises, none of it is."""
        with self._transaction():
            for before, after in change.row_changes:
                if after is None and before is not None:
                    self._db.execute(
                        _TABLES[before.TABLE].delete, [getattr(before, k) for k in before.KEY]
                    )
            for _, after in change.row_changes:
                if after is not None:
                    table = _TABLES[after.TABLE]
                    self._db.execute(table.upsert, table.values(after))
            now = datetime.now(UTC).isoformat(timespec="seconds")
            entry = (
                now,
                reviewer,
                change.tool,
                change.recording,
                change.frame,
                len(change.row_changes),
            )
            self._db.execute("INSERT INTO audit VALUES (NULL, ?, ?, ?, ?, ?, ?)", entry)
        self._needs_backup = True
        due = time.monotonic() - self._backed_up_at > _BACKUP_SECONDS
        if due and not (self._backup and self._backup.is_alive()):
            self._backed_up_at = time.monotonic()
            self._backup = threading.Thread(target=self._back_up, name="backup")
            self._backup.start()

    def write(self, sql: str, *values: object) -> None:
        """Store something that is not an edit, and so has no undo step or audit row."""
        with self._transaction():
            self._db.execute(sql, values)

    def note(self, sql: str, *values: object) -> None:
        """`write`, for what is not worth troubling the user about if it fails."""
        with suppress(NotSavedError):
            self.write(sql, *values)

    def remember(self, key: str, value: str) -> None:
        if self.setting(key) != value:
            self.note("INSERT OR REPLACE INTO settings VALUES (?, ?)", key, value)

    def move_to(self, path: Path) -> None:
        """Copy the project to ``path``, replacing what is there, and carry on in the copy."""
        if path.exists() and self.path.exists() and path.samefile(self.path):
            raise InputError(path, "this is the project's own file; choose another name")
        held = database.lock(path)
        if isinstance(held, str):
            raise NotSavedError(path, held)
        try:
            database.copy(self._db, path)
            # A crashed writer's journal belongs to the file that was here before.
            path.with_name(f"{path.name}-journal").unlink(missing_ok=True)
            connection = database.connect(path)
        except (sqlite3.Error, OSError) as error:
            held.release()
            raise NotSavedError(path, database.why_not_saved(error)) from None
        self.remember("continued_in", os.path.abspath(path))
        old = copy.copy(self)
        with self._busy:
            self.path, self._db = Path(os.path.abspath(path)), connection
            self._lock, self.read_only, self._needs_backup = held, None, False
        old.close()
        self.note("DELETE FROM settings WHERE key = 'continued_in'")

    @contextmanager
    def _transaction(self) -> Iterator[None]:
        if self.read_only:
            raise NotSavedError(self.path, self.read_only)
        try:
            with self._busy, self._db:
                self._db.execute("BEGIN IMMEDIATE")
                yield
        except sqlite3.IntegrityError:
            raise  # a command built a wrong change, which another disk would not mend
        except sqlite3.DatabaseError as error:
            raise NotSavedError(self.path, database.why_not_saved(error)) from None

    def _back_up(self) -> None:
        try:
            if self.path.exists():
                database.back_up(self.path)
        except (InputError, OSError, sqlite3.Error) as error:
            logging.getLogger(__name__).warning("no backup was made: %s", error)


class _Table:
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


_TABLES = {kind.TABLE: _Table(kind) for kind in get_args(Row)}

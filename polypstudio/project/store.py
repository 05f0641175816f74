"""An open project, and the one way to change it."""

import copy
import logging
import os
import sqlite3
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from datetime import UTC, datetime
from operator import attrgetter
from pathlib import Path
from typing import Self

from filelock import BaseFileLock

from polypengine.errors import InputError
from polypengine.names import readable_name
from polypstudio.project import database, migrations
from polypstudio.project.database import NotSavedError
from polypstudio.project.queries import TABLES, ProjectReader
from polypstudio.project.rows import Change, Lesion, Row

_BACKUP_SECONDS = 600
_NUMBER = attrgetter("recording", "number")


class Project(ProjectReader):
    """One project file. Use `create` or `open`."""

    def __init__(self, path: Path, connection: sqlite3.Connection) -> None:
        super().__init__(Path(os.path.abspath(path)), connection)
        self.read_only: str | None = "it was opened only for reading"
        """Why edits cannot be saved, if they cannot."""
        self._writing = threading.RLock()
        self._lock: BaseFileLock | None = None
        self._waits_for_lock = False
        self._backed_up_at = time.monotonic()
        self._needs_backup = False
        self._backup: threading.Thread | None = None

    @classmethod
    def create(cls, path: Path) -> Self:
        database.create(path)
        return cls.open(path)

    @classmethod
    def open(cls, path: Path, *, read_only: bool = False) -> Self:
        """A project that cannot be written to opens all the same, with `read_only` set.

        An older format is upgraded: in the file if that is writable, and otherwise in memory.
        """
        project = cls(path, database.open_checked(path))
        with ExitStack() as on_failure:
            on_failure.callback(project._release)
            if path.suffix.startswith(".backup"):
                project.read_only = "this is a backup"
            elif not read_only:
                project._take_lock()
            if migrations.stored_format(project._db) < migrations.current_format():
                project._upgrade()
            on_failure.pop_all()
        return project

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def close(self) -> None:
        """This makes a backup if there were edits, so it can take a moment."""
        # A removed recording's path and times are kept only for undo, which ends here.
        for table in ("locations", "clocks"):
            self.note(f"DELETE FROM {table} WHERE recording NOT IN (SELECT uuid FROM recordings)")
        if self._backup is not None:
            self._backup.join()
        if self._needs_backup:
            self._back_up()
        self._release()

    def become_writer(self) -> bool:
        """Take over from another copy of the program that has closed. True if that happened now."""
        if not self._waits_for_lock:
            return False
        self._take_lock()
        return self.read_only is None

    @contextmanager
    def snapshot(self) -> Iterator["Project"]:
        """A read-only copy that stays as it is while the project is edited.

        It lives in memory, so no copy of patient codes is left anywhere if the program is killed.
        """
        try:
            connection = database.copy_in_memory(self._db)
        except sqlite3.Error as error:
            raise database.unreadable(self.path, error) from None
        with closing(connection):
            yield Project(self.path, connection)

    def apply(self, change: Change, reviewer: str) -> None:
        """When this returns the change is on disk; if it raises, none of it is."""
        with self._transaction(large=change.is_large) as db:
            for before, after in change.row_changes:
                if before is not None and (after is None or _is_renumbered(before, after)):
                    key = [getattr(before, name) for name in before.KEY]
                    db.execute(TABLES[before.TABLE].delete, key)
            for _, after in change.row_changes:
                if after is not None:
                    db.execute(TABLES[after.TABLE].upsert, TABLES[after.TABLE].values(after))
            now = datetime.now(UTC).isoformat(timespec="seconds")
            where = change.recording, change.frame
            entry = now, reviewer, change.tool, *where, len(change.row_changes)
            db.execute("INSERT INTO audit VALUES (NULL, ?, ?, ?, ?, ?, ?)", entry)
        self._needs_backup = True
        due = time.monotonic() - self._backed_up_at > _BACKUP_SECONDS
        if due and not (self._backup and self._backup.is_alive()):
            self._backed_up_at = time.monotonic()
            self._backup = threading.Thread(target=self._back_up, name="backup")
            self._backup.start()

    def write(self, sql: str, *values: object) -> None:
        """Store something that is not an edit, and so has no undo step or audit row.

        A path that is not valid text is stored as its bytes, for `os.fsdecode` to read.
        """
        values = tuple(
            os.fsencode(v) if isinstance(v, str) and readable_name(v) != v else v for v in values
        )
        with self._transaction() as db:
            db.execute(sql, values)

    def note(self, sql: str, *values: object) -> None:
        """`write`, for what is not worth a wait or a message: it is dropped if it cannot be now."""
        if self._writing.acquire(blocking=False):
            try:
                with suppress(NotSavedError):
                    self.write(sql, *values)
            finally:
                self._writing.release()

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
            self._lock, self.read_only = held, None
            self._needs_backup = self._waits_for_lock = False
        old.close()
        self.note("DELETE FROM settings WHERE key = 'continued_in'")

    def _take_lock(self) -> None:
        held = database.lock(self.path)
        self._lock, self.read_only = (None, held) if isinstance(held, str) else (held, None)
        self._waits_for_lock = self._lock is None

    def _release(self) -> None:
        with self._busy:
            self._db.close()
        if self._lock is not None:
            self._lock.release()

    def _upgrade(self) -> None:
        if self.read_only is None:
            backup = database.upgrade_backup_path(self.path, migrations.stored_format(self._db))
            try:
                database.copy(self._db, backup)
                migrations.upgrade(self._db)
                return
            except (sqlite3.Error, OSError) as error:
                self.read_only = f"it could not be upgraded: {database.why_not_saved(error)}"
        self._waits_for_lock = False  # the copy in memory can never be saved in place
        try:
            with closing(self._db) as stored:
                self._db = database.copy_in_memory(stored)
            migrations.upgrade(self._db)
        except sqlite3.Error as error:
            cause = f"the project could not be upgraded, and is unchanged ({error})"
            raise InputError(self.path, cause) from None

    @contextmanager
    def _transaction(self, *, large: bool = False) -> Iterator[sqlite3.Connection]:
        if self.read_only:
            raise NotSavedError(self.path, self.read_only)
        try:
            with self._writing, ExitStack() as stack:
                db = self._db
                if large and self.path.exists():
                    # On a connection of its own, it holds up readers only while it commits.
                    db = stack.enter_context(closing(database.connect(self.path)))
                    db.execute("PRAGMA cache_spill = OFF")
                else:
                    stack.enter_context(self._busy)
                with db:
                    db.execute("BEGIN IMMEDIATE")
                    yield db
        except sqlite3.IntegrityError:
            raise  # this is a bug in the change, and not a fault of the disk
        except sqlite3.DatabaseError as error:
            raise NotSavedError(self.path, database.why_not_saved(error)) from None

    def _back_up(self) -> None:
        try:
            if self.path.exists():
                database.back_up(self.path)
        except (InputError, OSError, sqlite3.Error) as error:
            logging.getLogger(__name__).warning("no backup was made: %s", error)


def _is_renumbered(before: Row, after: Row) -> bool:
    """Such a lesion is deleted and written anew, since another may still hold its new number."""
    both = isinstance(before, Lesion) and isinstance(after, Lesion)
    return both and _NUMBER(before) != _NUMBER(after)

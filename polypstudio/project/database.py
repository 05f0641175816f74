"""The project's SQLite file: making, checking, locking and copying it."""

import errno
import os
import re
import secrets
import sqlite3
import tempfile
import uuid
from contextlib import ExitStack, closing, suppress
from importlib.resources import files
from pathlib import Path

from filelock import BaseFileLock, FileLock, Timeout

from polypengine.errors import InputError, describe
from polypengine.files import atomic_write, require_file
from polypstudio.project.migrations import current_format, stored_format
from polypstudio.project.validation import validate

SUFFIX = ".polyp"
_APPLICATION_ID = int.from_bytes(b"POLY")
_BACKUPS = 3


class NotSavedError(InputError):
    """An edit did not reach the disk. The project is as it was before it."""

    def __str__(self) -> str:
        return f"{self.path}: the change was not saved, because {self.cause}"


def is_project_path(path: Path) -> bool:
    """Whether the name is that of a project or of one of its backups."""
    return re.search(r"\.polyp(\.backup(\d|-format\d+))?$", path.name, re.IGNORECASE) is not None


def connect(path: Path | str) -> sqlite3.Connection:
    """Connect to a file that exists. Threads may share the connection."""
    connection = sqlite3.connect(path, timeout=10, isolation_level=None, check_same_thread=False)
    try:
        # EXTRA also syncs the folder after the journal goes, so a commit outlasts a power cut.
        connection.execute("PRAGMA synchronous = EXTRA")
        connection.execute("PRAGMA foreign_keys = ON")
        connection.execute("PRAGMA secure_delete = ON")  # a removed name leaves no bytes behind
        connection.execute("PRAGMA temp_store = MEMORY")  # nothing goes to a temporary folder
    except sqlite3.Error:
        connection.close()
        raise
    return connection


def create(path: Path) -> None:
    if path.exists():
        raise InputError(path, "this already exists")
    path.parent.mkdir(parents=True, exist_ok=True)
    schema = files(__package__).joinpath("schema.sql").read_text(encoding="utf-8")
    with closing(sqlite3.connect(":memory:")) as connection:
        connection.executescript(schema)
        connection.execute(f"PRAGMA application_id = {_APPLICATION_ID}")
        connection.execute(f"PRAGMA user_version = {current_format()}")
        identity = {"uuid": str(uuid.uuid4()), "pseudonym_key": secrets.token_hex(32)}
        connection.executemany("INSERT INTO settings VALUES (?, ?)", identity.items())
        connection.commit()
        with atomic_write(path) as scratch:
            scratch.write_bytes(connection.serialize())


def open_checked(path: Path) -> sqlite3.Connection:
    """Connect to a whole project of a format that we know, and refuse anything else untouched."""
    try:
        require_file(path)
        with ExitStack() as on_failure:
            connection = on_failure.enter_context(closing(connect(path)))
            if connection.execute("PRAGMA application_id").fetchone()[0] != _APPLICATION_ID:
                raise InputError(path, "not a PolypStudio project")
            version = stored_format(connection)
            if version > current_format():
                cause = f"it has format {version}, and this version reads up to {current_format()}"
                raise InputError(path, f"the project needs a newer PolypStudio: {cause}")
            page = connection.execute("PRAGMA page_size").fetchone()[0]
            if path.stat().st_size % page or version < 1:
                raise sqlite3.DatabaseError("part of it is missing or overwritten")
            validate(connection)
            on_failure.pop_all()
    except (sqlite3.Error, UnicodeDecodeError) as error:  # SQLite's message may quote the damage
        raise unreadable(path, error) from None
    return connection


def unreadable(path: Path, error: Exception) -> InputError:
    if getattr(error, "sqlite_errorname", "").startswith(("SQLITE_BUSY", "SQLITE_CANTOPEN")):
        return InputError(path, f"the project cannot be opened ({describe(error)})")
    newest = backup_path(path, 1)
    advice = f"; its newest backup is {newest.name}" if newest.exists() else ""
    return InputError(path, f"the project is damaged, or is not one ({describe(error)}){advice}")


def why_not_saved(error: Exception) -> str:
    name = getattr(error, "sqlite_errorname", "")
    if name == "SQLITE_FULL" or getattr(error, "errno", None) == errno.ENOSPC:
        return "the disk is full"
    if name.startswith(("SQLITE_READONLY", "SQLITE_CANTOPEN")) or isinstance(
        error, PermissionError
    ):
        return "the file or its folder is read-only, or has been moved"
    return f"it could not be written ({describe(error)})"


def lock(path: Path) -> BaseFileLock | str:
    """Become the file's only writer, or say why not. The system frees the lock after a crash."""
    if not os.access(path if path.exists() else path.parent, os.W_OK):
        return why_not_saved(PermissionError())
    real = path.resolve()
    held = FileLock(real.with_name(f".{real.name}.lock"), thread_local=False)
    try:
        held.acquire(timeout=0)
    except Timeout:
        return "it is open in another copy of PolypStudio"
    except OSError as error:
        return why_not_saved(PermissionError() if error.errno == errno.EROFS else error)
    return held


def copy(source: sqlite3.Connection, path: Path) -> None:
    """Write a consistent copy. It pauses between pages, so that edits can go on meanwhile."""
    with atomic_write(path) as scratch, closing(sqlite3.connect(scratch)) as target:
        target.execute("PRAGMA journal_mode = OFF")
        source.backup(target, pages=512, sleep=0.01)


def copy_in_memory(source: sqlite3.Connection) -> sqlite3.Connection:
    target = connect(":memory:")
    source.backup(target, pages=512, sleep=0.01)
    return target


def remove_stray_snapshots() -> None:
    """Delete the working copies that older versions left in the temporary folder when killed."""
    for path in Path(tempfile.gettempdir()).glob("tmp*/snapshot"):
        with suppress(OSError):  # most are not ours to read
            if path.is_file():
                with path.open("rb") as file:
                    is_project = file.read(72)[68:] == _APPLICATION_ID.to_bytes(4)
                if is_project:
                    path.unlink()
                    path.parent.rmdir()


def upgrade_backup_path(path: Path, old_format: int) -> Path:
    """Where a project is kept as it was before an upgrade. Rolling backups never replace it."""
    return path.with_name(f"{path.name}.backup-format{old_format}")


def backup_path(path: Path, age: int) -> Path:
    return path.with_name(f"{path.name}.backup{age}")


def back_up(path: Path) -> None:
    """Add a checked copy to the rolling backups, and drop the oldest."""
    fresh = backup_path(path, 0)
    try:
        with closing(connect(path)) as source:
            copy(source, fresh)
        open_checked(fresh).close()  # a damaged project must not push out its good backups
        for age in reversed(range(_BACKUPS)):
            if backup_path(path, age).exists():
                backup_path(path, age).replace(backup_path(path, age + 1))
    finally:
        fresh.unlink(missing_ok=True)

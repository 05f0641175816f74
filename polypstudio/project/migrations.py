"""Upgrades a project of an older format, one numbered step at a time.

To store something new, add a step here, make the same change in `schema.sql`, and add a project of
the new format to the tests' fixtures. A released step is never edited.
"""

import sqlite3
from importlib.resources import files


def _statements(name: str) -> tuple[str, ...]:
    return tuple(files(__package__).joinpath(name).read_text(encoding="utf-8").split(";")[:-1])


STEPS: dict[int, tuple[str, ...]] = {
    2: ("ALTER TABLE recordings ADD COLUMN kept_areas TEXT NOT NULL DEFAULT '[]'",),
    3: _statements("format-3.sql"),
}
"""For each format after the first, the SQL statements that make it from the one before."""


def current_format() -> int:
    return max(STEPS, default=1)


def stored_format(connection: sqlite3.Connection) -> int:
    return int(connection.execute("PRAGMA user_version").fetchone()[0])


def upgrade(connection: sqlite3.Connection) -> None:
    """Run every missing step in one transaction, so that a failure changes nothing."""
    with connection:
        connection.execute("BEGIN IMMEDIATE")
        for number in range(stored_format(connection) + 1, current_format() + 1):
            for statement in STEPS[number]:
                connection.execute(statement)
            connection.execute(f"PRAGMA user_version = {number}")

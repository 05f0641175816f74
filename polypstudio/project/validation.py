"""Checks, as a project is opened, that every stored value is a possible one.

SQLite checks its own structure, but a flipped bit inside a value passes that check.
"""

import json
import sqlite3
from collections.abc import Iterable
from dataclasses import fields
from typing import get_args

from polypengine.media.field_of_view import Box
from polypengine.review.poor_frames import POOR_KINDS
from polypstudio.project.migrations import current_format, stored_format
from polypstudio.project.rows import (
    ACCEPTED,
    CHECKED,
    LANDMARKS,
    PENDING,
    REJECTED,
    SAMPLED,
    SIGHTED,
    TAGS,
    Origin,
    Row,
    State,
)

_HEX = "[0-9a-f]"


def _any_of(values: Iterable[str]) -> str:
    return "(" + ", ".join(f"'{value}'" for value in values) + ")"


def _whole(*columns: str) -> str:
    return " AND ".join(f"typeof({column}) = 'integer' AND {column} >= 0" for column in columns)


def _json(kind: str, column: str) -> str:
    return f"json_valid({column}) AND json_type({column}) = '{kind}'"


_FRAME_COUNT = "(SELECT frame_count FROM recordings WHERE uuid = recording)"
_HAS_MASK = """EXISTS (
    SELECT 1 FROM masks WHERE recording = frames.recording AND frame = frames.frame)"""
_WITH_MASKS = _any_of([State.APPROVED, State.CORRECTED])
_MARK_KINDS = ACCEPTED, REJECTED, PENDING, SIGHTED, SAMPLED, *LANDMARKS, *TAGS, *POOR_KINDS
_CONDITIONS = {
    "recordings": f"{_whole('content_size', 'frame_count', 'width', 'height')} AND frame_count > 0",
    "locations": f"{_whole('position')} AND typeof(absolute_path) IN ('text', 'blob')",
    "lesions": f"typeof(number) = 'integer' AND colour GLOB '#{_HEX * 6}'",
    "frames": f"""{_whole("frame", "width", "height")} AND frame < {_FRAME_COUNT}
        AND typeof(seconds) = 'real' AND origin IN {_any_of(Origin)}
        AND state IN {_any_of(set(State) - {State.UNREVIEWED})}
        AND (state = '{State.PROPAGATED}' OR {_HAS_MASK} = (state IN {_WITH_MASKS}))""",
    "masks": f"""{_whole("x", "y", "width", "height", "area")} AND typeof(bits) = 'blob'
        AND origin IN {_any_of(Origin)}""",
    "marks": f"""{_whole("first", "last", "best")} AND first <= last AND last < {_FRAME_COUNT}
        AND best < {_FRAME_COUNT}
        AND kind IN {_any_of(_MARK_KINDS)}""",
}
"""For each table, what holds for every row of it."""
_STUDY_CONDITIONS = {
    "recordings": f"procedure != '' AND {_whole('place', 'decoding')}",
    "procedures": f"done IN (0, 1) AND {_json('object', 'custom')}",
    "lesions": _json("object", "custom"),
    "custom_fields": _json("array", "choices"),
    "assignments": f"{_whole('first', 'last')} AND first <= last AND last < {_FRAME_COUNT}",
    "readings": f"{_json('array', 'readers')} AND {_json('object', 'record')}",
    "reading_lesions": f"{_json('array', 'passages')} AND {_json('object', 'record')}",
    "reading_frames": f"""{_whole("frame", "width", "height")} AND frame < {_FRAME_COUNT}
        AND state IN {_any_of(CHECKED)} AND origin IN {_any_of(Origin)}""",
    "reading_masks": f"{_whole('x', 'y', 'width', 'height', 'area')} AND typeof(bits) = 'blob'",
}
"""The same for what format 3 added."""


def validate(connection: sqlite3.Connection) -> None:
    """Raise `sqlite3.DatabaseError`, with the cause, if the project is damaged."""
    if connection.execute("PRAGMA integrity_check(1)").fetchone()[0] != "ok":
        raise sqlite3.DatabaseError("part of it is missing or overwritten")
    if broken := connection.execute("PRAGMA foreign_key_check").fetchone():
        raise sqlite3.DatabaseError(f"one of its {broken[0]} belongs to nothing")
    newer = _STUDY_CONDITIONS if stored_format(connection) >= 3 else {}
    for table, condition in (*_CONDITIONS.items(), *newer.items()):
        if connection.execute(f"SELECT 1 FROM {table} WHERE ({condition}) IS NOT 1").fetchone():
            raise sqlite3.DatabaseError(f"one of its {table} has an impossible value")
    for kind in get_args(Row):
        _check_text(connection, kind)
    if newer:
        connection.execute("SELECT recording, frame_count, seconds, decoding, steps FROM clocks")
    connection.execute("SELECT id, at, reviewer, tool, recording, frame, rows_changed FROM audit")
    settings = dict(connection.execute("SELECT key, value FROM settings"))
    try:
        if len(bytes.fromhex(settings["pseudonym_key"])) != 32 or not settings["uuid"]:
            raise ValueError
        _check_boxes(connection)
    except (KeyError, TypeError, ValueError):
        raise sqlite3.DatabaseError("its settings or its recordings' areas are garbled") from None


def _check_text(connection: sqlite3.Connection, kind: type[Row]) -> None:
    """Every text column must hold text. A project of an older format may lack columns or tables."""
    stored = {name for _, name, *_ in connection.execute(f"PRAGMA table_info({kind.TABLE})")}
    texts = [field.name for field in fields(kind) if field.type is str and field.name in stored]
    if stored_format(connection) == current_format():
        connection.execute(f"SELECT {', '.join(f.name for f in fields(kind))} FROM {kind.TABLE}")
    wrong = " OR ".join(f"typeof({name}) != 'text'" for name in texts)
    if texts and connection.execute(f"SELECT 1 FROM {kind.TABLE} WHERE {wrong}").fetchone():
        raise sqlite3.DatabaseError(f"one of its {kind.TABLE} has an impossible value")


def _check_boxes(connection: sqlite3.Connection) -> None:
    kept = "kept_areas" if stored_format(connection) >= 2 else "'[]'"
    sql = f"SELECT field_of_view, width, height, hidden_areas, {kept} FROM recordings"
    for field, width, height, *areas in connection.execute(sql):
        boxes = [Box(*box) for text in areas for box in json.loads(text)]
        if field is not None:
            boxes.append(Box(*json.loads(field)))
            if not boxes[-1].fits(width, height):
                raise ValueError
        if not all(isinstance(side, int) for box in boxes for side in box):
            raise ValueError

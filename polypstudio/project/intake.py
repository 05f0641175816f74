"""Describes a recording for the project that it is about to join."""

import json
import os
import uuid
from collections.abc import Sequence
from functools import cache
from pathlib import Path

from polypengine.media.fingerprint import content_fingerprint, content_size
from polypengine.media.recording import Recording
from polypengine.shipped import DEMO, resource
from polypstudio.project.names import unique_name
from polypstudio.project.rows import RecordingRow


@cache
def _demo_fingerprint() -> str:
    return content_fingerprint(resource(DEMO))


def is_demo(row: RecordingRow) -> bool:
    return row.fingerprint == _demo_fingerprint()


def row_for(recording: Recording, known: Sequence[RecordingRow]) -> RecordingRow:
    """The known row with the same content, or else a new one under a free name."""
    fingerprint = content_fingerprint(recording.path)
    for row in known:
        if row.fingerprint == fingerprint:
            return row
    path = Path(os.path.abspath(recording.path))
    # A folder that is only called "images" goes by its parent's name.
    generic = path.is_dir() and path.name.lower() in ("images", "frames")
    name = path.parent.name if generic else path.name if path.is_dir() else path.stem
    field = recording.field_of_view()
    return RecordingRow(
        str(uuid.uuid4()),
        unique_name(name, (row.name for row in known)),
        fingerprint,
        content_size(path),
        len(recording),
        *recording.size,
        recording.stills,
        json.dumps(field) if field else None,
    )

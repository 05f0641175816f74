"""Opens a recording for a project, and describes one that is about to join it."""

import json
import os
import uuid
from collections.abc import Callable, Sequence
from functools import cache
from pathlib import Path

from polypengine.arrays import Picture
from polypengine.media.fingerprint import content_fingerprint, content_size
from polypengine.media.opening import open_recording
from polypengine.media.recording import Recording
from polypengine.progress import OnProgress
from polypengine.shipped import DEMO, resource
from polypstudio.paths import cache_folder
from polypstudio.project.names import unique_name
from polypstudio.project.rows import RecordingRow


def open_indexed(
    path: Path,
    on_progress: OnProgress,
    *,
    stills: bool = False,
    on_first_picture: Callable[[Picture], None] | None = None,
) -> Recording:
    """Open a recording that will be opened again, keeping a video's index in the cache."""
    return open_recording(
        path,
        stills=stills,
        index_folder=cache_folder() / "indexes",
        on_first_picture=on_first_picture,
        on_progress=on_progress,
    )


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

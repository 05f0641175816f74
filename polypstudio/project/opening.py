"""The one way to open a project's recording, and the row for one that is about to join it."""

import json
import os
import uuid
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import NamedTuple

from polypengine.arrays import Picture
from polypengine.errors import InputError
from polypengine.media.changes import RecordingChangedError
from polypengine.media.fingerprint import content_fingerprint, content_size
from polypengine.media.opening import open_recording
from polypengine.media.recording import Decoding, Recording
from polypengine.progress import OnProgress, ignore_progress
from polypengine.shipped import DEMO, resource
from polypstudio.formatting import counted
from polypstudio.paths import indexes_folder
from polypstudio.project import links
from polypstudio.project.clocks import keep_clock
from polypstudio.project.names import unique_name
from polypstudio.project.rows import RecordingRow
from polypstudio.project.store import Project

_TIME_TOLERANCE_SECONDS = 0.002


class ProjectRecording(NamedTuple):
    """A recording that has been found and checked, with its row, which has its field of view."""

    row: RecordingRow
    recording: Recording


def open_project_recording(
    project: Project,
    row: RecordingRow,
    on_progress: OnProgress = ignore_progress,
    *,
    known: Path | Recording | None = None,
    on_first_picture: Callable[[Picture], None] | None = None,
) -> ProjectRecording:
    """Find the recording's file, open it, and check that its masks still fit its frames.

    ``known`` is a place to try first, or the recording if it is open already. Use the one that is
    returned, which is decoded by the row's rules. It is closed, and opens its file again when it
    is read. If the file has only grown, the row that is returned describes it as it is now.
    """
    if not Decoding.FIRST <= row.decoding <= Decoding.LATEST:
        raise InputError(row.name, "this recording was added by a newer PolypStudio")
    if isinstance(known, Recording) and known.effective_decoding <= row.decoding <= known.decoding:
        recording = known
    else:
        if isinstance(known, Recording):
            known.close()
            path = known.path
        else:
            link = links.link(project, row)
            places = (*filter(None, [known]), *link.places)
            path = links.locate(link._replace(places=places), on_progress)
        recording = open_indexed(
            path,
            on_progress,
            stills=bool(row.stills),
            decoding=Decoding(row.decoding),
            on_first_picture=on_first_picture,
        )
    recording.close()
    file = recording.watched
    if file and file.size > row.content_size and links.has_grown(row, file.path):
        count = max(len(recording), row.frame_count)
        row = replace(row, fingerprint=file.fingerprint, content_size=file.size, frame_count=count)
    elif file and file.fingerprint != row.fingerprint:
        raise RecordingChangedError(
            file.path, "its content has changed since it joined the project"
        )
    if cause := _misalignment(project, row, recording):
        raise InputError(
            recording.path, f"this no longer decodes as when its masks were made: {cause}"
        )
    keep_clock(project, row, recording)
    return ProjectRecording(row, recording)


def _misalignment(project: Project, row: RecordingRow, recording: Recording) -> str | None:
    if recording.size != (row.width, row.height):
        width, height = recording.size
        return f"its frames were {row.width}x{row.height}, and are now {width}x{height}"
    if len(recording) != row.frame_count:
        return f"it had {counted(row.frame_count, 'frame')}, and now has {len(recording):,}"
    for index, seconds in project.frame_times(row.uuid):
        if abs((now := recording.times[index]) - seconds) > _TIME_TOLERANCE_SECONDS:
            return f"frame {index} was at {seconds:.3f} s, and is now at {now:.3f} s"
    return None


def open_indexed(
    path: Path,
    on_progress: OnProgress,
    *,
    stills: bool = False,
    decoding: Decoding = Decoding.LATEST,
    on_first_picture: Callable[[Picture], None] | None = None,
) -> Recording:
    """Open a recording that will be opened again, keeping a video's index in the cache."""
    return open_recording(
        path,
        stills=stills,
        decoding=decoding,
        index_folder=indexes_folder(),
        on_first_picture=on_first_picture,
        on_progress=on_progress,
    )


@cache
def _demo_fingerprint() -> str:
    return content_fingerprint(resource(DEMO))


def is_demo(row: RecordingRow) -> bool:
    return row.fingerprint == _demo_fingerprint()


def known_row(path: Path, fingerprint: str, known: Sequence[RecordingRow]) -> RecordingRow | None:
    """The row for a file with this fingerprint, or for what the file was before it grew."""
    same = (row for row in known if row.fingerprint == fingerprint)
    return next(same, None) or next((row for row in known if links.has_grown(row, path)), None)


def row_for(recording: Recording, known: Sequence[RecordingRow]) -> RecordingRow:
    """The known row with the same content, or else a new one under a free name."""
    file = recording.watched  # as it was when it was opened, since it may still be growing
    fingerprint = file.fingerprint if file else content_fingerprint(recording.path)
    if row := known_row(recording.path, fingerprint, known):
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
        file.size if file else content_size(path),
        len(recording),
        *recording.size,
        recording.stills,
        json.dumps(field) if field else None,
        decoding=int(recording.decoding),
    )

"""The link from a project to each recording's file, which is by content, not by name."""

import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from polypengine.errors import InputError
from polypengine.media.fingerprint import content_fingerprint, content_size, prefix_fingerprint
from polypengine.progress import OnProgress, Progress, ignore_progress
from polypstudio.project.rows import RecordingRow
from polypstudio.project.store import Project

_NEARBY_ENTRIES = 5000


class MissingRecordingError(InputError):
    """No file with the recording's content is where the project expects it."""


class Link(NamedTuple):
    """All that is needed to find a recording, so that a search does not touch the project."""

    row: RecordingRow
    places: tuple[Path, ...]
    project_folder: Path


def link(project: Project, row: RecordingRow) -> Link:
    stored = project.query(
        "SELECT relative_path, absolute_path FROM locations WHERE recording = ?", row.uuid
    )
    # A relative path comes first, since it is still right after a move of the whole folder.
    places = (
        Path(os.path.normpath(project.path.parent / os.fsdecode(p)))
        for paths in stored
        for p in paths
        if p
    )
    return Link(row, tuple(dict.fromkeys(places)), project.path.parent)


def relink(project: Project, recording: str, path: Path, folder: Path | None = None) -> None:
    """``folder`` is where the project will be, if it is about to move."""
    absolute = Path(os.path.abspath(path))
    try:
        relative = Path(os.path.relpath(absolute, folder or project.path.parent)).as_posix()
    except ValueError:  # on another Windows drive
        relative = None
    project.write(
        "INSERT INTO locations VALUES (?1, ?2, ?3, 0) "
        "ON CONFLICT (recording) DO UPDATE SET relative_path = ?2, absolute_path = ?3",
        recording,
        relative,
        str(absolute),
    )


def save_as(project: Project, path: Path) -> None:
    """Carry on in a copy at ``path``, from which the recordings are still found."""
    links = [link(project, row) for row in project.recordings()]
    project.move_to(path)
    for row, places, _ in links:
        if places:
            relink(project, row.uuid, next((p for p in places if p.exists()), places[-1]))


def position(project: Project, recording: str) -> int:
    rows = project.query("SELECT position FROM locations WHERE recording = ?", recording)
    return int(rows[0][0]) if rows else 0


def remember_position(project: Project, recording: str, index: int) -> None:
    project.remember("recording", recording)
    if position(project, recording) != index:
        project.note("UPDATE locations SET position = ? WHERE recording = ?", index, recording)


def locate(wanted: Link, on_progress: OnProgress = ignore_progress) -> Path:
    """The recording's file: where it was, or else near there or near the project."""
    row, places, project_folder = wanted
    for place in places:
        if _matches([row], place) or has_grown(row, place):
            return place
    for folder in dict.fromkeys([*(place.parent for place in places), project_folder]):
        if found := search(folder, [row], on_progress, limit=_NEARBY_ENTRIES):
            return found[row.uuid]
    changed = next((place for place in places if place.exists()), None)
    if changed:
        raise MissingRecordingError(changed, "its content has changed since it joined the project")
    raise MissingRecordingError(places[-1] if places else row.name, "the recording is missing")


def has_grown(row: RecordingRow, path: Path) -> bool:
    """Whether the file begins with the recording's content and goes on, as a finished copy does."""
    with suppress(OSError):
        if not row.stills and path.is_file() and path.stat().st_size > row.content_size:
            return prefix_fingerprint(path, row.content_size) == row.fingerprint
    return False


def search(
    root: Path, rows: Sequence[RecordingRow], on_progress: OnProgress, limit: int | None = None
) -> dict[str, Path]:
    """Find these recordings at or under ``root``, whatever they are called now."""
    found: dict[str, Path] = {}
    for count, path in enumerate(islice(_entries(root), limit)):
        on_progress(Progress("Looking for recordings", count, 0))
        if row := _matches(rows, path):
            found.setdefault(row.uuid, path)
        if len(found) == len(rows):
            break
    return found


def _entries(root: Path) -> Iterator[Path]:
    yield root
    for folder, folders, names in os.walk(root):
        folders[:] = [name for name in folders if not name.startswith(".")]
        yield from (Path(folder, name) for name in (*folders, *names))


def _matches(rows: Sequence[RecordingRow], path: Path) -> RecordingRow | None:
    with suppress(OSError):
        size = content_size(path)
        if alike := [row for row in rows if row.content_size == size]:
            fingerprint = content_fingerprint(path)
            return next((row for row in alike if row.fingerprint == fingerprint), None)
    return None

"""The project that opening a bare recording makes, so that no work is ever unsaved."""

from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from polypengine.errors import InputError
from polypstudio.paths import data_folder
from polypstudio.project.database import SUFFIX
from polypstudio.project.names import safe_name
from polypstudio.project.opening import known_row
from polypstudio.project.rows import RecordingRow
from polypstudio.project.store import Project


def _folder() -> Path:
    return data_folder().absolute() / "projects"


def is_automatic(project: Project) -> bool:
    return project.path.parent == _folder()


def _ending(fingerprint: str) -> str:
    return f"-{fingerprint[:12]}{SUFFIX}"


def made_for(fingerprint: str) -> Path | None:
    """The project that was made when a recording with this content was first opened."""
    return next(_folder().glob(f"*{_ending(fingerprint)}"), None)


class Place(NamedTuple):
    """The project that a bare recording leads to. Its file may not exist yet."""

    path: Path
    missing_successor: Path | None = None
    """Where Save As took that project, if it is no longer there."""


def place_for(recording: Path, row: RecordingRow) -> Place:
    """The same content always leads to the same project, and on to where Save As took it.

    So does a file that has grown since its project was made. ``row`` describes the file as it is.
    """
    if path := made_for(row.fingerprint):
        return _followed(path)
    for path in sorted(_folder().glob(f"*{SUFFIX}")):
        for holder in dict.fromkeys([path, (place := _followed(path)).path]):
            with suppress(InputError), Project.open(holder, read_only=True) as project:
                if known_row(recording, row.fingerprint, project.recordings()):
                    return place
    return Place(_folder() / f"{safe_name(recording.stem)}{_ending(row.fingerprint)}")


def set_successor(path: Path, successor: Path | None) -> None:
    """Record where a project's work went on; with None, that it goes on in this file."""
    with Project.open(path) as project:
        if successor is not None:
            with Project.open(successor, read_only=True) as other:
                if other.setting("uuid") != project.setting("uuid"):
                    raise InputError(successor, "this is another project, not the one that moved")
        project.remember("continued_in", str(successor.absolute()) if successor else "")


def _followed(path: Path) -> Place:
    visited = {path}
    with suppress(InputError):  # a damaged project is reported by whoever opens it
        while True:
            with Project.open(path, read_only=True) as project:
                successor, identity = project.setting("continued_in"), project.setting("uuid")
            if not successor or Path(successor) in visited:
                break
            if not _is_project(Path(successor), identity):
                return Place(path, Path(successor))
            visited.add(path := Path(successor))
    return Place(path)


def _is_project(path: Path, identity: str | None) -> bool:
    """Another project may have taken the name. A damaged file is taken to be the right one."""
    with suppress(InputError), Project.open(path, read_only=True) as project:
        return project.setting("uuid") == identity
    return path.is_file()

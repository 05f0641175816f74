"""The project that opening a bare recording makes, so that no work is ever unsaved."""

from contextlib import suppress
from pathlib import Path

from polypengine.errors import InputError
from polypstudio.paths import data_folder
from polypstudio.project.database import SUFFIX
from polypstudio.project.names import safe_name
from polypstudio.project.store import Project


def _folder() -> Path:
    return data_folder().absolute() / "projects"


def is_automatic(project: Project) -> bool:
    return project.path.parent == _folder()


def path_for(recording: Path, fingerprint: str) -> Path:
    """The same content always leads to the same project, and on to where Save As took it."""
    ending = f"-{fingerprint[:12]}{SUFFIX}"
    path = next(_folder().glob(f"*{ending}"), _folder() / f"{safe_name(recording.stem)}{ending}")
    visited = {path}
    with suppress(InputError):  # a damaged project is reported by whoever opens it
        while True:
            with Project.open(path, read_only=True) as project:
                successor = Path(project.setting("continued_in") or path)
            if successor in visited or not successor.is_file():
                break
            visited.add(path := successor)
    return path

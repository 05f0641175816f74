"""Reads the manifest that an export leaves beside its files."""

import json
from pathlib import Path
from typing import Any

from polypengine.errors import InputError

NAME = "manifest.json"
KEY = "polypstudio_export"
FORMAT = 1
UNFINISHED = "unfinished"
"""The folder in which an export grows until it is whole."""


def read_json(path: Path) -> Any:
    try:
        return json.loads(path.read_bytes())
    except ValueError as error:
        raise InputError(path, f"not valid JSON ({error})") from None


def find_manifest(path: Path) -> tuple[Path, dict[str, Any]] | None:
    """The folder and manifest of the export that ``path`` is, or lies in."""
    path = path.resolve()
    for folder in (path, *path.parents[:3]):
        if not (folder / NAME).is_file():
            continue
        if KEY.encode() not in (folder / NAME).read_bytes():
            continue  # some other program's
        manifest = read_json(folder / NAME)
        if manifest.get(KEY) != FORMAT:
            raise InputError(folder / NAME, "this export needs a newer PolypStudio")
        return folder, manifest
    return None

"""Reads JSON files within limits, and the manifest that an export leaves beside its files."""

import json
from pathlib import Path
from typing import Any

from polypengine.errors import InputError

NAME = "manifest.json"
KEY = "polypstudio_export"
FORMAT = 1
UNFINISHED = "unfinished"
"""The folder in which an export grows until it is whole."""

MAX_JSON_BYTES = 256 * 2**20
MAX_JSON_VALUES = 15_000_000
"""A value of two or three bytes takes up to a hundred in memory, so size alone is no bound."""


def read_json(path: Path) -> Any:
    return _parse(path, _content(path))


def _content(path: Path) -> bytes:
    if path.stat().st_size > MAX_JSON_BYTES:
        raise InputError(path, f"it is over the limit of {MAX_JSON_BYTES >> 20} MB for a JSON file")
    return path.read_bytes()


def _parse(path: Path, content: bytes) -> Any:
    if sum(map(content.count, b",:[{")) > MAX_JSON_VALUES:
        raise InputError(path, f"it is over the limit of {MAX_JSON_VALUES:,} values in a JSON file")
    try:
        return json.loads(content)
    except ValueError as error:
        raise InputError(path, f"not valid JSON ({error})") from None
    except RecursionError:
        raise InputError(path, "its JSON is nested too deeply to be read") from None
    except MemoryError:
        raise InputError(path, "there is not enough memory to read this much JSON") from None


def find_manifest(path: Path) -> tuple[Path, dict[str, Any]] | None:
    """The folder and manifest of the export that ``path`` is, or lies in."""
    path = path.resolve()
    for folder in (path, *path.parents[:3]):
        file = folder / NAME
        if not file.is_file():
            continue
        content = _content(file)
        if not any(KEY.encode(encoding) in content for encoding in ("utf-8", "utf-16-le")):
            continue  # some other program's
        manifest = _parse(file, content)
        if not isinstance(manifest, dict) or not isinstance(manifest.get(KEY), int):
            raise InputError(file, "the manifest is damaged: it does not state its format")
        if manifest[KEY] != FORMAT:
            raise InputError(file, "this export needs a newer PolypStudio")
        recordings = manifest.get("recordings")
        if not isinstance(recordings, list) or not all(
            isinstance(about, dict) and isinstance(about.get("name"), str) for about in recordings
        ):
            raise InputError(file, "the manifest is damaged: it does not list its recordings")
        return folder, manifest
    return None

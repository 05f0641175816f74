"""Finds and reads the manifest that an export leaves beside its files."""

from pathlib import Path
from typing import Any

from polypengine.errors import InputError
from polypengine.json_files import json_bytes, parse_json

NAME = "manifest.json"
KEY = "polypstudio_export"
FORMAT = 1
UNFINISHED = "unfinished"
"""The folder in which an export grows until it is whole."""
UNCHECKED_STATES = ("propagated", "predicted", "rejected")


def find_manifest(path: Path) -> tuple[Path, dict[str, Any]] | None:
    """The folder and manifest of the export that ``path`` is, or lies in."""
    path = path.resolve()
    for folder in (path, *path.parents[:3]):
        file = folder / NAME
        if not file.is_file():
            continue
        content = json_bytes(file)
        if not any(KEY.encode(encoding) in content for encoding in ("utf-8", "utf-16-le")):
            continue  # some other program's
        manifest = parse_json(file, content)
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


def unchecked_images(folder: Path, manifest: dict[str, Any]) -> set[Path]:
    """The pictures of the export's frames that no person has checked."""
    frames = manifest.get("frames")
    return {
        folder / str(frame.get("image"))
        for frame in (frames if isinstance(frames, list) else ())
        if isinstance(frame, dict) and frame.get("state") in UNCHECKED_STATES
    }

"""Decides whether a folder is one recording, or holds several."""

from collections.abc import Sequence
from pathlib import Path

from polypengine.errors import InputError
from polypengine.media.fingerprint import content_fingerprint
from polypengine.media.images import list_images, natural_order
from polypstudio.project import automatic
from polypstudio.project.rows import RecordingRow

VIDEO_SUFFIXES = {"mp4", "m4v", "mov", "mkv", "avi", "mpg", "mpeg", "ts", "mts", "m2ts", "wmv"}
VIDEO_SUFFIXES |= {"webm", "mxf", "dcm"}


def videos_in(path: Path) -> list[Path]:
    """A folder's videos and `.dcm` files, unless they are strays in a folder of images."""
    if not path.is_dir():
        return []
    files = (file for file in path.iterdir() if not file.name.startswith("."))
    videos = [file for file in files if file.suffix[1:].lower() in VIDEO_SUFFIXES]
    return natural_order(videos) if len(videos) >= len(list_images(path)) / 20 else []


def recordings_in(paths: Sequence[Path], known: Sequence[RecordingRow] = ()) -> list[Path]:
    """The path of each recording. This reads DICOM headers, so it is long work."""
    found = []
    for path in paths:
        videos = videos_in(path)
        found += videos if videos and _are_separate(videos, known) else [path]
    return found


def _are_separate(videos: Sequence[Path], known: Sequence[RecordingRow]) -> bool:
    """A folder of nothing but DICOM stills is one recording.

    They stay apart if the first is a ``known`` recording or has an automatic project, because the
    work that was done on them belongs to the single files.
    """
    if any(map(_may_be_a_clip, videos)) or list_images(videos[0].parent):
        return True
    first = content_fingerprint(videos[0])
    return any(row.fingerprint == first for row in known) or bool(automatic.made_for(first))


def _may_be_a_clip(file: Path) -> bool:
    if file.suffix.lower() != ".dcm":
        return True
    from polypengine.media.dicom.file import DicomFile  # pydicom is slow to import

    try:
        return DicomFile(file).is_clip
    except (InputError, OSError):
        return True  # adding it by itself says what is wrong with it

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


def expanded(paths: Sequence[Path], known: Sequence[RecordingRow] = ()) -> list[Path]:
    return [file for path in paths for file in videos_in(path, known) or [path]]


def videos_in(path: Path, known: Sequence[RecordingRow] = ()) -> list[Path]:
    """A folder's videos, unless they are strays in a folder of images, or all DICOM stills.

    DICOM stills stay apart if the first is a ``known`` recording or has an automatic project,
    because the work that was done on them belongs to the single files.
    """
    if not path.is_dir():
        return []
    files = (file for file in path.iterdir() if not file.name.startswith("."))
    videos = natural_order(file for file in files if file.suffix[1:].lower() in VIDEO_SUFFIXES)
    images = list_images(path)
    if videos and not images and not any(map(_may_be_a_clip, videos)):
        first = content_fingerprint(videos[0])
        has_work = any(row.fingerprint == first for row in known) or automatic.made_for(first)
        return videos if has_work else []
    return videos if len(videos) >= len(images) / 20 else []


def _may_be_a_clip(file: Path) -> bool:
    if file.suffix.lower() != ".dcm":
        return True
    from polypengine.media.dicom.file import DicomFile  # pydicom is slow to import

    try:
        return DicomFile(file).is_clip
    except (InputError, OSError):
        return True  # adding it by itself says what is wrong with it

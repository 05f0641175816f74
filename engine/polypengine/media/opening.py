"""Opens any kind of recording."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

from polypengine.arrays import Picture
from polypengine.files import require_file
from polypengine.media.changes import WatchedVideo
from polypengine.media.folder import ImageFolder
from polypengine.media.images import IMAGE_SUFFIXES
from polypengine.media.recording import Recording
from polypengine.progress import OnProgress, ignore_progress


def open_recording(
    path: Path,
    *,
    stills: bool = False,
    index_folder: Path | None = None,
    on_first_picture: Callable[[Picture], None] | None = None,
    on_progress: OnProgress = ignore_progress,
) -> Recording:
    """Open a video, a DICOM file, an image or a folder of images.

    A long video takes seconds to scan. ``on_first_picture`` gets the first frame before that,
    and the result is kept in ``index_folder`` for next time.
    """
    if path.is_dir():
        return ImageFolder(path, stills=stills)
    require_file(path)
    if path.suffix.lower() in IMAGE_SUFFIXES:
        return ImageFolder(path, stills=True)
    watched = WatchedVideo(path)
    with path.open("rb") as file:
        is_dicom = file.read(132)[128:] == b"DICM"
    # Imported here, so that folders of images need neither PyAV nor pydicom.
    from polypengine.media.video import Video

    video = partial(
        Video,
        watched,
        index_folder=index_folder,
        on_first_picture=on_first_picture,
        on_progress=on_progress,
    )
    if is_dicom:
        from polypengine.media.dicom import open_dicom

        return open_dicom(watched, video)
    return video()

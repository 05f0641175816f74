"""Opens any kind of recording."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

from polypengine.arrays import Picture
from polypengine.files import require_file
from polypengine.media.changes import WatchedVideo
from polypengine.media.dicom_files import has_preamble, is_dicom, list_dicom
from polypengine.media.folder import ImageFolder
from polypengine.media.images import IMAGE_SUFFIXES, list_images
from polypengine.media.recording import Decoding, Recording
from polypengine.media.tiff import TiffStack, find_pages
from polypengine.progress import OnProgress, ignore_progress


def open_recording(
    path: Path,
    *,
    stills: bool = False,
    decoding: Decoding = Decoding.LATEST,
    index_folder: Path | None = None,
    on_first_picture: Callable[[Picture], None] | None = None,
    on_progress: OnProgress = ignore_progress,
) -> Recording:
    """Open a video, a DICOM file, an image, or a folder of images or DICOM stills.

    A long video takes seconds to scan. ``on_first_picture`` gets the first frame before that,
    and the result is kept in ``index_folder`` for next time.
    """
    if path.is_dir():
        images = list_images(path)
        if not images and (files := list_dicom(path)):
            from polypengine.media.dicom.recordings import DicomFolder

            return DicomFolder(path, files)
        return ImageFolder(path, stills=stills, decoding=decoding, files=images)
    require_file(path)
    if path.suffix.lower() in IMAGE_SUFFIXES:
        if decoding > Decoding.FIRST and (pages := find_pages(path)):
            return TiffStack(WatchedVideo(path), pages, stills=stills)
        return ImageFolder(path, stills=True, decoding=decoding)
    watched = WatchedVideo(path)
    # Imported here, so that folders of images need neither PyAV nor pydicom.
    from polypengine.media.video import Video

    video = partial(
        Video,
        watched,
        decoding=decoding,
        index_folder=index_folder,
        on_first_picture=on_first_picture,
        on_progress=on_progress,
    )
    # `Decoding.FIRST` leaves a file with no preamble to FFmpeg, which can find a video in one.
    if has_preamble(path) or (decoding > Decoding.FIRST and is_dicom(path)):
        from polypengine.media.dicom.recordings import open_dicom

        recording = open_dicom(watched, video, decoding)
        if not has_preamble(path):
            recording.adopt_latest()
        return recording
    return video()

"""The size at which other programs see a video whose pixels are not square."""

import av

from polypengine.media.packets import video_stream
from polypengine.media.recording import Recording
from polypengine.media.video import Video


def stored_size(recording: Recording) -> tuple[int, int] | None:
    """Upright, as FFmpeg and OpenCV give it. None if that is the size of the recording's frames."""
    if not isinstance(recording, Video):
        return None
    options = {"protocol_whitelist": "file"}
    try:
        with av.open(
            f"file:{recording.path.absolute()}", container_options=options, metadata_errors="ignore"
        ) as container:
            stream = video_stream(container)
            if stream is None or (stream.sample_aspect_ratio or 1) == 1:
                return None
            size = stream.width, stream.height
    except av.FFmpegError:  # a video inside a DICOM file
        return None
    size = size if size[1] == recording.size[1] else size[::-1]
    return None if size == recording.size else size

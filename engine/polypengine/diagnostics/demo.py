"""The demo clip, also on a server that has no PyAV."""

from importlib.util import find_spec
from itertools import count
from pathlib import Path

import cv2

from polypengine.errors import UserError
from polypengine.media.opening import open_recording
from polypengine.media.recording import Recording
from polypengine.shipped import DEMO, resource


def open_demo(scratch: Path) -> Recording:
    """Without PyAV, OpenCV decodes it into a folder of JPEG files in ``scratch``."""
    if find_spec("av"):
        return open_recording(resource(DEMO))
    folder, video = scratch / "demo", cv2.VideoCapture(str(resource(DEMO)))
    if not video.isOpened():
        raise UserError("the demo clip needs PyAV, or a build of OpenCV that reads H.264")
    folder.mkdir()
    try:
        for index in count():
            found, picture = video.read()
            if not found:
                break
            (folder / f"{index}.jpg").write_bytes(cv2.imencode(".jpg", picture)[1].tobytes())
    finally:
        video.release()
    return open_recording(folder)

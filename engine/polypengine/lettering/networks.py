"""PaddleOCR's text detector and recogniser, run from the shipped files with ONNX Runtime."""

import hashlib
from functools import cache
from typing import Any

import cv2
import numpy as np

from polypengine.arrays import Floats, Picture
from polypengine.errors import InputError, describe
from polypengine.shipped import resource

_DETECTOR = "PP-OCRv6_det_small.onnx"
_RECOGNISER = "PP-OCRv6_rec_small.onnx"
_SHA256 = {
    _DETECTOR: "090f04abcd9d9a7498bc4ebf677e4cb9bdce1fe4197ddb7e529f1ef44e1ff94f",
    _RECOGNISER: "6f327246b50388f3c176ae304bd95767ea6dc0c9ae92153ef8cbe210b3c14884",
}
_DETECTOR_STRIDE = 32
_LINE_HEIGHT = 48
_LONGEST_LINE = 480


def text_probability(picture: Picture, scale: float) -> Floats:
    """For each pixel, whether it is in the core of a line of text: (height, width).

    The detector sees the picture enlarged by ``scale``.
    """
    size = picture.shape[1::-1]
    width, height = (max(1, round(n * scale / _DETECTOR_STRIDE)) * _DETECTOR_STRIDE for n in size)
    found = _run(_DETECTOR, picture, width, height)[0]
    return np.asarray(cv2.resize(found, size), np.float32)


def character_confidences(line: Picture) -> Floats:
    """How sure the recogniser is of each character in a picture of one line."""
    width = round(_LINE_HEIGHT * line.shape[1] / line.shape[0])
    steps = _run(_RECOGNISER, line, int(np.clip(width, 16, _LONGEST_LINE)), _LINE_HEIGHT)
    best = steps.argmax(axis=1)
    # The first class is CTC's blank and the last is a space. A character can last several steps.
    starts = (best > 0) & (best < steps.shape[1] - 1) & (np.diff(best, prepend=0) != 0)
    return np.asarray(steps.max(axis=1)[starts], np.float32)


def _run(name: str, picture: Picture, width: int, height: int) -> Floats:
    method = cv2.INTER_AREA if height < len(picture) else cv2.INTER_CUBIC
    bgr = cv2.resize(picture, (width, height), interpolation=method)[..., ::-1]
    batch = bgr.transpose(2, 0, 1)[None].astype(np.float32) / 127.5 - 1
    return np.asarray(_session(name).run(None, {"x": batch})[0][0], np.float32)


@cache
def _session(name: str) -> Any:
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    path = resource("lettering") / name
    try:
        model = path.read_bytes()
    except OSError as error:
        cause = error.strerror or describe(error)
        raise InputError(path, f"{cause}; install PolypStudio again") from None
    # A damaged detector would find nothing, and every name would be exported.
    if hashlib.sha256(model).hexdigest() != _SHA256[name]:
        raise InputError(path, "the file is damaged; install PolypStudio again")
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = min(4, max(1, cv2.getNumThreads() // 2))
    options.log_severity_level = 3
    options.enable_cpu_mem_arena = False  # it would keep the memory of the largest picture
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    return onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"])

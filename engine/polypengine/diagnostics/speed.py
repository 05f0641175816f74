"""Frames a second from a recording to masks on disk, for the product and for a baseline."""

import tempfile
import time
from collections.abc import Callable
from itertools import count
from pathlib import Path

import cv2
import numpy as np
import torch

from polypengine.inference.batch import segment_recording
from polypengine.inference.modes import Mode
from polypengine.inference.segmenter import Segmenter
from polypengine.inference.stream import FrameStream
from polypengine.masks.files import write_mask
from polypengine.mast.network import Mast
from polypengine.mast.settings import ENCODERS, MastSettings
from polypengine.media.field_of_view import Box
from polypengine.media.images import resize
from polypengine.media.recording import Recording

PAPER = MastSettings(ENCODERS["pvt"], 352)
"""The baseline's shape: the MAST paper's network."""
_WARM_UP_FRAMES = 3


class Stopwatch:
    """Times each way of segmenting one recording, for at least so many ``seconds``."""

    def __init__(self, recording: Recording, field: Box, scratch: Path, seconds: float) -> None:
        self._recording, self._field = recording, field
        self._scratch, self._seconds = scratch, seconds

    @torch.inference_mode()
    def baseline(self, device: torch.device, settings: MastSettings = PAPER) -> float:
        """Both frames of each pair are encoded, in float32, with no CUDA graph and no threads.

        The weights are random, which costs the same as trained ones.
        """
        network, side = Mast(settings).eval().to(device), settings.input_size
        squares: list[torch.Tensor] = []

        def segment(index: int) -> None:
            picture = self._recording.read(index)
            square = torch.tensor(resize(self._field.crop(picture), side, side))[None]
            squares[:] = *squares[-settings.interval :], square
            logits = network(square.to(device), squares[0].to(device))[-1][0, 0].cpu().numpy()
            mask = np.zeros(picture.shape[:2], bool)
            self._field.crop(mask)[:] = cv2.resize(logits, self._field[2:]) > logits.max()
            write_mask(self._scratch / "mask.png", mask)

        return self._frame_rate(segment)

    def single_frames(self, segmenter: Segmenter) -> float:
        """One pass for each frame, in order, with each mask written before the next is begun."""
        stream = FrameStream(segmenter, self._recording.read, self._field)

        def segment(index: int) -> None:
            prediction = stream.analyse(index).prediction
            write_mask(self._scratch / "mask.png", prediction.mask())

        return self._frame_rate(segment)

    def whole_file(self, segmenter: Segmenter, mode: Mode) -> float:
        """As `polypstudio segment` does it. On a GPU, a first untimed run captures the graphs."""
        field, cutoff = self._field, segmenter.header.cutoff

        def segment() -> float:
            with tempfile.TemporaryDirectory(dir=self._scratch) as out:
                began = time.perf_counter()
                segment_recording(
                    self._recording, segmenter, Path(out), field=field, cutoff=cutoff, mode=mode
                )
                return time.perf_counter() - began

        if segmenter.device.type == "cuda":
            segment()
        runs = [segment()]
        while sum(runs) < self._seconds:
            runs.append(segment())
        return len(runs) * len(self._recording) / sum(runs)

    def _frame_rate(self, segment: Callable[[int], None]) -> float:
        frames = (number % len(self._recording) for number in count())
        for _ in range(_WARM_UP_FRAMES):
            segment(next(frames))
        began, done = time.perf_counter(), 0
        while not done or time.perf_counter() - began < self._seconds:
            segment(next(frames))
            done += 1
        return done / (time.perf_counter() - began)

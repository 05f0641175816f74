"""The decoder thread. It keeps the recording's own time and never waits for the model."""

import threading
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from polypengine.arrays import Mask, Picture
from polypengine.errors import InputError
from polypengine.inference.prediction import Prediction
from polypengine.media.recording import Recording
from polypengine.media.rewinder import Rewinder
from polypstudio.jobs.worker import Worker
from polypstudio.predictions.analysed import AnalysedRecording

_LONGEST_PAUSE_SECONDS = 2.0
"""A gap in a recording's timestamps is played as no more than this many seconds."""
_STEP_FRAMES = 3
"""A move back by no more frames than this is a step, since a held key outruns the drawing."""
_LONGEST_LAG_SECONDS = 0.25
"""A decoder that falls this many seconds behind plays slower, rather than ever jerkier."""


@dataclass(frozen=True, eq=False)
class PlayRequest:
    """A request to show a frame, and with a ``speed`` to play on from it."""

    analysed: AnalysedRecording
    index: int
    speed: float = 0.0
    reference_interval: int | None = None
    """Δ, if the reference frame's picture is wanted too."""
    loop: range | None = None
    """Frames to play over and over."""
    skip: Mask | None = None
    """Frames to pass over."""


@dataclass(frozen=True)
class Shown:
    """A frame with all that is drawn on it, so that the two cannot come apart."""

    request: PlayRequest
    index: int
    picture: Picture
    prediction: Prediction | None = None
    previous_prediction: Prediction | None = None
    reference: Picture | None = None
    error: str | None = None
    """Why the picture is blank."""


class Player:
    """Decodes frames on a worker, whose thread also runs the callbacks."""

    def __init__(
        self, on_frame: Callable[[Shown], None], on_error: Callable[[Exception], None]
    ) -> None:
        self._on_frame, self._worker = on_frame, Worker("player", on_error)
        self._open: tuple[Recording, Rewinder] | None = None
        self._previous_index = 0

    def submit(self, request: PlayRequest | None) -> None:
        """None lets go of the recording."""
        self._worker.submit(lambda job: self._serve(request, job.interrupted))

    def stop(self) -> None:
        self._worker.stop(self._release)

    def _release(self) -> None:
        if self._open is not None:
            self._open[1].close()
        self._open = None

    def _serve(self, request: PlayRequest | None, interrupted: threading.Event) -> None:
        if request is None:
            self._release()
            return
        if self._open is None or self._open[0] is not request.analysed.recording:
            self._release()
            self._open = request.analysed.recording, Rewinder(request.analysed.recording)
        reader = self._open[1]
        self._on_frame(_fetch(reader, request, request.index))
        if request.speed:
            self._play(reader, request, interrupted)
        elif 0 < self._previous_index - request.index <= _STEP_FRAMES:
            reader.look_behind(request.index)
        self._previous_index = request.index

    def _play(self, reader: Rewinder, request: PlayRequest, interrupted: threading.Event) -> None:
        recording = request.analysed.recording
        frames = np.array(request.loop or range(request.index, len(recording)))
        if request.skip is not None and request.loop is None:
            frames = frames[~request.skip[frames] | np.isin(frames, frames[[0, -1]])]
        lengths = np.diff(recording.times, append=recording.times[-1] + 1 / recording.frame_rate)
        due = (
            np.concatenate([[0], np.cumsum(lengths[frames].clip(max=_LONGEST_PAUSE_SECONDS))])
            / request.speed
        )
        last = len(frames) - 1
        place = min(int(np.searchsorted(frames, request.index)), last)
        start = time.monotonic() - due[place]
        while (place < last or request.loop) and not interrupted.is_set():
            start = max(start, time.monotonic() - due[place] - _LONGEST_LAG_SECONDS)
            if place == last:
                place, start = 0, start + due[-1]
            else:
                current = int(np.searchsorted(due, time.monotonic() - start, "right")) - 1
                place = min(max(place + 1, current), last)
            shown = _fetch(reader, request, int(frames[place]))
            if not interrupted.wait(start + due[place] - time.monotonic()):
                self._on_frame(shown)


def _fetch(reader: Rewinder, request: PlayRequest, index: int) -> Shown:
    reference = None
    if request.reference_interval is not None:
        with suppress(InputError):  # reported when that frame is shown
            reference = reader.read(max(0, index - request.reference_interval))
    try:
        picture = reader.read(index)
    except InputError as error:
        blank = np.zeros((*request.analysed.recording.size[::-1], 3), np.uint8)
        return Shown(request, index, blank, error=str(error))
    cache = request.analysed.cache
    previous = None if request.speed else cache.get(index - 1)
    return Shown(request, index, picture, cache.get(index), previous, reference)

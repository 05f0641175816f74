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
from polypstudio.predictions.analysed import AnalysedRecording

_LONGEST_PAUSE = 2.0
"""A gap in a recording's timestamps is played as no more than this many seconds."""
_STEP = 3
"""A move back by no more frames than this is a step, since a held key outruns the drawing."""
_LATEST = 0.25
"""A decoder that falls this many seconds behind plays slower, rather than ever jerkier."""


@dataclass(frozen=True, eq=False)
class Request:
    """Show a frame, and with a ``speed`` play on from it. The newest request wins."""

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

    request: Request
    index: int
    picture: Picture
    prediction: Prediction | None = None
    previous_prediction: Prediction | None = None
    reference: Picture | None = None
    error: str | None = None
    """Why the picture is blank."""


class Player:
    def __init__(self, on_frame: Callable[[Shown], None]) -> None:
        """``on_frame`` runs on the player's thread."""
        self._on_frame = on_frame
        self._changed = threading.Event()
        self._request: Request | None = None
        self._stopping = False
        self._thread = threading.Thread(target=self._run, name="player", daemon=True)
        self._thread.start()

    def submit(self, request: Request | None) -> None:
        """None lets go of the recording."""
        self._request = request
        self._changed.set()

    def stop(self) -> None:
        self._stopping = True
        self.submit(None)
        self._thread.join()

    def _run(self) -> None:
        source: Recording | None = None
        reader: Rewinder | None = None
        before = 0
        while True:
            self._changed.wait()
            self._changed.clear()
            request = self._request
            wanted = request.analysed.recording if request else None
            if wanted is not source:
                if reader is not None:
                    reader.close()
                source, reader = wanted, None if wanted is None else Rewinder(wanted)
            if request is not None and reader is not None:
                self._on_frame(_fetch(reader, request, request.index))
                if request.speed:
                    self._play(reader, request)
                elif 0 < before - request.index <= _STEP:
                    reader.look_behind(request.index)
                before = request.index
            elif self._stopping:
                return

    def _play(self, reader: Rewinder, request: Request) -> None:
        recording = request.analysed.recording
        frames = np.array(request.loop or range(request.index, len(recording)))
        if request.skip is not None and request.loop is None:
            frames = frames[~request.skip[frames] | np.isin(frames, frames[[0, -1]])]
        lengths = np.diff(recording.times, append=recording.times[-1] + 1 / recording.frame_rate)
        due = (
            np.concatenate([[0], np.cumsum(lengths[frames].clip(max=_LONGEST_PAUSE))])
            / request.speed
        )
        place, last = int(np.searchsorted(frames, request.index)), len(frames) - 1
        start = time.monotonic() - due[place]
        while (place < last or request.loop) and not self._changed.is_set():
            start = max(start, time.monotonic() - due[place] - _LATEST)
            if place == last:
                place, start = 0, start + due[-1]
            else:
                current = int(np.searchsorted(due, time.monotonic() - start, "right")) - 1
                place = min(max(place + 1, current), last)
            shown = _fetch(reader, request, int(frames[place]))
            if not self._changed.wait(start + due[place] - time.monotonic()):
                self._on_frame(shown)


def _fetch(reader: Rewinder, request: Request, index: int) -> Shown:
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

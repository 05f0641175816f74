"""The inference thread: the frame on screen first, then those ahead, then the whole recording."""

import gc
import logging
import math
import os
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from polypengine.arrays import Mask
from polypengine.errors import InputError, UserError, describe
from polypengine.inference.prediction import PatchAttention, Prediction
from polypengine.media.field_of_view import Box
from polypengine.media.recording import Recording
from polypstudio.jobs.model import ModelChoice
from polypstudio.jobs.plan import Step, background_order
from polypstudio.project.cache import EXACT, PredictionCache

if TYPE_CHECKING:
    from polypengine.inference.segmenter import Segmenter

_AHEAD_WHEN_PAUSED = 12


@dataclass(frozen=True, eq=False)
class Subject:
    """A recording under one model and one field of view."""

    recording: Recording
    field: Box | None
    cache: PredictionCache


@dataclass(frozen=True)
class Analysed:
    subject: Subject
    index: int
    prediction: Prediction
    attention: PatchAttention | None


class Status(NamedTuple):
    device: str | None = None
    """None until the model has loaded."""
    rate: float = 0.0
    """Frames a second; zero when idle."""
    failed: bool = False


@dataclass(frozen=True)
class Focus:
    """What the viewer is looking at."""

    index: int = 0
    playback_rate: float = 0.0
    """Frames a second; zero when paused."""
    wants_attention: bool = False


class Analyser:
    """Its callbacks run on its own thread."""

    def __init__(
        self,
        model: ModelChoice,
        on_result: Callable[[Analysed], None],
        on_status: Callable[[Status], None],
        on_notice: Callable[[str], None],
    ) -> None:
        self._model = model
        self._on_result, self._on_status, self._on_notice = on_result, on_status, on_notice
        self._changed = threading.Event()
        self._subject: Subject | None = None
        self._focus = Focus()
        self._resting = self._stopping = False
        self.drawing = False
        """Whether the user is drawing, which needs a core as playback does."""
        self._seconds = 0.0
        self._thread = threading.Thread(target=self._run, name="analyser", daemon=True)

    def start(self) -> None:
        if self._thread.ident is None:
            self._thread.start()

    def stop(self) -> None:
        """Finish the frame in hand, write the cache and end the thread."""
        self._stopping = True
        self._changed.set()
        if self._thread.ident is not None:
            self._thread.join()

    def watch(self, subject: Subject | None) -> None:
        self._subject = subject
        self._changed.set()

    def focus(self, focus: Focus) -> None:
        self._focus = focus
        self._changed.set()

    @contextmanager
    def resting(self) -> Iterator[None]:
        """Leave the machine to another job for a while."""
        self._resting = True
        try:
            yield
        finally:
            self._resting = False
            self._changed.set()

    def _run(self) -> None:
        try:
            segmenter = self._model.load(self._on_notice)
            # A full collection of all that torch imports would stop every thread for 340 ms.
            gc.freeze()
            while not self._stopping:
                self._changed.clear()
                if subject := self._subject:
                    self._work_on(subject, segmenter)
                else:
                    self._idle(segmenter)
        except Exception as error:
            if not isinstance(error, UserError):
                logging.getLogger(__name__).exception("analysis failed")
            self._on_status(Status(failed=True))
            self._on_notice(f"Analysis has stopped: {describe(error)}")

    def _idle(self, segmenter: "Segmenter") -> None:
        self._on_status(Status(segmenter.device_name))
        if not self._stopping:
            self._changed.wait()

    def _work_on(self, subject: Subject, segmenter: "Segmenter") -> None:
        import torch

        from polypengine.inference.stream import FrameStream

        cache, threads = subject.cache, torch.get_num_threads()
        unreadable = np.zeros(len(subject.recording), np.bool_)
        attended: Focus | None = None
        plan: Iterator[Step] = iter(())
        can_write = True

        def write(action: Callable[[], None]) -> None:
            nonlocal can_write
            try:
                action()
            except OSError as error:
                if can_write:
                    self._on_notice(f"Predictions cannot be kept for next time: {describe(error)}")
                can_write = False

        def from_plan() -> Step | None:
            return next((step for step in plan if not unreadable[step.frame]), None)

        with subject.recording.reader() as recording:
            stream = FrameStream(segmenter, recording.read, subject.field, recording.size)
            self._on_status(Status(segmenter.device_name))
            while True:
                self._changed.clear()
                if self._stopping or self._subject is not subject:
                    break
                focus, step = self._focus, None
                if not self._resting:
                    if (
                        focus.wants_attention
                        and focus is not attended
                        and focus.index < len(recording)
                    ):
                        attended, step = focus, Step(focus.index, coarse=False)
                    step = step or self._urgent(focus, cache, unreadable) or from_plan()
                    if step is None:  # a fresh plan also finds what a damaged shard has lost
                        cutoff = segmenter.header.cutoff
                        plan = background_order(
                            cache.scores, cache.quality, recording.quick_frames(), cutoff
                        )
                        step = from_plan()
                if step is None:
                    write(cache.flush)
                    self._idle(segmenter)
                    continue
                # Playback needs a core for decoding and drawing.
                spare = max(1, (os.cpu_count() or 2) - 1)
                watched = focus.playback_rate or self.drawing
                torch.set_num_threads(min(threads, spare) if watched else threads)
                began = time.monotonic()
                try:
                    analysis = stream.analyse(step.frame, coarse=step.coarse)
                except InputError as error:
                    if not unreadable.any():
                        self._on_notice(str(error))
                    unreadable[step.frame] = True
                    continue
                took = time.monotonic() - began
                self._seconds = 0.8 * self._seconds + 0.2 * took if self._seconds else took
                write(partial(cache.put, step.frame, analysis.prediction))
                self._on_result(
                    Analysed(subject, step.frame, analysis.prediction, analysis.attention)
                )
                self._on_status(Status(segmenter.device_name, 1 / max(self._seconds, 1e-6)))
        torch.set_num_threads(threads)
        write(cache.flush)

    def _urgent(self, focus: Focus, cache: PredictionCache, skip: Mask) -> Step | None:
        """The first frame that the viewer is about to need and the model can deliver in time."""
        first, count = focus.index, _AHEAD_WHEN_PAUSED
        if focus.playback_rate:
            shown_per_result = focus.playback_rate * self._seconds
            if shown_per_result > 1:
                return None  # chasing the playhead would only analyse frames that have gone
            first, count = (
                first + math.ceil(3 * shown_per_result),
                math.ceil(2 * focus.playback_rate),
            )
        ahead = np.s_[first : first + count + 1]
        waiting = np.flatnonzero((cache.quality[ahead] < EXACT) & ~skip[ahead])
        return Step(first + int(waiting[0]), coarse=False) if len(waiting) else None

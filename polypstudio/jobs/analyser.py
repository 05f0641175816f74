"""The inference thread: the frame on screen first, then those ahead, then the whole recording."""

import gc
import math
import os
import threading
import time
from collections.abc import Callable, Generator, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from polypengine.errors import UserError, describe
from polypengine.inference.plan import Step
from polypengine.inference.prediction import PatchAttention, Prediction
from polypengine.inference.summary import EXACT
from polypstudio.jobs.analysis_queue import AnalysisQueue
from polypstudio.log import note_fault
from polypstudio.predictions.analysed import AnalysedRecording
from polypstudio.predictions.model_choice import ModelChoice

if TYPE_CHECKING:
    from polypengine.inference.segmenter import Segmenter
    from polypstudio.jobs.recording_analysis import RecordingAnalysis

_AHEAD_WHEN_PAUSED = 12


@dataclass(frozen=True)
class Analysed:
    analysed: AnalysedRecording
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
        self._subject: AnalysedRecording | None = None
        self._backlog: AnalysisQueue | None = None
        self._focus = Focus()
        self._resting, self._yielding, self._stopping = 0, False, False
        self.drawing = False
        """Whether the user is drawing, which needs a core as playback does."""
        self._seconds = 0.0
        self._thread = threading.Thread(target=self._run, name="analyser", daemon=True)

    @property
    def started(self) -> bool:
        return self._thread.ident is not None

    def start(self) -> None:
        if not self.started:
            self._thread.start()

    def stop(self) -> None:
        """Finish the frame in hand, write the cache and end the thread."""
        self._stopping = True
        self._changed.set()
        if self.started:
            self._thread.join()

    def watch(self, analysed: AnalysedRecording | None) -> None:
        self._subject = analysed
        self._changed.set()

    def work_through(self, backlog: AnalysisQueue | None) -> None:
        """Analyse these recordings whenever the one in view needs nothing urgently."""
        self._backlog = backlog
        self._changed.set()

    def focus(self, focus: Focus) -> None:
        self._focus = focus
        self._changed.set()

    def give_way(self, yielding: bool) -> None:
        """Analyse only what the viewer needs, while a long job has the machine."""
        if yielding != self._yielding:
            self._yielding = yielding
            self._changed.set()

    @contextmanager
    def resting(self) -> Iterator[None]:
        """Leave the machine to another job for a while."""
        self._resting += 1
        try:
            yield
        finally:
            self._resting -= 1
            self._changed.set()

    def _run(self) -> None:
        try:
            segmenter = self._model.load(self._on_notice)
            # A full collection of all that torch imports would stop every thread for 340 ms.
            gc.freeze()
            self._serve(segmenter)
        except Exception as error:
            where = "" if isinstance(error, UserError) else f". {note_fault(error)}"
            self._on_status(Status(failed=True))
            self._on_notice(f"Analysis has stopped: {describe(error)}{where}")

    def _serve(self, segmenter: "Segmenter") -> None:
        import torch

        from polypstudio.jobs.recording_analysis import RecordingAnalysis

        def backlog_steps(
            backlog: AnalysisQueue | None,
        ) -> Generator[tuple[RecordingAnalysis, Step], None, None]:
            for analysed, coarse in backlog.turns() if backlog else ():
                with closing(RecordingAnalysis(analysed, segmenter, self._on_notice)) as work:
                    yield from ((work, step) for step in work.steps(coarse=coarse))

        threads, spare = torch.get_num_threads(), max(1, (os.cpu_count() or 2) - 1)
        viewed: RecordingAnalysis | None = None
        backlog, others, attended = None, backlog_steps(None), None
        self._on_status(Status(segmenter.device_name))
        while True:
            self._changed.clear()
            analysed, focus = None if self._stopping else self._subject, self._focus
            if analysed is not (viewed.analysed if viewed else None):
                if viewed:
                    viewed.close()
                viewed = (
                    RecordingAnalysis(analysed, segmenter, self._on_notice) if analysed else None
                )
            if self._stopping or backlog is not self._backlog:
                others.close()
                backlog = self._backlog
                others = backlog_steps(backlog)
            if self._stopping:
                break

            job = None
            if viewed and not self._resting:
                if (
                    focus.wants_attention
                    and focus is not attended
                    and focus.index < len(viewed.unreadable)
                ):
                    attended, job = focus, (viewed, Step((focus.index,), coarse=False))
                elif step := self._urgent(focus, viewed):
                    job = viewed, step
            if job is None and not self._resting and not self._yielding:
                if viewed and (step := viewed.next_step(coarse=True)):
                    job = viewed, step
                job = job or next(others, None)
                if job is None and viewed and (step := viewed.next_step(coarse=False)):
                    job = viewed, step
            if job is None:
                if viewed:
                    viewed.flush()
                self._on_status(Status(segmenter.device_name))
                self._changed.wait()
                continue

            # Playback and drawing need a core of their own.
            watched = focus.playback_rate or self.drawing
            torch.set_num_threads(min(threads, spare) if watched else threads)
            (work, step), began = job, time.monotonic()
            if analyses := work.analyse(step):
                took = (time.monotonic() - began) / len(analyses)
                self._seconds = 0.9 * self._seconds + 0.1 * took if self._seconds else took
                for index, one in analyses.items():
                    self._on_result(Analysed(work.analysed, index, one.prediction, one.attention))
                self._on_status(Status(segmenter.device_name, 1 / max(self._seconds, 1e-6)))
        torch.set_num_threads(threads)

    def _urgent(self, focus: Focus, work: "RecordingAnalysis") -> Step | None:
        """The next frames that the viewer will need and the model can deliver in time."""
        first, count = focus.index, _AHEAD_WHEN_PAUSED
        if focus.playback_rate:
            shown_per_result = focus.playback_rate * self._seconds
            if shown_per_result > 1:
                return None  # chasing the playhead would only analyse frames that have gone
            first, count = (
                first + math.ceil((2 + work.batch) * shown_per_result),
                math.ceil(2 * focus.playback_rate),
            )
        ahead = np.s_[first : first + count + 1]
        lacking = (work.analysed.cache.quality[ahead] < EXACT) & ~work.unreadable[ahead]
        waiting = (first + np.flatnonzero(lacking)).tolist()
        batch = 1 if focus.index in waiting else work.batch  # the frame on screen goes alone
        return Step(tuple(waiting[:batch]), coarse=False) if waiting else None

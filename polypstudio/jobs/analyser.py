"""Background analysis: the frame on screen first, then those ahead, then the whole procedure."""

import math
import os
import time
from collections.abc import Callable, Generator, Iterable, Sequence
from contextlib import closing
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

from polypengine.inference.plan import AnalysisStep
from polypengine.inference.prediction import PatchAttention, Prediction, Stage
from polypstudio.jobs.analysis_queue import AnalysisQueue
from polypstudio.jobs.model_service import Background, ModelService
from polypstudio.jobs.worker import Job, Worker
from polypstudio.predictions.analysed import AnalysedRecording

if TYPE_CHECKING:
    from polypstudio.jobs.recording_analysis import RecordingAnalysis

_FRAMES_AHEAD_WHEN_PAUSED = 12
_EXACT = Stage.SINGLE
"""The stages from this one on cost the same for each frame, and are timed together."""


@dataclass(frozen=True)
class FrameResult:
    """One frame's prediction. It names its recording and frame, so it cannot land on another."""

    analysed: AnalysedRecording
    index: int
    prediction: Prediction
    attention: PatchAttention | None


class AnalyserStatus(NamedTuple):
    """What the status bar says of the model."""

    device: str | None = None
    """The device's name, or None until the model has loaded."""
    on_gpu: bool = False
    rate: float = 0.0
    """Frames a second; zero when idle."""
    failed: bool = False


@dataclass(frozen=True)
class Focus:
    """The frame that the user is looking at."""

    index: int = 0
    playback_rate: float = 0.0
    """Frames a second; zero when paused."""
    wants_attention: bool = False


class Analyser:
    """Fills the prediction cache on a worker, whose thread also runs the callbacks."""

    def __init__(
        self,
        service: ModelService,
        on_result: Callable[[FrameResult], None],
        on_status: Callable[[AnalyserStatus], None],
        on_error: Callable[[Exception], None],
    ) -> None:
        self._service, self._on_result = service, on_result
        self._on_status, self._on_error = on_status, on_error
        self._worker = Worker("analyser", self._fail)
        self.started = self._failed = False
        self._analysed: AnalysedRecording | None = None
        self._others: Sequence[AnalysedRecording] = ()
        self._queue: AnalysisQueue | None = None
        self._focus = Focus()
        # Only the worker's thread touches the rest.
        self._viewed: RecordingAnalysis | None = None
        self._queue_in_hand: AnalysisQueue | None = None
        self._others_in_hand: Sequence[AnalysedRecording] = ()
        self._queued_steps, self._others_first_look, self._others_in_full = (
            self._steps_of(()) for _ in range(3)
        )
        self._attended: Focus | None = None
        self._seconds_a_frame, self._threads = dict.fromkeys(Stage, 0.0), 0
        service.on_background_changed.append(self._wake)

    def start(self) -> None:
        self.started = True
        self._wake()

    def stop(self) -> None:
        """The frame in hand is finished and the cache is written, after this has returned."""
        self._worker.stop(self._release)

    def watch(
        self, analysed: AnalysedRecording | None, others: Sequence[AnalysedRecording] = ()
    ) -> None:
        """The procedure's ``others`` get each pass after the recording in view has had it."""
        self._analysed, self._others = analysed, others
        self._wake()

    def work_through(self, queue: AnalysisQueue | None) -> None:
        """Analyse these recordings whenever the one in view needs nothing urgently."""
        self._queue = queue
        self._wake()

    def focus(self, focus: Focus) -> None:
        self._focus = focus
        self._wake()

    def _wake(self) -> None:
        if self.started and not self._failed:
            self._worker.submit(self._serve)

    def _fail(self, error: Exception) -> None:
        self._failed = True
        self._on_status(AnalyserStatus(failed=True))
        self._on_error(error)

    def _serve(self, job: Job[None]) -> None:
        import torch

        if self._failed:
            return
        if not self._threads:
            self._report(0.0)
            self._threads = torch.get_num_threads()
        self._follow_requests()
        while not job.interrupted.is_set():
            focus = self._focus
            if (chosen := self._next_step(focus)) is None:
                if self._viewed:
                    self._viewed.flush()
                self._report(0.0)
                return
            # Playback and drawing need a core of their own.
            spare = max(1, (os.cpu_count() or 2) - 1)
            watched = focus.playback_rate or self._service.drawing
            torch.set_num_threads(min(self._threads, spare) if watched else self._threads)
            self._analyse(*chosen)

    def _follow_requests(self) -> None:
        from polypstudio.jobs.recording_analysis import RecordingAnalysis

        analysed, queue, viewed = self._analysed, self._queue, self._viewed
        if analysed is not (viewed.analysed if viewed else None):
            if viewed:
                viewed.close()
            self._viewed = RecordingAnalysis(analysed, self._service) if analysed else None
        if queue is not self._queue_in_hand:
            self._queued_steps.close()
            self._queue_in_hand = queue
            self._queued_steps = self._steps_of(queue.turns() if queue else ())
        if (others := self._others) is not self._others_in_hand:
            self._others_first_look.close()
            self._others_in_full.close()
            self._others_in_hand = others
            self._others_first_look = self._steps_of((one, True) for one in others)
            self._others_in_full = self._steps_of((one, False) for one in others)

    def _steps_of(
        self, turns: Iterable[tuple[AnalysedRecording, bool]]
    ) -> Generator[tuple["RecordingAnalysis", AnalysisStep], None, None]:
        from polypstudio.jobs.recording_analysis import RecordingAnalysis

        for analysed, coarse in turns:
            with closing(RecordingAnalysis(analysed, self._service)) as analysis:
                yield from ((analysis, step) for step in analysis.steps(coarse=coarse))

    def _next_step(self, focus: Focus) -> tuple["RecordingAnalysis", AnalysisStep] | None:
        viewed, allowed = self._viewed, self._service.background
        if viewed and allowed != Background.NOTHING:
            in_range = focus.index < len(viewed.unreadable)
            if focus.wants_attention and focus is not self._attended and in_range:
                self._attended = focus
                return viewed, AnalysisStep((focus.index,), Stage.SINGLE)
            if step := self._urgent(focus, viewed):
                return viewed, step
        if allowed != Background.EVERYTHING:
            return None
        if viewed and (step := viewed.next_step(coarse=True)):
            return viewed, step
        if queued := next(self._others_first_look, None) or next(self._queued_steps, None):
            return queued
        if viewed and (step := viewed.next_step(coarse=False)):
            return viewed, step
        return next(self._others_in_full, None)

    def _urgent(self, focus: Focus, analysis: "RecordingAnalysis") -> AnalysisStep | None:
        """The next frames that the user will need and the model can deliver in time."""
        first, count = focus.index, _FRAMES_AHEAD_WHEN_PAUSED
        # When paused, each frame gets a mask before any waits for its neighbours.
        stages = [Stage.SINGLE, analysis.exact_stage]
        if focus.playback_rate:
            shown_per_result = focus.playback_rate * self._seconds_a_frame[_EXACT]
            if shown_per_result > 1:
                return None  # chasing the playhead would only analyse frames that have gone
            first += math.ceil((2 + analysis.batch) * shown_per_result)
            count, stages = math.ceil(2 * focus.playback_rate), [analysis.exact_stage]
        ahead = range(first, min(first + count + 1, len(analysis.unreadable)))
        for stage in stages:
            if waiting := analysis.lacking(ahead, stage):
                alone = stage == Stage.SINGLE and focus.index in waiting
                return AnalysisStep(waiting[: 1 if alone else analysis.batch], stage)
        return None

    def _analyse(self, analysis: "RecordingAnalysis", step: AnalysisStep) -> None:
        began, before = time.monotonic(), analysis.frames_processed
        results = analysis.analyse(step)
        took = time.monotonic() - began
        for index, result in results.items():
            self._on_result(FrameResult(analysis.analysed, index, *result))
        if processed := analysis.frames_processed - before:
            kind, seconds = min(step.stage, _EXACT), took / processed
            seconds = 0.9 * (self._seconds_a_frame[kind] or seconds) + 0.1 * seconds
            self._seconds_a_frame[kind] = seconds
            self._report(1 / max(seconds, 1e-6))

    def _report(self, rate: float) -> None:
        segmenter = self._service.segmenter()
        self._on_status(AnalyserStatus(segmenter.device_name, segmenter.device.type != "cpu", rate))

    def _release(self) -> None:
        if self._viewed:
            self._viewed.close()
        for steps in (self._queued_steps, self._others_first_look, self._others_in_full):
            steps.close()
        if self._threads:
            import torch

            torch.set_num_threads(self._threads)

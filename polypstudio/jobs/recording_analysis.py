"""The analysis of one recording, a batch at a time."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import islice
from typing import NamedTuple

import numpy as np

from polypengine.errors import InputError, describe
from polypengine.inference.fast import LONGEST_GAP, FastStream
from polypengine.inference.modes import default_mode, open_stream
from polypengine.inference.plan import AnalysisStep, coarse_pass, fine_pass
from polypengine.inference.prediction import FINAL_STAGES, PatchAttention, Prediction, Stage
from polypengine.inference.segmenter import Analysis
from polypengine.inference.temporal import REACH
from polypengine.media.changes import RecordingChangedError
from polypstudio.jobs.model_service import ModelService
from polypstudio.predictions.analysed import AnalysedRecording


class Result(NamedTuple):
    """A frame's best prediction so far, and its attention if the model has just computed that."""

    prediction: Prediction
    attention: PatchAttention | None


class RecordingAnalysis:
    """A recording's reader, its plan of frames and its cache, for one thread.

    A call runs the model on about one batch, or on one or two of the fast mode's gaps, so the
    thread can follow the user.
    """

    def __init__(self, analysed: AnalysedRecording, service: ModelService) -> None:
        segmenter, self._on_notice = service.segmenter(), service.on_notice
        mode = service.model.mode or default_mode(segmenter)
        self.analysed, self._cutoff = analysed, segmenter.header.cutoff
        self.unreadable = np.zeros(len(analysed.recording), np.bool_)
        self._reader = reader = analysed.recording.reader()
        self._stream = open_stream(
            mode, segmenter, reader.read, len(reader), analysed.field, reader.size
        )
        self.batch = segmenter.batch_size
        self.exact_stage = max(FINAL_STAGES[mode], Stage.STANDARD)
        """What a frame in view gets. The fast mode's own results cannot be approved."""
        self._final_stage = FINAL_STAGES[mode] if analysed.field else self.exact_stage
        self.frames_processed = 0
        """A running count, to measure speed by. Correcting a frame does not count it again."""
        self._coarse, self._fine = self.steps(coarse=True), self.steps(coarse=False)
        self._cascade: tuple[int, Iterator[Prediction]] | None = None
        self._warned = False

    def steps(self, *, coarse: bool) -> Iterator[AnalysisStep]:
        """The first look, or every frame. A step comes again until `analyse` has finished it."""
        summary = self.analysed.cache.summary
        plan = (
            coarse_pass(summary, self._reader.seek_points(), self._cutoff, self.batch)
            if coarse
            else fine_pass(summary, self._final_stage, self._cutoff, self.batch)
        )
        for frames, stage in plan:
            while lacking := self.lacking(frames, stage):
                yield AnalysisStep(lacking, stage)

    def next_step(self, *, coarse: bool) -> AnalysisStep | None:
        step = next(self._coarse if coarse else self._fine, None)
        if step is None and not coarse:  # a fresh plan finds what a damaged shard has lost
            self._fine = self.steps(coarse=False)
            return next(self._fine, None)
        return step

    def lacking(self, frames: Sequence[int], stage: Stage) -> tuple[int, ...]:
        """Those of the frames that have not reached this stage, and still can."""
        stages = self.analysed.cache.stages
        return tuple(i for i in frames if stages[i] < stage and not self.unreadable[i])

    def analyse(self, step: AnalysisStep) -> dict[int, Result]:
        """Do the next part of a step. The results may include the frames' neighbours."""
        if step.stage == Stage.FAST:
            return self._continue_cascade(step.frames[0])
        if step.stage == Stage.FIRST_LOOK:
            return self._run(step.frames, step.stage)
        frames = [index for index in step.frames if index < step.frames[0] + self.batch]
        needed = frames if step.stage == Stage.SINGLE else self._stream.still_needed(frames)
        results = self._run(needed[: self.batch], Stage.SINGLE) if needed else {}
        frames = [index for index in frames if not self.unreadable[index]]
        if frames and not self._stream.still_needed(frames):
            results |= self._run(frames, self.exact_stage)
        return results

    def flush(self) -> None:
        with self._writing():
            self.analysed.cache.flush()

    def close(self) -> None:
        self.flush()
        self._reader.close()

    def _run(self, frames: Sequence[int], stage: Stage) -> dict[int, Result]:
        """Without the frames that cannot be read."""
        try:
            analyses = self._analyses(frames, stage)
        except InputError as error:
            if len(frames) == 1 or isinstance(error, RecordingChangedError):
                self._give_up(frames[0], error)
                return {}
            singly = (self._run([index], stage) for index in frames)
            return {index: one for found in singly for index, one in found.items()}
        self.frames_processed += len(frames) if stage <= Stage.SINGLE else 0
        return {
            index: Result(self._keep(index, analysis.prediction), analysis.attention)
            for index, analysis in zip(frames, analyses, strict=True)
        }

    def _analyses(self, frames: Sequence[int], stage: Stage) -> list[Analysis]:
        if stage == Stage.FIRST_LOOK:
            return self._stream.first_look(frames)
        if stage == Stage.SINGLE:
            return self._stream.uncorrected(frames)
        return self._stream.analyse_many(frames)

    def _continue_cascade(self, first: int) -> dict[int, Result]:
        """The fast mode's next few frames from ``first``, stopping before an unreadable one."""
        assert isinstance(self._stream, FastStream)
        if self._cascade is None or self._cascade[0] != first:
            stop = first + int(np.append(self.unreadable[first:], True).argmax())
            self._cascade = first, self._stream.cascade(range(first, stop))
        cascade = self._cascade[1]
        try:
            predictions = list(islice(cascade, LONGEST_GAP))
        except InputError as error:
            self._cascade = None
            self._give_up(self._first_unreadable(first), error)
            return {}
        self._cascade = (first + len(predictions), cascade) if predictions else None
        self.frames_processed += len(predictions)
        numbered = enumerate(predictions, first)
        return {index: Result(self._keep(index, one), None) for index, one in numbered}

    def _first_unreadable(self, first: int) -> int:
        """The frame that stopped the cascade, which reads ahead of its results."""
        for index in range(first, min(first + REACH + 4 * LONGEST_GAP, len(self._reader))):
            try:
                self._reader.read(index)
            except InputError:
                return index
        return first

    def _give_up(self, index: int, error: InputError) -> None:
        changed = isinstance(error, RecordingChangedError)
        if changed or not self.unreadable.any():
            self._on_notice(str(error))
        self.unreadable[np.s_[:] if changed else index] = True

    def _keep(self, index: int, prediction: Prediction) -> Prediction:
        """Cache a prediction, and return it or the better one that was there."""
        cache = self.analysed.cache
        with self._writing():
            cache.put(index, prediction)
        return (cache.get(index) if cache.stages[index] > prediction.stage else None) or prediction

    @contextmanager
    def _writing(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            if not self._warned:
                self._on_notice(f"Predictions cannot be kept for next time: {describe(error)}")
            self._warned = True

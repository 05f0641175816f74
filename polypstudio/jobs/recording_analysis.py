"""The analysis of one recording, a batch at a time."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from polypengine.errors import InputError, describe
from polypengine.inference.modes import default_mode, open_stream
from polypengine.inference.plan import Step, coarse_pass, fine_pass
from polypengine.inference.segmenter import Analysis
from polypstudio.jobs.model_service import ModelService
from polypstudio.predictions.analysed import AnalysedRecording


class RecordingAnalysis:
    """A recording's reader, its plan of frames and its cache, for one thread."""

    def __init__(self, analysed: AnalysedRecording, service: ModelService) -> None:
        segmenter, self._on_notice = service.segmenter(), service.on_notice
        self.analysed, self._cutoff = analysed, segmenter.header.cutoff
        self.unreadable = np.zeros(len(analysed.recording), np.bool_)
        self._reader = analysed.recording.reader()
        self._stream = open_stream(
            service.model.mode or default_mode(segmenter),
            segmenter,
            self._reader.read,
            len(self._reader),
            analysed.field,
            self._reader.size,
        )
        self.batch = segmenter.batch_size
        self._coarse, self._fine = self.steps(coarse=True), self.steps(coarse=False)
        self._warned = False

    def steps(self, *, coarse: bool) -> Iterator[Step]:
        summary = self.analysed.cache.summary
        plan = (
            coarse_pass(summary, self._reader.quick_frames(), self._cutoff, self.batch)
            if coarse
            else fine_pass(summary, self._cutoff, self.batch)
        )
        for step in plan:
            if frames := tuple(index for index in step.frames if not self.unreadable[index]):
                yield Step(frames, coarse)

    def next_step(self, *, coarse: bool) -> Step | None:
        step = next(self._coarse if coarse else self._fine, None)
        if step is None and not coarse:  # a fresh plan finds what a damaged shard has lost
            self._fine = self.steps(coarse=False)
            return next(self._fine, None)
        return step

    def analyse(self, step: Step) -> dict[int, Analysis]:
        """Without the frames that cannot be read."""
        try:
            analyses = self._stream.analyse_many(step.frames, coarse=step.coarse)
        except InputError as error:
            if len(step.frames) > 1:
                singly = (self.analyse(Step((index,), step.coarse)) for index in step.frames)
                return {index: one for found in singly for index, one in found.items()}
            if not self.unreadable.any():
                self._on_notice(str(error))
            self.unreadable[step.frames] = True
            return {}
        results = dict(zip(step.frames, analyses, strict=True))
        for index, analysis in results.items():
            with self._writing():
                self.analysed.cache.put(index, analysis.prediction)
        return results

    def flush(self) -> None:
        with self._writing():
            self.analysed.cache.flush()

    def close(self) -> None:
        self.flush()
        self._reader.close()

    @contextmanager
    def _writing(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            if not self._warned:
                self._on_notice(f"Predictions cannot be kept for next time: {describe(error)}")
            self._warned = True

"""Exact predictions for chosen frames, for work that cannot go on without them."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING

from polypengine.arrays import Mask
from polypengine.inference.modes import default_mode, open_stream
from polypengine.inference.prediction import FINAL_STAGES, Prediction, Stage
from polypengine.inference.temporal import needs_neighbours
from polypengine.media.recording import Recording
from polypstudio.jobs.model_service import ModelService
from polypstudio.predictions.analysed import AnalysedRecording, open_analysed
from polypstudio.project.rows import RecordingRow

if TYPE_CHECKING:
    from polypengine.inference.stream import FrameStream


class Predictor:
    """A source of exact predictions. It runs the model only for what the cache lacks."""

    def __init__(self, service: ModelService) -> None:
        self._service, self._model = service, service.model

    @contextmanager
    def masks(
        self, row: RecordingRow, recording: Recording, cutoff: float
    ) -> Iterator[Callable[[int], tuple[Mask, str]]]:
        """The mode's final masks at a cut-off, each with the model's fingerprint."""
        analysed = open_analysed(recording, row.fingerprint, row.field, self._model)
        with self.predicting(analysed, final=True) as predict:
            yield lambda index: (predict(index).mask(cutoff), self._model.fingerprint)

    @contextmanager
    def predicting(
        self, analysed: AnalysedRecording, *, final: bool = False
    ) -> Iterator[Callable[[int], Prediction]]:
        """Any exact prediction in the cache will do, as it is the one that the user was shown.

        With ``final`` it must be as good as the mode makes it, whatever was viewed before.
        """
        stream: FrameStream | None = None

        def predict(index: int) -> Prediction:
            nonlocal stream
            prediction = analysed.cache.get(index)
            if prediction is None or prediction.coarse or (final and self._can_improve(prediction)):
                segmenter = self._service.segmenter()
                stream = stream or open_stream(
                    self._model.mode or default_mode(segmenter),
                    segmenter,
                    reader.read,
                    len(reader),
                    analysed.field,
                    reader.size,
                )
                prediction = stream.analyse(index).prediction
                with suppress(OSError):  # the cache is only a convenience
                    analysed.cache.put(index, prediction)
            return prediction

        with self._service.user_waiting(), analysed.recording.reader() as reader:
            try:
                yield predict
            finally:
                with suppress(OSError):
                    analysed.cache.flush()

    def _can_improve(self, prediction: Prediction) -> bool:
        # Where the model saw nothing at all, no mode changes the result.
        if prediction.stage == Stage.CAREFUL or not needs_neighbours(prediction):
            return False
        mode = self._model.mode or default_mode(self._service.segmenter())
        return prediction.stage < max(FINAL_STAGES[mode], Stage.STANDARD)

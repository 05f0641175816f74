"""Answers clicks and boxes in the background, and prepares a frame before the first click."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, TypeVar

from polypengine.arrays import Mask
from polypengine.assist.clicks import ClickSession
from polypengine.assist.grid import Prompt
from polypengine.media.recording import Recording
from polypstudio.jobs.model_service import ModelService
from polypstudio.jobs.worker import Job, Worker
from polypstudio.predictions.analysed import AnalysedRecording

if TYPE_CHECKING:
    from polypengine.assist.features import FeatureSource
    from polypengine.assist.sam import Sam

_Result = TypeVar("_Result")


def feature_source(
    service: ModelService, analysed: AnalysedRecording, reader: Recording, sam: "Sam | None"
) -> "FeatureSource":
    from polypengine.assist.features import FeatureSource
    from polypengine.inference.stream import FrameStream

    stream = FrameStream(service.segmenter(), reader.read, analysed.field, reader.size)
    return FeatureSource(stream, sam)


class PromptWorker:
    """The thread behind the click tool. It keeps the last few frames' features."""

    def __init__(self, service: ModelService, on_error: Callable[[Exception], None]) -> None:
        self._service, self._worker = service, Worker("prompts", on_error)
        self._source: tuple[object, FeatureSource, Recording] | None = None
        self._session: tuple[object, ClickSession] | None = None

    def stop(self) -> None:
        self._worker.stop(self._release)

    def prepare(self, analysed: AnalysedRecording, index: int) -> Job[object]:
        return self._submit(lambda: self._features(analysed)(index))

    def answer(
        self,
        analysed: AnalysedRecording,
        index: int,
        edit: object,
        start: Mask | None,
        prompts: Sequence[Prompt],
    ) -> Job[Mask]:
        """The mask after these prompts. ``edit`` is the same for all the clicks of one edit."""

        def work() -> Mask:
            source = self._features(analysed)
            if self._session is None or self._session[0] is not edit:
                self._session = edit, ClickSession(source(index), source.sam, start)
            return self._session[1].mask(prompts)

        return self._submit(work)

    def _submit(self, work: Callable[[], _Result]) -> Job[_Result]:
        def first_in_line(_: object) -> _Result:
            with self._service.user_waiting():
                return self._service.with_fallback(work)

        return self._worker.submit(first_in_line)

    def _features(self, analysed: AnalysedRecording) -> "FeatureSource":
        sam = self._service.sam()
        if self._source is None or self._source[0] != (analysed, sam):
            self._release()
            reader = analysed.recording.reader()
            source = feature_source(self._service, analysed, reader, sam)
            self._source = (analysed, sam), source, reader
        return self._source[1]

    def _release(self) -> None:
        if self._source is not None:
            self._source[2].close()
        self._source = self._session = None

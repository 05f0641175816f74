"""The thread that answers clicks and propagates. It prepares a frame before the first click."""

import gc
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

from polypengine.arrays import Mask
from polypengine.assist.clicks import ClickSession
from polypengine.assist.grid import Prompt
from polypengine.assist.propagation import propagate
from polypengine.errors import UserError, describe
from polypengine.media.recording import Recording
from polypengine.progress import OnProgress
from polypstudio.predictions.analysed import AnalysedRecording
from polypstudio.predictions.model_choice import ModelChoice

if TYPE_CHECKING:
    from polypengine.assist.features import FeatureSource
    from polypengine.assist.sam import Sam
    from polypengine.inference.segmenter import Segmenter

_Result = TypeVar("_Result")


class PromptWorker:
    """Its models load on first use. Everything that touches them runs on its one thread."""

    def __init__(
        self, model: ModelChoice, sam_folder: Path | None, on_notice: Callable[[str], None]
    ) -> None:
        self.sam_folder = sam_folder
        self._model, self._on_notice = model, on_notice
        self._pool = ThreadPoolExecutor(1, thread_name_prefix="assistant")
        self._preparing: Future[object] | None = None
        self._segmenter: Segmenter | None = None
        self._on_gpu = False
        self._sam: tuple[Path | None, Sam | None] = None, None
        self._source: tuple[object, FeatureSource, Recording] | None = None
        self._session: tuple[object, ClickSession] | None = None

    def stop(self) -> None:
        self._pool.shutdown(cancel_futures=True)
        self._release()

    def run(self, work: Callable[[], _Result]) -> Future[_Result]:
        def guarded() -> _Result:
            try:
                return work()
            except RuntimeError as error:
                if not self._on_gpu:
                    raise
                self._on_notice(
                    f"The GPU failed, so clicks go on with the CPU. ({describe(error)})"
                )
                self._model = ModelChoice(self._model.path, "cpu")
                self._segmenter, self._sam = None, (None, None)
                self._release()
                return work()

        return self._pool.submit(guarded)

    def prepare(self, analysed: AnalysedRecording, index: int) -> Future[object]:
        """Compute a frame's features ahead of a click. The newest request wins."""
        if self._preparing is not None:
            self._preparing.cancel()
        self._preparing = self.run(lambda: self._features(analysed, with_sam=True)(index))
        return self._preparing

    def answer(
        self,
        analysed: AnalysedRecording,
        index: int,
        edit: object,
        start: Mask | None,
        prompts: Sequence[Prompt],
    ) -> Future[Mask]:
        """The mask after these prompts. ``edit`` is the same for all the clicks of one edit."""

        def work() -> Mask:
            if self._session is None or self._session[0] is not edit:
                source = self._features(analysed, with_sam=True)
                self._session = edit, ClickSession(source(index), source.sam, start)
            return self._session[1].mask(prompts)

        return self.run(work)

    def track(
        self,
        analysed: AnalysedRecording,
        with_sam: bool,
        on_progress: OnProgress,
        frames: range,
        start: Mask,
        end: Mask | None,
    ) -> Iterator[tuple[int, Mask | None]]:
        """Only for work given to `run`. On a GPU, SAM's tracker is used whenever it is there."""
        source = self._features(analysed, with_sam=with_sam or self._load().device.type == "cuda")
        return propagate(source, frames, start, end, sam=source.sam, on_progress=on_progress)

    def _load(self) -> "Segmenter":
        if self._segmenter is None:
            self._segmenter = self._model.load(self._on_notice)
            self._on_gpu = self._segmenter.device.type != "cpu"
        return self._segmenter

    def _features(self, analysed: AnalysedRecording, *, with_sam: bool) -> "FeatureSource":
        from polypengine.assist.features import FeatureSource
        from polypengine.assist.sam import Sam
        from polypengine.inference.stream import FrameStream

        segmenter, folder = self._load(), self.sam_folder
        if with_sam and folder != self._sam[0]:
            self._sam = folder, None
            try:
                self._sam = folder, Sam(folder, segmenter.device) if folder else None
            except UserError as error:
                self._on_notice(f"Clicks go on without SAM: {describe(error)}")
            gc.freeze()  # a full collection of all that transformers imports would stall the window
        sam = self._sam[1] if with_sam else None
        if self._source is None or self._source[0] != (analysed, sam):
            self._release()
            reader = analysed.recording.reader()
            stream = FrameStream(segmenter, reader.read, analysed.field, reader.size)
            self._source = (analysed, sam), FeatureSource(stream, sam), reader
        return self._source[1]

    def _release(self) -> None:
        if self._source is not None:
            self._source[2].close()
        self._source = self._session = None

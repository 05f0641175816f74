"""Analyses the frames of one recording with a single pass each, encoding each once if in order."""

from collections import deque
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import replace

from cachetools import LRUCache

from polypengine.arrays import Picture
from polypengine.errors import InputError
from polypengine.inference.prediction import CANDIDATE_LOGIT, Prediction
from polypengine.inference.segmenter import Analysis, FrameInput, Reference, Segmenter
from polypengine.media.changes import RecordingChangedError
from polypengine.media.field_of_view import Box, find_field_of_view

_SPARE_REFERENCES = 64


class FrameStream:
    """One pass of the model for each frame, paired with its reference frame.

    The modes build on this. A stream is for one thread at a time.
    """

    def __init__(
        self,
        segmenter: Segmenter,
        read: Callable[[int], Picture],
        field: Box | None,
        size: tuple[int, int] | None = None,
    ) -> None:
        """With no ``field`` the frames are unrelated stills, each with its own field of view.

        So is a frame of another ``size`` than the one that ``field`` was found for.
        """
        self._segmenter, self._read, self._field, self._size = segmenter, read, field, size
        self._interval = 0 if field is None else segmenter.header.settings.interval
        self._references: LRUCache[int, Reference] = LRUCache(
            2 * self._interval + _SPARE_REFERENCES
        )

    def ignore_other_frames(self) -> None:
        """Judge each frame alone, to measure what the other frames add."""
        self._interval = 0

    def reference_index(self, index: int) -> int:
        return max(0, index - self._interval)

    def analyse(self, index: int, *, coarse: bool = False) -> Analysis:
        """Any frame, in any order. A ``coarse`` one is its own reference, to save time."""
        return self.analyse_many([index], coarse=coarse)[0]

    def analyse_many(self, frames: Sequence[int], *, coarse: bool = False) -> list[Analysis]:
        """`analyse` for a batch."""
        return [analysis for analysis, _ in self._paired(frames, coarse=coarse)]

    def analyse_alone(self, index: int) -> tuple[Analysis, Picture]:
        """The frame as its own reference, with the encoder's tokens; and its picture."""
        picture, field = self._input(index)
        return self._segmenter.analyse(picture, field, None, tokens=True), picture

    def first_look(self, frames: Sequence[int]) -> list[Analysis]:
        """Coarse results from the screen, and from the full model where the screen is unsure."""
        inputs = [self._input(index) for index in frames]
        results = self._unpaired(inputs, screen=True)
        unsure = [
            place
            for place, analysis in enumerate(results)
            if CANDIDATE_LOGIT < analysis.prediction.score_logit <= 0
        ]
        for place, full in zip(unsure, self._unpaired([inputs[i] for i in unsure]), strict=True):
            results[place] = full
        return results

    def predictions(self, count: int) -> Generator[Prediction, None, None]:
        """The first ``count`` frames in order, while another thread decodes those ahead."""
        size = 2 * self._segmenter.batch_size
        with self._reading_ahead(count, size):
            for first in range(0, count, size):
                batch = self.analyse_many(range(first, min(first + size, count)))
                yield from (analysis.prediction for analysis in batch)

    def _input(self, index: int) -> FrameInput:
        picture, field = self._read(index), self._field
        if field is None or self._size not in (None, picture.shape[1::-1]):
            field = find_field_of_view([picture])
        return FrameInput(picture, field)

    def _inputs(self, required: Sequence[int], optional: set[int]) -> dict[int, FrameInput]:
        """These frames, read in order. An ``optional`` one that cannot be read is left out."""
        inputs = {}
        for index in sorted({*required, *optional}):
            try:
                inputs[index] = self._input(index)
            except InputError as error:
                if index in required or isinstance(error, RecordingChangedError):
                    raise
        return inputs

    def _unpaired(
        self, inputs: Sequence[FrameInput], *, screen: bool = False, tokens: bool = False
    ) -> list[Analysis]:
        """Coarse results, with each frame as its own reference."""
        if not inputs:
            return []
        places = range(len(inputs))
        analyses = self._segmenter.analyse_many(inputs, places, screen=screen, tokens=tokens)
        return [_as_coarse(analysis) for analysis in analyses]

    def _paired(
        self, frames: Sequence[int], *, coarse: bool = False, tokens: bool = False
    ) -> list[tuple[Analysis, FrameInput]]:
        earlier = {index: self.reference_index(index) for index in frames}
        known: dict[int, Reference | int] = {
            index: self._references[index]
            for index in earlier.values()
            if index in self._references
        }
        # An unreadable reference should not cost a frame its mask.
        inputs = self._inputs(frames, set() if coarse else {*earlier.values()} - known.keys())
        places = {index: place for place, index in enumerate(inputs)}
        known |= places
        references = [known.get(earlier.get(index, index), places[index]) for index in inputs]
        analyses = self._segmenter.analyse_many([*inputs.values()], references, tokens=tokens)
        self._references.update(zip(inputs, (one.reference for one in analyses), strict=True))
        results = []
        for index in frames:
            analysis = analyses[places[index]]
            if coarse and earlier[index] not in known:
                analysis = _as_coarse(analysis)
            results.append((analysis, inputs[index]))
        return results

    @contextmanager
    def _reading_ahead(self, count: int, depth: int) -> Iterator[None]:
        """Within this, frames that are asked for in order are already decoded."""
        read, pool = self._read, ThreadPoolExecutor(1, thread_name_prefix="decoder")
        ahead: deque[tuple[int, Future[Picture]]] = deque()

        def read_ahead(index: int) -> Picture:
            if ahead and ahead[0][0] != index:
                ahead.clear()
            for later in range(index + len(ahead), max(index, min(index + depth, count - 1)) + 1):
                ahead.append((later, pool.submit(read, later)))
            return ahead.popleft()[1].result()

        self._read = read_ahead
        try:
            yield
        finally:
            pool.shutdown(cancel_futures=True)
            self._read = read


def _as_coarse(analysis: Analysis) -> Analysis:
    return replace(analysis, prediction=replace(analysis.prediction, coarse=True))

"""Analyses the frames of one recording, encoding each once when they come in order."""

from collections import OrderedDict, deque
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import replace

from polypengine.arrays import Picture
from polypengine.errors import InputError
from polypengine.inference.prediction import Prediction
from polypengine.inference.segmenter import Analysis, Reference, Segmenter, Shot
from polypengine.media.field_of_view import Box, find_field_of_view


class FrameStream:
    """The standard mode: one pass for each frame."""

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
        self._references: OrderedDict[int, Reference] = OrderedDict()

    def forget_time(self) -> None:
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
        picture, field = self._shot(index)
        return self._segmenter.analyse(picture, field, None, tokens=True), picture

    def predictions(self, count: int) -> Generator[Prediction, None, None]:
        """The first ``count`` frames in order, while another thread decodes those ahead."""
        size = 2 * self._segmenter.batch_size
        with self._reading_ahead(count, size):
            for first in range(0, count, size):
                batch = self.analyse_many(range(first, min(first + size, count)))
                yield from (analysis.prediction for analysis in batch)

    def _shot(self, index: int) -> Shot:
        picture, field = self._read(index), self._field
        if field is None or self._size not in (None, picture.shape[1::-1]):
            field = find_field_of_view([picture])
        return Shot(picture, field)

    def _paired(
        self, frames: Sequence[int], *, coarse: bool = False, tokens: bool = False
    ) -> list[tuple[Analysis, Shot]]:
        earlier = {index: self.reference_index(index) for index in frames}
        missing = set() if coarse else {*earlier.values()} - self._references.keys()
        shots = {}
        for index in sorted({*frames, *missing}):
            # An unreadable reference should not cost a frame its mask.
            with suppress(*([] if index in earlier else [InputError])):
                shots[index] = self._shot(index)
        places = {index: place for place, index in enumerate(shots)}
        known: dict[int, Reference | int] = {**self._references, **places}
        references = [known.get(earlier.get(index, index), places[index]) for index in shots]
        analyses = self._segmenter.analyse_many([*shots.values()], references, tokens=tokens)
        for index, analysis in zip(shots, analyses, strict=True):
            self._references[index] = analysis.reference
            self._references.move_to_end(index)
        while len(self._references) > 2 * self._interval + len(shots) + 16:
            self._references.popitem(last=False)
        results = []
        for index in frames:
            analysis = analyses[places[index]]
            if coarse and earlier[index] not in known:
                analysis = replace(analysis, prediction=replace(analysis.prediction, coarse=True))
            results.append((analysis, shots[index]))
        return results

    @contextmanager
    def _reading_ahead(self, count: int, depth: int) -> Iterator[None]:
        """Within this, frames that are asked for in order are already decoded."""
        read, pool = self._read, ThreadPoolExecutor(1, thread_name_prefix="decoder")
        ahead: deque[tuple[int, Future[Picture]]] = deque()

        def read_ahead(index: int) -> Picture:
            if ahead and ahead[0][0] != index:
                ahead.clear()
            for later in range(index + len(ahead), min(index + depth, count - 1) + 1):
                ahead.append((later, pool.submit(read, later)))
            return ahead.popleft()[1].result()

        self._read = read_ahead
        try:
            yield
        finally:
            pool.shutdown(cancel_futures=True)
            self._read = read

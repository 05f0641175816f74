"""The standard mode: one pass for each frame, corrected by the frames either side."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

from cachetools import LRUCache

from polypengine.arrays import Picture
from polypengine.errors import InputError
from polypengine.inference.prediction import Mode
from polypengine.inference.segmenter import Analysis, Segmenter
from polypengine.inference.stream import FrameStream
from polypengine.inference.temporal import (
    REACH,
    Evidence,
    corrected,
    needs_neighbours,
    neighbours_of,
)
from polypengine.media.changes import RecordingChangedError
from polypengine.media.field_of_view import Box


class _Uncorrected(NamedTuple):
    """A frame's own result, and the same arranged for voting."""

    analysis: Analysis
    evidence: Evidence


class StandardStream(FrameStream):
    """Gives each frame the same result in whatever order frames are asked for.

    It keeps the uncorrected results of recent frames, so in order each frame costs one pass. A
    caller that must stay responsive can do the work in parts: see `still_needed`.
    """

    _mode: Mode = "standard"

    def __init__(
        self,
        segmenter: Segmenter,
        read: Callable[[int], Picture],
        field: Box | None,
        size: tuple[int, int] | None,
        count: int,
    ) -> None:
        super().__init__(segmenter, read, field, size)
        self._count, self._reach = count, 0 if field is None else REACH
        room = 2 * segmenter.batch_size + 6 * REACH
        self._recent: LRUCache[int, _Uncorrected] = LRUCache(room)
        self._unreadable: set[int] = set()

    def ignore_other_frames(self) -> None:
        super().ignore_other_frames()
        self._reach = 0

    def analyse_many(self, frames: Sequence[int], *, coarse: bool = False) -> list[Analysis]:
        if coarse:
            return super().analyse_many(frames, coarse=True)
        known = self._uncorrected(frames, required=True)
        known |= self._uncorrected(self._neighbours(known), required=False)
        evidence = {index: one.evidence for index, one in known.items()}
        results = []
        for index in frames:
            neighbours = neighbours_of(index, evidence) if self._reach else []
            prediction = replace(corrected(evidence[index], neighbours), mode=self._mode)
            results.append(replace(known[index].analysis, prediction=prediction))
        return results

    def uncorrected(self, frames: Sequence[int]) -> list[Analysis]:
        """Exact results, before their neighbours' votes."""
        known = self._uncorrected(frames, required=True)
        return [known[index].analysis for index in frames]

    def still_needed(self, frames: Sequence[int]) -> list[int]:
        """The frames to pass to `uncorrected` next, before `analyse_many` needs no model.

        These are the ``frames`` themselves, and after that their neighbours. The ``frames`` must
        lie within one batch's length of each other, so that all this fits in memory.
        """
        known = {index: self._recent[index] for index in frames if index in self._recent}
        for wanted in (frames, self._neighbours(known)):
            # `get` also marks a frame as recently used.
            if lacking := {i for i in wanted if self._recent.get(i) is None} - self._unreadable:
                return sorted(lacking)
        return []

    def _analyse_uncorrected(self, frames: Sequence[int]) -> list[Analysis]:
        return [analysis for analysis, _ in self._paired(frames, tokens=True)]

    def _neighbours(self, known: dict[int, _Uncorrected]) -> list[int]:
        wanted: set[int] = set()
        for index, one in known.items():
            if needs_neighbours(one.analysis.prediction):
                stop = min(self._count, index + self._reach + 1)
                wanted.update(range(max(0, index - self._reach), stop))
        return sorted(wanted - known.keys())

    def _uncorrected(self, frames: Sequence[int], *, required: bool) -> dict[int, _Uncorrected]:
        known = {index: self._recent[index] for index in frames if index in self._recent}
        lacking = sorted({*frames} - known.keys() - (set() if required else self._unreadable))
        size = 2 * self._segmenter.batch_size
        batches = [lacking[first : first + size] for first in range(0, len(lacking), size)]
        while batches:
            batch = batches.pop(0)
            try:
                analyses = self._analyse_uncorrected(batch)
            except InputError as error:
                if isinstance(error, RecordingChangedError):
                    raise
                if len(batch) == 1:
                    self._unreadable.update(batch)
                if required:
                    raise
                # An unreadable neighbour should not cost a frame its mask.
                if len(batch) > 1:
                    batches[:0] = [[index] for index in batch]
                continue
            for index, analysis in zip(batch, analyses, strict=True):
                # The full tokens are 70 times the size of the compact ones.
                light = replace(analysis, tokens=None, output=analysis.output._replace(tokens=None))
                known[index] = _Uncorrected(light, Evidence.of(analysis.prediction))
                self._recent[index] = known[index]
                self._unreadable.discard(index)
        return known

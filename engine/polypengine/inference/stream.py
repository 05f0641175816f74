"""Analyses the frames of one recording, encoding each once when they come in order."""

from collections import OrderedDict
from collections.abc import Callable
from dataclasses import replace

from polypengine.arrays import Picture
from polypengine.errors import InputError
from polypengine.inference.segmenter import Analysis, Reference, Segmenter
from polypengine.media.field_of_view import Box, find_field_of_view


class FrameStream:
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

    def reference_index(self, index: int) -> int:
        return max(0, index - self._interval)

    def analyse(self, index: int, *, coarse: bool = False) -> Analysis:
        """Any frame, in any order. A ``coarse`` one is its own reference, to save time."""
        earlier = self.reference_index(index)
        if earlier == index:
            return self._run(index, None)
        if coarse and earlier not in self._references:
            analysis = self._run(index, None)
            return replace(analysis, prediction=replace(analysis.prediction, coarse=True))
        if earlier not in self._references:
            try:
                self._run(earlier, None)
            except InputError:  # an unreadable reference should not cost this frame its mask
                return self._run(index, None)
        return self._run(index, self._references[earlier])

    def analyse_alone(self, index: int) -> tuple[Analysis, Picture]:
        """The frame as its own reference, with the encoder's tokens; and its picture."""
        picture, field = self._picture(index)
        return self._segmenter.analyse(picture, field, None, tokens=True), picture

    def _picture(self, index: int) -> tuple[Picture, Box]:
        picture, field = self._read(index), self._field
        if field is None or self._size not in (None, picture.shape[1::-1]):
            field = find_field_of_view([picture])
        return picture, field

    def _run(self, index: int, reference: Reference | None) -> Analysis:
        picture, field = self._picture(index)
        analysis = self._segmenter.analyse(picture, field, reference)
        self._references[index] = analysis.reference
        self._references.move_to_end(index)
        if len(self._references) > 2 * self._interval + 16:
            self._references.popitem(last=False)
        return analysis

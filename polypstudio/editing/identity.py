"""Decides which lesion a new piece of mask belongs to."""

from collections.abc import Mapping
from functools import cached_property

import numpy as np

from polypengine.arrays import Mask
from polypengine.masks.shapes import Patch, islands
from polypstudio.editing.context import EditContext, new_lesion
from polypstudio.project.clocks import length_of, stored_times
from polypstudio.project.record import SAME_LESION_SECONDS
from polypstudio.project.rows import Lesion

_SAME_PLACE_SECONDS = 2.0


class Identities:
    """Chooses lesions during one change, and remembers what it made that is not yet stored."""

    def __init__(self, context: EditContext) -> None:
        self._context = context
        self.made: list[Lesion] = []
        self._marks = [mark for mark in context.visible_marks() if mark.lesion]
        self._unsaved: tuple[int, Mapping[str, Mask]] | None = None

    def remember(self, index: int, masks: Mapping[str, Mask]) -> None:
        """Note masks that the same change stores, so that the next frame can continue them."""
        if masks:
            self._unsaved = index, masks

    def make(self) -> str:
        self.made.append(new_lesion(self._context.project, self._context.row.uuid, len(self.made)))
        return self.made[-1].uuid

    def share_out(self, index: int, proposal: Mask) -> dict[str, Mask]:
        """Give each piece of a predicted mask to the lesion that was just there, if one was."""
        if not proposal.any():
            return {}
        gap, neighbours = self._neighbours(index)
        masks: dict[str, Mask] = {}
        usual = None
        for piece in islands(proposal):
            lesion = touched(piece, neighbours) if gap <= _SAME_PLACE_SECONDS else None
            if lesion is None:
                lesion = usual = (
                    usual
                    or self._context.selected
                    or self._marked(index)
                    or nearest(piece, neighbours)
                    or self.make()
                )
            piece.box.crop(masks.setdefault(lesion, np.zeros_like(proposal)))[piece.pixels] = True
        return masks

    def for_drawing(self, index: int, patch: Patch, present: Mapping[str, Mask]) -> str:
        """The selected lesion; else one in this frame or close in time; else a new one."""
        return (
            self._context.selected
            or nearest(patch, present)
            or self._marked(index)
            or nearest(patch, self._neighbours(index)[1])
            or self.make()
        )

    def _marked(self, index: int) -> str | None:
        return next((mark.lesion for mark in self._marks if mark.first <= index <= mark.last), None)

    def _neighbours(self, index: int) -> tuple[float, Mapping[str, Mask]]:
        """The seconds to the closest frame with masks, and those masks, if close enough."""
        context, times = self._context, self._context.recording.times
        if context.row.stills:
            return np.inf, {}
        frames = [self._unsaved[0]] if self._unsaved else []
        frames += context.project.masked_neighbours(context.row.uuid, index)
        near = [(abs(times[f] - times[index]), context.row.uuid, f) for f in frames]
        near += [(abs(at - times[index]), file, f) for at, file, f in self._across_cuts]
        gap, file, closest = min(near, default=(np.inf, "", 0))
        if gap > SAME_LESION_SECONDS:
            return np.inf, {}
        size = context.recording.frame_size(index)
        if self._unsaved and (file, closest) == (context.row.uuid, self._unsaved[0]):
            fits = context.recording.frame_size(closest) == size
            return (gap, self._unsaved[1]) if fits else (np.inf, {})
        row = context.project.frame(file, closest)
        if row is None or row.size != size:
            return np.inf, {}
        return gap, context.project.masks(row) if context.reader.sees_frame(row) else {}

    @cached_property
    def _across_cuts(self) -> list[tuple[float, str, int]]:
        """The closest frame with a mask in the file before and in the file after.

        Each is given as its time on this file's clock, its file and its index.
        """
        project, here, own = self._context.project, self._context.row, self._context.recording.times
        rows = project.procedure_recordings(here.procedure)
        place = next((n for n, row in enumerate(rows) if row.uuid == here.uuid), 0)
        found = []
        for other, row in enumerate(rows):
            if (
                abs(other - place) != 1
                or row.stills
                or (times := stored_times(project, row)) is None
            ):
                continue
            edge, shift = (
                (row.frame_count, -length_of(times)) if other < place else (-1, length_of(own))
            )
            found += [
                (times[f] + shift, row.uuid, f) for f in project.masked_neighbours(row.uuid, edge)
            ]
        return found


def touched(patch: Patch, masks: Mapping[str, Mask]) -> str | None:
    """The mask that the patch overlaps most."""
    overlaps = {
        key: np.count_nonzero(patch.box.crop(mask) & patch.pixels) for key, mask in masks.items()
    }
    best = max(overlaps, key=lambda key: int(overlaps[key]), default=None)
    return best if best and overlaps[best] else None


def nearest(patch: Patch, masks: Mapping[str, Mask]) -> str | None:
    """The mask that the patch overlaps most, or else lies closest to."""
    if len(masks) < 2:
        return next(iter(masks), None)

    def distance(key: str) -> float:
        rows, columns = np.nonzero(masks[key])
        x, y = patch.box.x + patch.box.width / 2, patch.box.y + patch.box.height / 2
        return float(np.hypot(columns - x, rows - y).min(initial=np.inf))

    return touched(patch, masks) or min(masks, key=distance)

"""Decides which lesion a new piece of mask belongs to."""

from collections.abc import Mapping

import numpy as np

from polypengine.arrays import Mask
from polypengine.masks.shapes import Patch, islands
from polypstudio.editing.context import EditContext, new_lesion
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
        gap, closest = min(((abs(times[f] - times[index]), f) for f in frames), default=(np.inf, 0))
        if gap > SAME_LESION_SECONDS or context.recording.frame_size(
            closest
        ) != context.recording.frame_size(index):
            return np.inf, {}
        if self._unsaved and self._unsaved[0] == closest:
            return gap, self._unsaved[1]
        row = context.visible_frame(closest)
        return gap, context.project.masks(row) if row else {}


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

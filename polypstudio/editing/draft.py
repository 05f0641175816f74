"""One frame's masks while they are being changed."""

import math
from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np

from polypengine.arrays import Mask
from polypengine.errors import UserError
from polypengine.masks.edges import Grip, edges, grip_at
from polypengine.masks.packing import pack
from polypengine.masks.shapes import Patch, Point, island_at
from polypengine.media.field_of_view import Box
from polypstudio.editing.context import EditContext
from polypstudio.editing.identity import Identities
from polypstudio.project.rows import Change, Lesion, Origin, RowChange, State


class Proposal(NamedTuple):
    """The model's mask, as the user saw it."""

    mask: Mask
    model: str


class Draft:
    """An edit that is not saved yet. It starts from the stored masks, or else from the proposal.

    Lesions never overlap: adding to one stops at the others. Everything else acts on the selected
    lesion, or on all of them when none is selected.
    """

    def __init__(self, context: EditContext, index: int, proposal: Proposal | None) -> None:
        self.index = index
        self.size = context.recording.frame_size(index)
        self._context, self._identities = context, Identities(context)
        self._stored = context.visible_frame(index)
        self._begun_from = [self._stored]
        self._target: str | None = None
        self._gripped: tuple[str, Grip] | None = None
        self.masks: dict[str, Mask] = {}
        self._model = ""
        if self._stored is not None:
            self.masks, self._model = context.project.masks(self._stored), self._stored.model
        elif proposal := context.reader.filter(proposal):
            self.masks, self._model = (
                self._identities.share_out(index, proposal.mask),
                proposal.model,
            )
        self._start = {lesion: mask.copy() for lesion, mask in self.masks.items()}
        self._from_model = set(self.masks) if self._stored is None else set()

    @property
    def new_lesions(self) -> list[Lesion]:
        return self._identities.made

    def start_empty(self) -> None:
        """What is drawn from now on replaces the frame's masks, and nothing else changes them."""
        self.masks, self._start, self._from_model = {}, {}, set()
        self._model = self._stored.model if self._stored else ""

    def add(self, patch: Patch) -> None:
        """Every piece that one draft adds goes to the same lesion."""
        if patch.pixels.any():
            self._target = self._target or self._identities.for_drawing(
                self.index, patch, self.masks
            )
            self._add_to(self._target, patch)

    def cut(self, patch: Patch) -> None:
        for lesion in self._chosen():
            patch.box.crop(self.masks[lesion])[patch.pixels] = False

    def aim(self, patch: Patch) -> Mask | None:
        """Choose the lesion that clicks here will shape, and return its mask so far.

        That is None while it is the whole of the model's proposal, which clicks may overrule.
        """
        self._target = self._identities.for_drawing(self.index, patch, self.masks)
        if self._stored is None and self._model and set(self.masks) <= {self._target}:
            return None
        return self.masks.get(self._target, np.zeros(self.size[::-1], np.bool_)).copy()

    def reshape_aimed(self, mask: Mask, model: str) -> None:
        assert self._target is not None
        self.masks.pop(self._target, None)
        self._add_to(self._target, self._whole(mask))
        self._from_model.add(self._target)
        self._model = self._model or model

    def reshape(self, operation: Callable[[Mask], Mask]) -> None:
        for lesion in self._chosen():
            self._add_to(lesion, self._whole(operation(self.masks.pop(lesion))))

    def grip_edge(self, point: Point, reach: float) -> Grip | None:
        """Take hold of the nearest edge for `drag_edge`, if one is within reach."""
        grips = ((key, grip_at(edges(self.masks[key]), point, reach)) for key in self._chosen())
        self._gripped = min(
            ((key, grip) for key, grip in grips if grip),
            key=lambda pair: math.dist(pair[1].point, point),
            default=None,
        )
        return self._gripped[1] if self._gripped else None

    def drag_edge(self, to: Point) -> None:
        """Each call starts again from the mask that the draft began with."""
        assert self._gripped is not None
        lesion, grip = self._gripped
        patch = grip.dragged(self._start[lesion], to)
        self.masks[lesion][:] = self._start[lesion]
        patch.box.crop(self.masks[lesion])[:] = False
        self._add_to(lesion, patch)

    def remove_island(self, point: Point) -> Patch | None:
        """Remove the connected piece under the point, whichever lesion it belongs to."""
        for mask in self.masks.values():
            if island := island_at(mask, point):
                island.box.crop(mask)[island.pixels] = False
                return island
        return None

    def reassign_island(self, point: Point) -> None:
        """Give the piece under the point to the selected lesion, or else to a new one."""
        if island := self.remove_island(point):
            lesion = self._context.selected or self._identities.make()
            self._add_to(lesion, island)
            if self._stored is None:
                self._from_model.add(lesion)

    def copy_previous(self, proposal: Proposal | None) -> bool:
        """Take what the frame before shows. False if it has nothing to copy."""
        if self.index == 0:
            return False
        source = Draft(self._context, self.index - 1, proposal)
        masks: Mapping[str, Mask] = {lesion: source.masks[lesion] for lesion in source._chosen()}
        if not masks or source.size != self.size:
            return False
        for lesion in self._chosen():
            del self.masks[lesion]
        unsaved = {lesion.uuid for lesion in source.new_lesions}
        for lesion, mask in masks.items():
            if lesion in unsaved:
                lesion = self.new_lesions[0].uuid if self.new_lesions else self._identities.make()
            self._add_to(lesion, self._whole(mask))
            if source._model:
                self._from_model.add(lesion)
        self._model = source._model or self._model
        self._begun_from.append(source._stored)
        return True

    def change(self, tool: str) -> Change:
        """The edit so far. It is empty if no pixel differs."""
        context, index = self._context, self.index
        masks = {lesion: mask for lesion, mask in self.masks.items() if mask.any()}
        same = {
            k
            for k, mask in masks.items()
            if k in self._start and np.array_equal(mask, self._start[k])
        }
        if same == masks.keys() == self._start.keys():
            return Change(tool, ())
        if context.project.frame(context.row.uuid, index) != self._stored:
            raise UserError("This frame has a label that was not on screen, so it was not changed.")
        stored = {row.lesion: row for row in context.project.mask_rows(context.row.uuid, index)}
        rows = []
        for lesion, mask in masks.items():
            if lesion in same and lesion in stored:
                rows.append(stored[lesion])
                continue
            if lesion in same:
                origin = Origin.APPROVED_SINGLY
            elif lesion in self._from_model or (
                lesion in stored and stored[lesion].origin != Origin.DRAWN
            ):
                origin = Origin.CORRECTED
            else:
                origin = Origin.DRAWN
            rows += context.mask_rows(index, {lesion: pack(mask)}, origin)
        inherited = self._from_model or any(
            row.origin != Origin.DRAWN for row in (*rows, *stored.values())
        )
        state = State.CORRECTED if rows else State.NO_POLYP
        frame = context.frame_row(
            index,
            state,
            Origin.CORRECTED if inherited else Origin.DRAWN,
            self._model,
            begun_from=self._begun_from,
        )
        row_changes = [
            RowChange(None, lesion) for lesion in self.new_lesions if lesion.uuid in masks
        ]
        return Change(
            tool,
            (*row_changes, *context.replace_frame(index, frame, rows)),
            context.row.uuid,
            index,
        )

    def _chosen(self) -> list[str]:
        return [lesion for lesion in self.masks if self._context.selected in (None, lesion)]

    def _whole(self, mask: Mask) -> Patch:
        return Patch(Box(0, 0, *self.size), mask)

    def _add_to(self, lesion: str, patch: Patch) -> None:
        free = patch.pixels.copy()
        for other, mask in self.masks.items():
            if other != lesion:
                free &= ~patch.box.crop(mask)
        if lesion not in self.masks:
            self.masks[lesion] = np.zeros(self.size[::-1], np.bool_)
        patch.box.crop(self.masks[lesion])[free] = True

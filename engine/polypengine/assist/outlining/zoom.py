"""A closer look at a small lesion: the model and a second memory, on a crop round it."""

from collections.abc import Mapping
from functools import cached_property

import cv2
import numpy as np

from polypengine.arrays import Floats, Mask
from polypengine.assist.outlining.cells import CELLS, resized
from polypengine.assist.outlining.evidence import frame_evidence
from polypengine.assist.outlining.inputs import AnalysedView, FrameInputs
from polypengine.assist.outlining.memory import CheckedView, LesionMemory
from polypengine.masks.packing import PackedMask
from polypengine.media.field_of_view import Box

# These were chosen on degraded copies of training clips.
_WIDEST_LESION_CELLS = 22
_CROP_CELLS = 40
_CROP_STEP_CELLS = 14
"""Crops lie on a lattice, so that a corrected outline mostly needs one that is already cached."""
_CLOSE_UP_WEIGHT = 0.4
_LOGIT_LIMIT = 6.0
_MOST_EXAMPLES = 8


class Zoom:
    """Refines the outlines of one lesion, in the frames where it is small."""

    def __init__(self, inputs: FrameInputs, masks: Mapping[int, PackedMask]) -> None:
        """``masks`` are the checked ones to learn from, the most useful first."""
        self._inputs, self._masks = inputs, masks

    def refined(self, index: int, view: AnalysedView, logits: Floats) -> tuple[Floats, Box]:
        """Logits (C, C) and the part of the frame that they span, from those over all of it."""
        field, cells = view.prediction.field, _crop_round(logits > 0)
        if cells is None:
            return logits, field
        area = _in_pixels(cells, field)
        closer = frame_evidence(self._inputs.crop(index, area), self._memory).belief.logits
        enlarged = resized(cells.crop(logits).clip(-_LOGIT_LIMIT, _LOGIT_LIMIT))
        refined = np.asarray(enlarged + _CLOSE_UP_WEIGHT * closer, np.float32)
        # The close-up only moves the edge: it neither adds a piece nor takes the lesion away.
        pieces = cv2.connectedComponents((refined > 0).view(np.uint8))[1]
        stray = (refined > 0) & ~np.isin(pieces, np.unique(pieces[enlarged > 0]))
        refined[stray] *= -1
        return (refined, area) if refined.max() > 0 else (logits, field)

    @cached_property
    def _memory(self) -> LesionMemory | None:
        inputs, examples = self._inputs, list[CheckedView]()
        for index, mask in self._masks.items():
            view = inputs.view(index)
            if view and (cells := _crop_round(inputs.shares(mask, view) > 0)):
                crop = inputs.crop(index, _in_pixels(cells, view.prediction.field))
                examples.append(CheckedView(crop, inputs.shares(mask, crop)))
            if len(examples) == _MOST_EXAMPLES:
                break
        return LesionMemory(examples) if examples else None


def _crop_round(mask: Mask) -> Box | None:
    """In cells. None if the mask (C, C) is empty, or large enough as it is."""
    x, y, width, height = cv2.boundingRect(mask.view(np.uint8))
    if not 0 < max(width, height) <= _WIDEST_LESION_CELLS:
        return None
    corner = np.array([x + (width - _CROP_CELLS) / 2, y + (height - _CROP_CELLS) / 2])
    left, top = ((corner / _CROP_STEP_CELLS).round() * _CROP_STEP_CELLS).clip(
        0, CELLS - _CROP_CELLS
    )
    return Box(int(left), int(top), _CROP_CELLS, _CROP_CELLS)


def _in_pixels(cells: Box, field: Box) -> Box:
    scale = np.divide(field[2:], CELLS)
    left, top = (scale * cells[:2]).round().astype(int).tolist()
    right, bottom = (scale * np.add(cells[:2], cells[2:])).round().astype(int).tolist()
    return Box(field.x + left, field.y + top, right - left, bottom - top)

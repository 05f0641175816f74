"""Draws the cells of the sheet: one frame each, cropped close round its masks or whole."""

from contextlib import ExitStack
from typing import NamedTuple

import cv2
import numpy as np
from cachetools import LRUCache

from polypengine.arrays import Mask, Picture
from polypengine.errors import InputError, describe
from polypengine.masks.drawing import Colour, Placement, draw_mask
from polypengine.masks.packing import pack, unpack
from polypengine.masks.shapes import bounds, islands
from polypengine.media.field_of_view import Box
from polypengine.media.images import resize
from polypengine.media.recording import Recording
from polypstudio.editing.sheet import ShownMasks
from polypstudio.predictions.analysed import AnalysedRecording
from polypstudio.project.policy import FramePolicy
from polypstudio.project.store import Project

_CROP_MARGIN = 1.7
"""A crop is this many times as wide as the masks in it."""
_SMALLEST_CROP_SHARE = 0.3
"""Of the field of view's shorter side, so that a tiny lesion keeps its surroundings."""
_SMALLEST_DETECTION_SHARE = 0.001
"""Of the field of view's area. A smaller speck of the model's is not called a detection."""
_SPECK_PIXELS = 10
"""A piece of mask that would be smaller than this in its cell gets a ring round it."""
_PICTURE_CACHE_BYTES = 200 << 20


class CellStyle(NamedTuple):
    """How a cell is drawn."""

    side: int
    whole: bool
    outlines: bool
    cutoff: float
    model_colour: Colour


class SheetCell(NamedTuple):
    """One frame on the sheet, with exactly the masks that were drawn on it."""

    picture: Picture | None
    """None if the frame could not be read; ``problem`` then says why."""
    masks: ShownMasks
    style: CellStyle
    other_detection: bool = False
    """Whether the model sees something here that approving would not store."""
    problem: str = ""


class CellPainter:
    """Draws one recording's cells, on one thread. It keeps the frames that it read last."""

    def __init__(self, project: Project, recording: str, analysed: AnalysedRecording) -> None:
        self._project, self._recording, self._analysed = project, recording, analysed
        self._pictures: LRUCache[int, Picture] = LRUCache(_PICTURE_CACHE_BYTES, lambda p: p.nbytes)
        self._open = ExitStack()
        self._reader: Recording | None = None

    def close(self) -> None:
        self._open.close()

    def cell(
        self, index: int, policy: FramePolicy, style: CellStyle, lesion: str | None, proposes: bool
    ) -> SheetCell:
        """A frame with no mask of ``lesion``, or with none at all, is shown whole.

        With ``proposes``, an unreviewed frame offers the model's mask for approval.
        """
        try:
            picture = self._picture(index)
        except InputError as error:
            return SheetCell(None, ShownMasks(None), style, problem=describe(error))
        project, size = self._project, (picture.shape[1], picture.shape[0])
        frame = None if policy.hidden[index] else project.frame(self._recording, index)
        stored = tuple(project.mask_rows(self._recording, index)) if frame else ()
        masks = ShownMasks(frame, stored)
        layers = []
        for row in stored:
            owner = project.lesion(row.lesion)
            layers.append((unpack(row.packed, size), owner.rgb if owner else style.model_colour))
        field = self._analysed.field or Box(0, 0, *size)
        other = False
        if prediction := policy.reader.filter(self._analysed.cache.get(index)):
            field, predicted = prediction.field, prediction.mask(style.cutoff)
            if proposes and policy.shows_prediction[index] and not prediction.coarse and not frame:
                masks = masks._replace(proposal=pack(predicted) if predicted.any() else None)
                layers.append((predicted, style.model_colour))
            elif not policy.checked[index] and not policy.rejected[index]:
                apart = _apart(predicted, [mask for mask, _ in layers], field)
                other = bool(apart.any())
                layers.append((apart, style.model_colour))
        whole = style.whole or other or not masks.has_mask(lesion)
        shown = field if whole else _close_crop([mask for mask, _ in layers], field)
        drawn = _drawn(picture, shown, layers if style.outlines else [], style.side)
        return SheetCell(drawn, masks, style, other)

    def _picture(self, index: int) -> Picture:
        if index not in self._pictures:
            if self._reader is None:
                self._reader = self._open.enter_context(self._analysed.recording.reader())
            picture = self._reader.read(index)
            if picture.nbytes > _PICTURE_CACHE_BYTES:
                return picture
            self._pictures[index] = picture
        return self._pictures[index]


def _apart(predicted: Mask, masks: list[Mask], field: Box) -> Mask:
    """The model's detections that touch none of the masks."""
    apart = np.zeros_like(predicted)
    for piece in islands(predicted):
        large = piece.pixels.sum() >= _SMALLEST_DETECTION_SHARE * field.width * field.height
        if large and not any((piece.box.crop(mask) & piece.pixels).any() for mask in masks):
            piece.box.crop(apart)[piece.pixels] = True
    return apart


def _close_crop(masks: list[Mask], field: Box) -> Box:
    """A box round all the masks, which is square and inside the field of view where it can be."""
    x, y, width, height = bounds(np.any(masks, axis=0))
    side = max(_CROP_MARGIN * max(width, height), _SMALLEST_CROP_SHARE * min(field[2:]))
    ends = []
    for start, length, low, room in ((x, width, *field[::2]), (y, height, *field[1::2])):
        low, high = min(low, start), max(low + room, start + length)
        size = min(round(side), high - low)
        ends.append((min(max(start + (length - size) // 2, low), high - size), size))
    (left, across), (top, down) = ends
    return Box(left, top, across, down)


def _drawn(picture: Picture, shown: Box, layers: list[tuple[Mask, Colour]], side: int) -> Picture:
    scale = side / max(shown.width, shown.height)
    size = max(1, round(shown.width * scale)), max(1, round(shown.height * scale))
    surface = resize(shown.crop(picture), *size).copy()
    placement = Placement(scale, -shown.x * scale, -shown.y * scale)
    line = max(1, side // 120)
    for mask, colour in layers:
        draw_mask(surface, mask, placement, colour=colour, fill=0, outline=line, dark_edge=True)
        for piece in islands(mask):
            x, y, width, height = piece.box
            if piece.pixels.sum() * scale**2 < _SPECK_PIXELS**2:
                centre = np.round(placement.to_surface(x + width / 2, y + height / 2)).astype(int)
                cv2.circle(surface, centre.tolist(), _SPECK_PIXELS, colour, line + 1)
    return surface

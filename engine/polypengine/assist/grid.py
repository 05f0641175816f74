"""The square grid over the field of view on which clicks and SAM work. No torch."""

from dataclasses import dataclass
from enum import IntEnum
from typing import Any, NamedTuple

import cv2
import numpy as np

from polypengine.arrays import Floats, Mask
from polypengine.media.field_of_view import Box

GRID = 256
"""The grid's side in cells, which is G in the shapes below."""


class PromptKind(IntEnum):
    """What a prompt is: a click that removes or adds, or a box's corner. The values are SAM's."""

    REMOVE = 0
    ADD = 1
    BOX_START = 2
    BOX_END = 3


class Prompt(NamedTuple):
    """A click, or one corner of a box."""

    x: float
    y: float
    kind: PromptKind


def box_prompts(box: Box) -> list[Prompt]:
    x, y, width, height = box
    return [Prompt(x, y, PromptKind.BOX_START), Prompt(x + width, y + height, PromptKind.BOX_END)]


def to_grid(values: Any) -> Floats:
    values = np.asarray(values, np.float32)
    method = cv2.INTER_AREA if len(values) > GRID else cv2.INTER_LINEAR
    return np.asarray(cv2.resize(values, (GRID, GRID), interpolation=method), np.float32)


@dataclass(frozen=True, eq=False)
class FrameFeatures:
    """The models' outputs for one frame, which clicks and boxes work from."""

    field: Box
    size: tuple[int, int]
    logits: Floats
    """MAST's logits, (G, G)."""
    tokens: Floats
    """The tokens of MAST's encoder, (n, n, C): centred, and of unit length."""
    sam: Any = None
    """SAM's embedding, if SAM is in use."""

    def on_grid(self, prompt: Prompt) -> Prompt:
        """From frame pixels, keeping it inside the field of view."""
        x = (prompt.x - self.field.x) * GRID / self.field.width
        y = (prompt.y - self.field.y) * GRID / self.field.height
        return Prompt(min(max(x, 0), GRID - 1e-3), min(max(y, 0), GRID - 1e-3), prompt.kind)

    def shares(self, mask: Mask) -> Floats:
        """How much of each cell a frame's mask covers."""
        return to_grid(self.field.crop(mask))

    def mask(self, logits: Floats) -> Mask:
        """Logits (G, G) to a mask at the frame's size."""
        mask = np.zeros(self.size[::-1], np.bool_)
        self.field.crop(mask)[:] = cv2.resize(logits, self.field[2:]) > 0
        return mask


def cell(prompt: Prompt) -> tuple[int, int]:
    """The (row, column) under a prompt."""
    return int(prompt.y), int(prompt.x)


def piece_at(mask: Mask, prompt: Prompt) -> Mask:
    """The connected piece under a prompt, which is empty if there is none."""
    labels = cv2.connectedComponents(mask.astype(np.uint8))[1]
    return np.asarray((labels == labels[cell(prompt)]) & mask)


def signed_distance(mask: Mask, limit: float) -> Floats:
    """How far each cell is inside the mask's edge; negative outside."""
    inside, outside = (
        cv2.distanceTransform(part.astype(np.uint8), cv2.DIST_L2, 5) for part in (mask, ~mask)
    )
    return np.where(mask, inside - 0.5, 0.5 - outside).clip(-limit, limit).astype(np.float32)


def iou(one: Mask, other: Mask) -> float:
    return float(np.count_nonzero(one & other) / max(1, int(np.count_nonzero(one | other))))

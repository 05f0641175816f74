"""How the picture moves between two frames, by optical flow, and where that can be believed."""

import cv2
import numpy as np
from numpy.typing import NDArray

from polypengine.arrays import Floats, Mask, Picture
from polypengine.assist.outlining.cells import CELLS, resized

TEXTURE_SIDE = 240
_STORED_SIDE = 48
"""The flow is no finer than this, and is stored at this size."""
_WINDOW_SIGMA = 1.5
"""In stored cells: the neighbourhood over which two textures are compared."""
_NOISE_ENERGY = 4.0
"""Textures with less than this squared contrast neither match nor differ."""

_CENTRES = np.dstack(np.meshgrid(range(CELLS), range(CELLS))).astype(np.float32)
_PIXELS = np.dstack(np.meshgrid(range(TEXTURE_SIDE), range(TEXTURE_SIDE))).astype(np.float32)


class Motion:
    """Where each cell of a frame was in an adjacent one."""

    def __init__(self, flow: Floats, back: Floats, own: Floats, other: Floats) -> None:
        """From the flows to and from the other frame (T, T, 2), and the two textures (T, T)."""
        sources = _PIXELS + flow
        moved = cv2.remap(other, sources, None, cv2.INTER_LINEAR)  # type: ignore[call-overload]
        returned = cv2.remap(back, sources, None, cv2.INTER_LINEAR)  # type: ignore[call-overload]
        common, energy = (
            cv2.GaussianBlur(resized(values, _STORED_SIDE), (0, 0), _WINDOW_SIGMA)
            for values in (2 * own * moved, own * own + moved * moved)
        )
        mismatch = 1 - (common + _NOISE_ENERGY / 2) / (energy + _NOISE_ENERGY)
        to_cells = np.float32(CELLS / TEXTURE_SIDE)
        gap = np.linalg.norm(resized(flow + returned, _STORED_SIDE), axis=2) * to_cells
        values = np.dstack([resized(flow, _STORED_SIDE) * to_cells, mismatch, gap])
        self._values: NDArray[np.float16] = values.astype(np.float16)

    def unpacked(self) -> tuple[Floats, Floats, Floats]:
        """Each cell's (x, y) in the other frame (C, C, 2), and two small maps of error.

        The first is one minus the textures' correlation. The second is how many cells the flow
        there and back ends from where it began.
        """
        values = self._values.astype(np.float32)
        return _CENTRES + resized(values[..., :2]), values[..., 2], values[..., 3]


def texture(picture: Picture, inside: Mask) -> Picture:
    """The local contrast (T, T) of a picture (T, T, 3), with none beyond the endoscope's outline.

    The light moves with the camera and the outline stands still, and both would mislead the flow.
    """
    weight = cv2.erode(inside.view(np.uint8), np.ones((5, 5), np.uint8)).astype(np.float32)
    grey = np.log(picture[..., 1] + np.float32(12)) * weight
    fine, coarse = (
        cv2.GaussianBlur(grey, (0, 0), sigma) / (cv2.GaussianBlur(weight, (0, 0), sigma) + 1e-4)
        for sigma in (1, 7)
    )
    return np.asarray((fine - coarse).clip(-0.25, 0.25) * weight * 500 + 128.5, np.uint8)


def motions(one: Picture, other: Picture) -> tuple[Motion, Motion]:
    """From two frames' textures: where ``one``'s cells are in ``other``, and the reverse."""
    finder = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_MEDIUM)
    there = finder.calc(one, other, None)  # type: ignore[call-overload]
    back = finder.calc(other, one, None)  # type: ignore[call-overload]
    first, second = one - np.float32(128), other - np.float32(128)
    return Motion(there, back, first, second), Motion(back, there, second, first)

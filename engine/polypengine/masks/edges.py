"""Pushes or pulls a piece of a mask's edge smoothly, and leaves the rest of the mask as it is."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeAlias

import cv2
import numpy as np
from numpy.typing import NDArray

from polypengine.arrays import Mask
from polypengine.masks.shapes import Patch, Point, pixel_contours, winding

Corners: TypeAlias = NDArray[np.float64]
"""(n, 2): x and y in frame pixels."""

_LONGEST_SIDE_SHARE = 0.35
"""At most this share of an edge moves on each side of the grip, so that the far side stays."""
_SMOOTHING_SHARE = 0.04
"""The piece that moves is smoothed over this share of its length."""
_FULL_SMOOTHING_PIXELS = 4.0
"""Corners that move less than this are smoothed less, so that the piece joins the rest."""


def edges(mask: Mask) -> list[Corners]:
    """The closed edge of each piece and each hole, in steps of one pixel along pixel borders."""
    contours = pixel_contours(mask, cv2.RETR_LIST, cv2.CHAIN_APPROX_NONE)
    return [contour.astype(np.float64) for contour in contours]


@dataclass(frozen=True, eq=False)
class Grip:
    """The piece of an edge that follows the pointer."""

    corners: Corners
    place: int
    """Which of the corners is held."""

    @property
    def point(self) -> Point:
        x, y = self.corners[self.place].tolist()
        return x, y

    def moved(self, to: Point) -> Corners:
        """The piece with its held corner at ``to``. The movement fades out towards both ends."""
        count, shift = len(self.corners), np.subtract(to, self.point)
        nearness = np.interp(np.arange(count), [0, self.place, count - 1], [0, 1, 0])
        weights = np.sin(nearness * np.pi / 2)[:, None] ** 2
        # Stretching would otherwise turn the steps between pixels into visible teeth.
        sigma = max(1.0, _SMOOTHING_SHARE * count)
        smooth = cv2.GaussianBlur(
            self.corners, (1, 0), 0, sigmaY=sigma, borderType=cv2.BORDER_REPLICATE
        )
        blend = (weights * np.hypot(*shift) / _FULL_SMOOTHING_PIXELS).clip(max=1)
        blended = self.corners + blend * (smooth - self.corners)
        return np.asarray(blended + weights * (to - blended[self.place]))

    def dragged(self, mask: Mask, to: Point) -> Patch:
        """What the mask, whose edge this is, becomes within the box that the drag affects."""
        # Edges keep the mask on the same side, so the area between the old piece and the new one
        # is wound round one way where it is gained, and the other way where it is lost.
        loop = np.concatenate([self.moved(to), self.corners[::-1]])
        box, turns = winding(loop, (mask.shape[1], mask.shape[0]))
        return Patch(box, box.crop(mask) + turns > 0)


def grip_at(all_edges: Sequence[Corners], point: Point, reach: float) -> Grip | None:
    """The edge nearest to the point, for ``reach`` pixels either way. None if it is further off."""
    distances = [np.hypot(*(edge - point).T) for edge in all_edges]
    nearest = min(range(len(distances)), key=lambda place: distances[place].min(), default=None)
    if nearest is None or distances[nearest].min() > reach:
        return None
    edge, held = all_edges[nearest], int(distances[nearest].argmin())
    steps, lengths = np.arange(1, max(1, int(_LONGEST_SIDE_SHARE * len(edge))) + 1), []
    for side in (-1, 1):
        away = np.hypot(*(edge[(held + side * steps) % len(edge)] - edge[held]).T)
        lengths.append(int(steps[away >= reach].min(initial=steps[-1])))
    return Grip(edge[np.arange(held - lengths[0], held + lengths[1] + 1) % len(edge)], lengths[0])

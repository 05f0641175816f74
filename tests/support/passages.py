"""A drawn passage of a textured wall that slides by, and a scripted model that looks at it."""

from dataclasses import replace

import cv2
import numpy as np

from polypengine.assist.outlining.request import OutlineRequest
from polypengine.errors import InputError
from polypengine.inference.prediction import Prediction, quantised
from polypengine.masks.packing import pack
from polypengine.media.field_of_view import Box
from polypengine.media.frame_stats import LENGTH
from tests.support.clips import disc

SIZE = (192, 192)
FIELD = Box(0, 0, *SIZE)
_WALL = cv2.GaussianBlur(np.random.default_rng(0).normal(0, 90, (192, 448)), (0, 0), 2) + 110
_LOOKS = np.random.default_rng(1).normal(0, 30, (4, 64))
WALL, LESION, OTHER, DEBRIS = range(4)


class DrawnPassage:
    """A `FrameSource`. A lesion moves with the wall in the ``shown`` frames.

    The model sees only the kinds of thing in ``seen``, but its tokens tell all kinds apart.
    ``extra`` is a second thing, which is in every frame.
    """

    def __init__(self, count, shown=None, seen=(LESION,), extra=None, radius=26, presence=6):
        self.count, self.shown = count, range(count) if shown is None else shown
        self.seen, self.extra, self.radius, self.presence = seen, extra, radius, presence
        self.unreadable, self.passes, self.crops = set(), 0, 0

    def __len__(self):
        return self.count

    def shift(self, index):
        return 2 * abs(index % 60 - 30)

    def truth(self, index):
        return disc(130 - self.shift(index), 60, self.radius, SIZE) & (index in self.shown)

    def extra_mask(self, index):
        return disc(130 - self.shift(index), 145, 22, SIZE) & (self.extra is not None)

    def read(self, index):
        if index in self.unreadable:
            raise InputError("drawn", f"frame {index} is damaged")
        wall = _WALL[:, self.shift(index) :][:, :192]
        if index not in self.shown:  # the scope looks elsewhere
            wall = wall.T
        green = np.where(self._kinds(index), wall[::-1] + 40, wall)
        return np.dstack([green * 0 + 220, green, green / 2]).clip(0, 255).astype(np.uint8)

    def predict(self, index):
        self.passes += 1
        return self._prediction(index, FIELD)

    def predict_crop(self, index, crop):
        self.crops += 1
        return self._prediction(index, crop)

    def request(self, checked=(), passage=None, **more):
        """The ``checked`` frames have their true masks. The passage is all of it by default."""
        frames = np.arange(self.count)
        masks = {index: pack(self.truth(index)) for index in checked if index in self.shown}
        closed = np.isin(frames, list(checked))
        within = np.isin(frames, frames if passage is None else list(passage))
        request = OutlineRequest(masks, closed & ~np.isin(frames, list(masks)), closed, within)
        return replace(request, **more)

    def _kinds(self, index):
        return LESION * self.truth(index) + (self.extra or 0) * self.extra_mask(index)

    def _prediction(self, index, area):
        if index in self.unreadable:
            raise InputError("drawn", f"frame {index} is damaged")
        kinds = area.crop(self._kinds(index))
        found = cv2.resize(np.isin(kinds, self.seen) * 1.0, (96, 96), interpolation=cv2.INTER_AREA)
        shares = cv2.resize(np.eye(4)[kinds], (24, 24), interpolation=cv2.INTER_AREA)
        tokens = shares @ _LOOKS + np.random.default_rng(index).normal(0, 4, (24, 24, 64))
        return Prediction(
            quantised(14 * cv2.GaussianBlur(found, (0, 0), 1) - 7),
            np.zeros((3, 0, 0), np.uint8),
            area,
            SIZE,
            np.full(LENGTH, 200, np.uint8),
            presence=self.presence if found.any() else -6,
            mode="standard",
            tokens=tokens.clip(-127, 127).astype(np.int8),
        )

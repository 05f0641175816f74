"""What outlining needs of each frame. None of it depends on the lesion, so it is kept."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

import numpy as np
from cachetools import LRUCache

from polypengine.arrays import Floats, Mask, Picture
from polypengine.assist.outlining.cells import CELLS, cell_shares, resized
from polypengine.assist.outlining.motion import TEXTURE_SIDE, Motion, motions, texture
from polypengine.errors import InputError
from polypengine.inference.prediction import LOGIT_STEP, Prediction
from polypengine.inference.tokens import WIDTH
from polypengine.masks.packing import PackedMask
from polypengine.media.changes import RecordingChangedError
from polypengine.media.field_of_view import Box
from polypengine.media.images import resize
from polypengine.media.outline import SMALLEST_OUTLINE_SHARE, find_outline

KEPT_FRAMES = 1200
"""Each takes about 100 kB."""
_KEPT_TEXTURES = 160
_KEPT_CROPS = 1200
_KEPT_SHARES = 256


class FrameSource(Protocol):
    """One recording's pictures and the model's results for them."""

    def __len__(self) -> int: ...

    def read(self, index: int) -> Picture: ...

    def predict(self, index: int) -> Prediction:
        """The frame's final prediction, with its tokens."""

    def predict_crop(self, index: int, crop: Box) -> Prediction:
        """The prediction, with its tokens, of the model when it sees only this part."""


@dataclass(frozen=True, eq=False)
class AnalysedView:
    """A frame, or a crop of one, as the model saw it."""

    prediction: Prediction
    inside: Mask
    """(C, C): the cells that show the endoscope's picture."""

    def logits(self) -> Floats:
        """(C, C), without the presence score."""
        return resized(self.prediction.logits * np.float32(LOGIT_STEP))

    def tokens(self) -> Floats:
        """(N, `WIDTH`)."""
        assert self.prediction.tokens is not None
        return self.prediction.tokens.reshape(-1, WIDTH).astype(np.float32)


class FrameInputs:
    """Bounded caches of one recording's views and motion, for one thread at a time."""

    def __init__(self, source: FrameSource, kept_frames: int = KEPT_FRAMES) -> None:
        self.source = source
        self.report: Callable[[], None] = lambda: None
        """It is called before each slow step, and may raise to cancel."""
        self._views: LRUCache[int, AnalysedView | None] = LRUCache(kept_frames)
        self._motions: LRUCache[int, tuple[Motion, Motion]] = LRUCache(kept_frames)
        self._textures: LRUCache[int, Picture] = LRUCache(_KEPT_TEXTURES)
        self._crops: LRUCache[tuple[int, Box], AnalysedView] = LRUCache(_KEPT_CROPS)
        self._shares: LRUCache[tuple[PackedMask, Box], Floats] = LRUCache(_KEPT_SHARES)

    def __len__(self) -> int:
        return len(self.source)

    def view(self, index: int) -> AnalysedView | None:
        """None if the frame cannot be read."""
        if index not in self._views:
            self._load(index)
        return self._views[index]

    def motion(self, index: int, neighbour: int) -> Motion | None:
        """Where this frame's cells are in an adjacent one. None if either cannot be read."""
        first = min(index, neighbour)
        if first not in self._motions:
            one, other = self._texture(first), self._texture(first + 1)
            if one is None or other is None:
                return None
            self.report()
            self._motions[first] = motions(one, other)
        return self._motions[first][index != first]

    def crop(self, index: int, area: Box) -> AnalysedView:
        if (index, area) not in self._crops:
            self.report()
            everywhere = np.broadcast_to(True, (CELLS, CELLS))
            prediction = self.source.predict_crop(index, area)
            self._crops[index, area] = AnalysedView(prediction, everywhere)
        return self._crops[index, area]

    def shares(self, mask: PackedMask | None, view: AnalysedView) -> Floats:
        """How much of each of the view's cells (C, C) a mask covers."""
        if mask is None:
            return np.zeros((CELLS, CELLS), np.float32)
        key = mask, view.prediction.field
        if key not in self._shares:
            self._shares[key] = cell_shares(mask, view.prediction.size, view.prediction.field)
        return self._shares[key]

    def _texture(self, index: int) -> Picture | None:
        if index not in self._textures and self.view(index) and index not in self._textures:
            self._load(index)
        return self._textures.get(index)

    def _load(self, index: int) -> None:
        self.report()
        known = self._views.get(index)
        try:
            prediction = known.prediction if known else self.source.predict(index)
            picture = prediction.field.crop(self.source.read(index))
        except InputError as error:
            if isinstance(error, RecordingChangedError):
                raise
            self._views[index] = None
            return
        small = resize(picture, TEXTURE_SIDE, TEXTURE_SIDE)
        inside = find_outline([small], Box(0, 0, TEXTURE_SIDE, TEXTURE_SIDE))
        if inside.mean() < SMALLEST_OUTLINE_SHARE:
            inside[:] = True
        self._textures[index] = texture(small, inside)
        self._views[index] = AnalysedView(prediction, resized(inside.astype(np.float32)) > 0)

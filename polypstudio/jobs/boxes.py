"""The box tool, for the boxes of an import."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from typing import TYPE_CHECKING

import cv2
import numpy as np

from polypengine.arrays import Mask
from polypengine.assist.clicks import ClickSession
from polypengine.assist.grid import box_prompts
from polypengine.media.field_of_view import Box
from polypengine.media.recording import Recording
from polypstudio.jobs.model_service import ModelService

if TYPE_CHECKING:
    from polypengine.assist.features import FeatureSource
    from polypengine.assist.sam import Sam

_LEAST_FILL = 0.1
"""A mask that covers less of its box has missed the polyp, and the box's oval is a better guess."""


@contextmanager
def box_masks(
    service: ModelService, recording: Recording, field: Box | None
) -> Iterator[Callable[[int, Box], Mask]]:
    """Yields a function from a frame and a box to a mask. The models load at its first call."""

    @cache
    def features(sam: "Sam | None") -> "FeatureSource":
        from polypengine.assist.features import FeatureSource
        from polypengine.inference.stream import FrameStream

        stream = FrameStream(service.segmenter(), reader.read, field, reader.size)
        return FeatureSource(stream, sam, keep=1)

    def mask(index: int, box: Box) -> Mask:
        source = features(service.sam())
        found = ClickSession(source(index), source.sam, None).mask(box_prompts(box))
        return found if box.crop(found).mean() >= _LEAST_FILL else _oval(box, found.shape)

    with recording.reader() as reader, service.user_waiting():
        yield lambda index, box: service.with_fallback(lambda: mask(index, box))


def _oval(box: Box, shape: tuple[int, ...]) -> Mask:
    mask = np.zeros(shape, np.bool_)
    box.crop(mask)[:] = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (box.width, box.height))
    return mask

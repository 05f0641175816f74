"""A labelled clip as one lesion's passage, outlined by the same class as in the window."""

from collections.abc import Callable, Mapping
from contextlib import closing
from typing import TYPE_CHECKING

import numpy as np

from polypengine.arrays import Mask, Picture
from polypengine.assist.grid import FrameFeatures
from polypengine.assist.outlining.outliner import Outliner
from polypengine.assist.outlining.request import OutlineRequest
from polypengine.datasets import Clip
from polypengine.evaluation.segmentation import clip_stream
from polypengine.inference.modes import default_mode
from polypengine.inference.prediction import Prediction
from polypengine.inference.segmenter import Segmenter
from polypengine.masks.packing import PackedMask, pack, unpack
from polypengine.media.field_of_view import Box
from polypengine.media.images import read_image
from polypengine.review.sheet import Outline

if TYPE_CHECKING:
    from polypengine.assist.sam import Sam


class LabelledPassage:
    """A clip's true masks and the model's results. All its polyps count as one lesion."""

    def __init__(self, clip: Clip, segmenter: Segmenter, on_frame: Callable[[], None]) -> None:
        self.clip, self._segmenter = clip, segmenter
        self._truths = [pack(sample.load()[1]) for sample in clip.samples]
        self.polyp_frames = [index for index, mask in enumerate(self._truths) if mask.area]
        self._predictions: list[Prediction] = []
        stream = clip_stream(clip, segmenter, default_mode(segmenter))
        with closing(stream.predictions(len(self))) as predictions:
            for prediction in predictions:
                self._predictions.append(prediction)
                on_frame()
        self.field, self.size = self._predictions[0].field, self._predictions[0].size
        self._outliner = Outliner(self)

    def __len__(self) -> int:
        return len(self._truths)

    def read(self, index: int) -> Picture:
        return read_image(self.clip.samples[index].image)

    def predict(self, index: int) -> Prediction:
        return self._predictions[index]

    def predict_crop(self, index: int, crop: Box) -> Prediction:
        return self._segmenter.analyse(self.read(index), crop, None, tokens=True).prediction

    def truth(self, index: int) -> Mask:
        return self.pixels(self._truths[index])

    def model_mask(self, index: int) -> Mask:
        return self._predictions[index].mask(self._segmenter.header.cutoff)

    def pixels(self, mask: PackedMask | None) -> Mask:
        return unpack(mask, self.size) if mask and mask.area else np.zeros(self.size[::-1], bool)

    def seen_by(self, sam: "Sam", index: int) -> FrameFeatures:
        """The frame for SAM alone, with none of the model's outputs."""
        crop, nothing = self.field.crop(self.read(index)), np.zeros(0, np.float32)
        return FrameFeatures(self.field, self.size, nothing, nothing, sam.embed(crop))

    def outline(
        self,
        checked: Mapping[int, PackedMask | None],
        drawn: frozenset[int],
        sam: "Sam | None" = None,
    ) -> dict[int, Outline]:
        """The other frames, where the whole clip is an accepted finding. None is "no polyp"."""
        masks = {index: mask for index, mask in checked.items() if mask}
        closed, absent = np.zeros((2, len(self)), np.bool_)
        closed[list(checked)], absent[list(checked.keys() - masks.keys())] = True, True
        request = OutlineRequest(masks, absent, closed, np.ones_like(closed), drawn=drawn)
        return {one.index: one for one in self._outliner.outline(request, sam=sam)}

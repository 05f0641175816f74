"""Pseudo-labels: the careful mode's masks, completed through time by the lesion's memory."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import cv2
import numpy as np

from polypengine.adaptation.pool import Basis
from polypengine.arrays import Mask, Picture
from polypengine.assist.outlining.outliner import Outliner
from polypengine.assist.outlining.request import OutlineRequest
from polypengine.inference.careful import augmented
from polypengine.inference.prediction import Prediction
from polypengine.inference.segmenter import FrameInput, Segmenter
from polypengine.inference.temporal import Evidence, corrected, neighbours_of
from polypengine.masks.packing import pack, unpack
from polypengine.media.field_of_view import Box

_CONFIDENT_LOGIT = 2.0
"""A fainter detection may be false, so it is learnt only if a lesion's memory confirms it."""
_EMPTY_LOGIT = -4.0
"""A frame that scores above this is not taught as polyp-free."""
_FRAMES_PER_SEED = 4
"""At most one frame in this many teaches the memory."""


class PseudoLabel(NamedTuple):
    """What the teacher makes of one frame."""

    mask: Mask
    basis: Basis
    detected: bool
    """Whether anything was seen in it, however doubtful."""


def careful_predictions(segmenter: Segmenter, crops: Sequence[Picture]) -> list[Prediction]:
    """For each crop alone."""
    found: list[Prediction] = []
    size = 2 * segmenter.batch_size
    for first in range(0, len(crops), size):
        batch = crops[first : first + size]
        inputs = [FrameInput(crop, Box(0, 0, *crop.shape[1::-1])) for crop in batch]
        analyses = segmenter.analyse_many(inputs, range(len(inputs)), tokens=True)
        found += [one.prediction for one in augmented(segmenter, analyses, batch)]
    return found


def predictions(
    segmenter: Segmenter, crops: Sequence[Picture], *, in_time: bool
) -> list[Prediction]:
    """The careful mode's results. Unless they are ``in_time``, the crops are unrelated."""
    found = careful_predictions(segmenter, crops)
    if not in_time:
        return found
    evidence = dict(enumerate(map(Evidence.of, found)))
    return [corrected(own, neighbours_of(place, evidence)) for place, own in evidence.items()]


def still_label(prediction: Prediction) -> PseudoLabel:
    score = prediction.score_logit
    basis: Basis = "unsure" if _EMPTY_LOGIT < score <= _CONFIDENT_LOGIT else "pseudo"
    return PseudoLabel(prediction.mask() & (score > 0), basis, score > 0)


class RunSource:
    """A run's frames, as the outliner reads them."""

    def __init__(
        self, segmenter: Segmenter, crops: Sequence[Picture], predicted: Sequence[Prediction]
    ) -> None:
        self._segmenter, self._crops, self.predicted = segmenter, crops, predicted

    def __len__(self) -> int:
        return len(self._crops)

    def read(self, index: int) -> Picture:
        return self._crops[index]

    def predict(self, index: int) -> Prediction:
        return self.predicted[index]

    def predict_crop(self, index: int, crop: Box) -> Prediction:
        return self._segmenter.analyse(self._crops[index], crop, None, tokens=True).prediction


def run_labels(run: RunSource, checked: Mapping[int, Mask]) -> list[PseudoLabel]:
    """Labels for frames in time order, some of which a person may have ``checked``.

    The lesion is outlined from the checked masks, or else from the model's surest ones. A
    detection that no neighbour shares is left unsure.
    """
    labels = [still_label(one) for one in run.predicted]
    detected = [one.detected for one in labels]
    for place, label in enumerate(labels):
        either_side = detected[max(0, place - 1) : place] + detected[place + 1 : place + 2]
        if label.detected and not any(either_side):
            labels[place] = label._replace(basis="unsure")

    masks = {place: mask for place, mask in checked.items() if mask.any()}
    by_person = bool(masks)
    masks = masks or _surest_masks(run.predicted, labels, checked)
    if not masks:
        return labels
    closed, absent = np.zeros((2, len(run)), np.bool_)
    closed[[*masks, *checked]], absent[list(checked.keys() - masks.keys())] = True, True
    packed = {place: pack(mask) for place, mask in masks.items()}
    request = OutlineRequest(packed, absent, closed, passage=np.zeros_like(closed))
    for outline in Outliner(run).outline(request):
        place, own = outline.index, labels[outline.index]
        is_confident = own.detected and own.basis == "pseudo"
        if outline.mask is None or (is_confident and not by_person):
            continue
        mask = unpack(outline.mask, run.predicted[place].size)
        if outline.reason is None:
            labels[place] = PseudoLabel(mask, "pseudo", True)
        elif not own.detected:
            labels[place] = PseudoLabel(mask, "unsure", True)
    return labels


def resized_mask(mask: Mask, width: int, height: int) -> Mask:
    shares = cv2.resize(mask.astype(np.float32), (width, height), interpolation=cv2.INTER_AREA)
    return np.asarray(shares > 0.5)


def _surest_masks(
    predicted: Sequence[Prediction], labels: Sequence[PseudoLabel], checked: Mapping[int, Mask]
) -> dict[int, Mask]:
    masks = {}
    for first in range(0, len(labels), _FRAMES_PER_SEED):
        scores = {
            place: predicted[place].score_logit
            for place in range(first, min(first + _FRAMES_PER_SEED, len(labels)))
            if labels[place].basis == "pseudo" and labels[place].mask.any() and place not in checked
        }
        if scores:
            best = max(scores, key=scores.__getitem__)
            masks[best] = labels[best].mask
    return masks

"""Runs a model on what it did not learn from: the held-out frames and half of the reference set."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import cv2
import numpy as np
import torch
from torch import Tensor

from polypengine.arrays import Floats, Mask, Picture
from polypengine.inference.prediction import ALARM_SHARE
from polypengine.mast.split import SplitModel
from polypengine.media.images import resize
from polypengine.models.reference_set import ReferenceSet, blank_pictures

_BATCH = 4


@dataclass(frozen=True, eq=False)
class Detections:
    """One model's results for some views. Logits are relative to the model's cut-off."""

    outlines: Sequence[Mask]
    """The masks, whatever the presence score says."""
    peaks: Floats
    """The logit that enough of the map exceeds for a detection."""
    presence: Floats

    @property
    def scores(self) -> Floats:
        """A view is flagged if this is above zero."""
        return np.minimum(self.peaks, self.presence)

    @property
    def masks(self) -> list[Mask]:
        return [mask & (score > 0) for mask, score in zip(self.outlines, self.scores, strict=True)]

    def shifted(self, logits: float) -> Self:
        return replace(self, presence=self.presence + np.float32(logits))

    def unmirrored(self) -> Self:
        return replace(self, outlines=[mask[:, ::-1] for mask in self.outlines])

    def only(self, places: Sequence[int]) -> Self:
        outlines, chosen = [self.outlines[place] for place in places], list(places)
        return type(self)(outlines, self.peaks[chosen], self.presence[chosen])


class HeldOutResults(NamedTuple):
    """One model's results for all that it is judged on."""

    upright: Detections
    mirrored: Detections
    """For the mirror image of each frame that shows a polyp, mirrored back."""
    reference: Detections


class Judged(NamedTuple):
    """A model with its cut-off."""

    model: SplitModel
    cutoff: float


class HeldOutFrames:
    """Pictures on which models are run, again and again. Shared frozen blocks run only once."""

    def __init__(self, pictures: Sequence[Picture], side: int) -> None:
        """Masks are ``side`` pixels wide, whatever a model's input size."""
        self._pictures, self._side = pictures, side
        self._states: dict[tuple[str, int], list[Tensor]] = {}

    def run(self, judged: Judged, tick: Callable[[int], None]) -> Detections:
        def outputs() -> Iterator[tuple[Tensor, Tensor]]:
            model, size = judged.model, [judged.model.network.settings.input_size] * 2
            for first in range(0, len(self._pictures), _BATCH):
                some, key = self._pictures[first : first + _BATCH], (model.frozen_hash, first)
                batch = torch.tensor(np.stack([resize(one, *size) for one in some]))
                if key not in self._states:
                    self._states[key] = [state.half().cpu() for state in model.states(batch)]
                yield model.predict(batch, self._states[key])
                tick(len(some))

        return _detections(outputs(), judged.cutoff, self._side)


def run_on_reference(
    judged: Judged, reference: ReferenceSet | None, tick: Callable[[int], None]
) -> Detections:
    if reference is None:
        return _detections([], judged.cutoff, 1)

    def outputs() -> Iterator[tuple[Tensor, Tensor]]:
        side = judged.model.network.settings.input_size
        for first in range(0, len(reference.held_out), _BATCH):
            views = reference.held_out[first : first + _BATCH]
            yield judged.model.predict(blank_pictures(len(views), side), reference.states(views))
            tick(len(views))

    return _detections(outputs(), judged.cutoff, reference.masks.shape[-1])


def _detections(outputs: Iterable[tuple[Tensor, Tensor]], cutoff: float, side: int) -> Detections:
    level = math.log(cutoff / (1 - cutoff))
    outlines, peaks, scores = [], [], []
    for maps, presence in outputs:
        for logits in maps.numpy() - level:
            outlines.append(cv2.resize(logits, (side, side)) > 0)
            peaks.append(np.quantile(logits, 1 - ALARM_SHARE))
        scores += (presence - level).tolist()
    return Detections(outlines, np.array(peaks, np.float32), np.array(scores, np.float32))

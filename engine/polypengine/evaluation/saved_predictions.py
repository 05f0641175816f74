"""Scores the masks or probability maps that any model has saved as images. No torch."""

import math
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import ImageOps

from polypengine.arrays import Floats
from polypengine.datasets import Clip, LabelledSet
from polypengine.errors import InputError
from polypengine.evaluation.breakdown import FrameScore
from polypengine.evaluation.overlap import dice, is_alarm
from polypengine.evaluation.prediction_files import find_predictions
from polypengine.evaluation.scores import ScoredFrame, Scores, score_set
from polypengine.inference.prediction import LOGIT_LIMIT
from polypengine.masks.files import PROBABILITY_FOLDER, read_mask
from polypengine.media.images import opened_image
from polypengine.progress import OnProgress, ignore_progress

_HIGHEST_CLASS = 2
"""If no file has a higher level than this, the levels are classes and not probabilities."""
_MOST_TINT_LEVELS = 8
"""JPEG can tint a grey image by this much."""


class SavedPredictions:
    """A folder with a prediction for every frame of some sets."""

    def __init__(
        self, folder: Path, sets: Sequence[LabelledSet], on_notice: Callable[[str], None]
    ) -> None:
        self._files, self._on_notice = find_predictions(folder, sets), on_notice
        self._has_resized = False
        # One file cannot show this: a faint probability map also has only the levels 0 and 1.
        self._classes = all(
            file.parent.resolve().name != PROBABILITY_FOLDER
            and _levels(file).max() <= _HIGHEST_CLASS
            for file in self._files.values()
        )

    def evaluate(
        self,
        labelled: LabelledSet,
        cutoff: float,
        *,
        paper_metrics: bool = False,
        sun_seg: bool = False,
        on_progress: OnProgress = ignore_progress,
    ) -> Scores:
        return score_set(
            labelled,
            partial(self._results, cutoff=cutoff),
            cutoff,
            paper_metrics=paper_metrics,
            sun_seg=sun_seg,
            on_progress=on_progress,
        )

    def _results(self, clip: Clip, cutoff: float) -> Iterator[ScoredFrame]:
        field = clip.field_of_view()
        pixels = field.width * field.height
        for sample in clip.samples:
            truth = sample.load()[1]
            found = self._probabilities(self._files[sample.image], truth.shape)
            mask, share = found > cutoff, int(np.count_nonzero(truth)) / pixels
            # A saved map has no presence score, so its highest probability stands in for one.
            presence = _logit(float(found.max()))
            score = FrameScore(share, dice(mask, truth), is_alarm(mask, pixels), presence)
            yield ScoredFrame(score, truth, found.copy)

    def _probabilities(self, file: Path, shape: tuple[int, ...]) -> Floats:
        levels = _levels(file)
        if levels.dtype.kind == "f":
            if not (levels.min() >= 0 and levels.max() <= 1):
                raise InputError(file, "its values are not probabilities from 0 to 1")
            found = levels.astype(np.float32)
        elif self._classes:
            found = (levels > 0).astype(np.float32)
        else:
            eight_bits = levels.dtype == np.uint8 or ((levels == 0) | (levels == 255)).all()
            found = (levels / (255 if eight_bits else 65535)).clip(0, 1).astype(np.float32)
        if found.shape == shape:
            return found
        if not self._has_resized:
            self._has_resized = True
            sizes = f"{found.shape[1]}x{found.shape[0]}, and its frame {shape[1]}x{shape[0]}"
            self._on_notice(f"{file} is {sizes}; such predictions are resized to their frames")
        return np.asarray(cv2.resize(found, shape[::-1]), np.float32).clip(0, 1)


def _levels(file: Path) -> NDArray[np.uint8] | NDArray[np.uint16] | Floats:
    """A grey image's own values. A mask in colours gives 0 and 255, and a photograph is refused."""
    with opened_image(file) as image:
        ImageOps.exif_transpose(image, in_place=True)
        if image.mode.startswith(("I", "F")) or image.mode == "L":
            return np.asarray(image)
        colours = np.asarray(image.convert("RGBA"))
    if colours[..., 3].min() == 255 and np.ptp(colours[..., :3], axis=2).max() <= _MOST_TINT_LEVELS:
        return np.ascontiguousarray(colours[..., 1])
    return read_mask(file) * np.uint8(255)


def _logit(probability: float) -> float:
    if not 0 < probability < 1:
        return LOGIT_LIMIT if probability else -LOGIT_LIMIT
    return max(-LOGIT_LIMIT, min(LOGIT_LIMIT, math.log(probability / (1 - probability))))

"""Drawn frames and a stand-in for the model that reads them, for testing the modes' own logic.

A polyp is a square with a blue channel of 255. One pixel holds the presence logit to report.
"""

from types import SimpleNamespace

import numpy as np

from polypengine.inference.passes import Output
from polypengine.inference.prediction import Prediction, quantised
from polypengine.inference.segmenter import Analysis
from polypengine.mast.settings import MastSettings
from polypengine.media.field_of_view import Box
from polypengine.media.frame_stats import LENGTH
from polypengine.models.header import ModelHeader

SIDE = 96
FIELD = Box(0, 0, SIDE, SIDE)
_LOOKS = np.random.default_rng(0).integers(-60, 60, (256, 64), np.int8)


def square(side, left=32):
    mask = np.zeros((SIDE, SIDE), bool)
    mask[32 : 32 + side, left : left + side] = True
    return mask


def picture(side=0, *, left=32, presence=6, view=0, look=255):
    """Frames of one ``view`` share a background, and polyps of one ``look`` share their tokens."""
    shades = np.random.default_rng(view).integers(40, 140, (8, 8), np.uint8)
    pixels = np.zeros((SIDE, SIDE, 3), np.uint8)
    pixels[..., 0], pixels[..., 1] = 200, shades.repeat(12, 0).repeat(12, 1)
    pixels[square(side, left), 0], pixels[square(side, left), 2] = look, 255
    pixels[0, 0, 2] = 100 + presence
    return pixels


class ScriptedSegmenter:
    """It counts its passes, and its screen misses polyps that are under 12 pixels wide."""

    header, batch_size, device_name = ModelHeader(MastSettings()), 1, "CPU"
    device = SimpleNamespace(type="cpu")

    def __init__(self):
        self.full, self.screened = 0, 0

    def analyse_many(self, frames, references, *, tokens=False, screen=False):
        self.screened += len(frames) * screen
        self.full += len(frames) * (not screen)
        return [self._analysis(field.crop(pixels), tokens, screen) for pixels, field in frames]

    def _analysis(self, pixels, tokens, screen):
        polyp = pixels[..., 2] == 255
        polyp &= not (screen and polyp.sum() < 12**2)
        prediction = Prediction(
            quantised(np.where(polyp, 6.0, -6.0)),
            np.zeros((3, 0, 0), np.uint8),
            FIELD,
            (SIDE, SIDE),
            np.full(LENGTH, 200, np.uint8),
            presence=int(pixels[0, 0, 2]) - 100 if polyp.any() else -6,
            tokens=_LOOKS[pixels[2::4, 2::4, 0]] if tokens else None,
        )
        return Analysis(prediction, None, None, None, Output(*[None] * 7))

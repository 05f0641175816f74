"""The two figures that are always reported together: Dice and false alarms."""

from dataclasses import dataclass

import numpy as np

from polypengine.arrays import Mask
from polypengine.inference.prediction import ALARM_SHARE


def dice(predicted: Mask, truth: Mask) -> float:
    total = np.count_nonzero(predicted) + np.count_nonzero(truth)
    return float(2 * np.count_nonzero(predicted & truth) / total) if total else 1.0


def is_alarm(predicted: Mask, picture_pixels: int) -> bool:
    """Whether a mask is large enough to count as a detection."""
    return bool(np.count_nonzero(predicted) > ALARM_SHARE * picture_pixels)


@dataclass
class Overlap:
    """Running totals for Dice, over frames that show a polyp, and false alarms, over the rest."""

    polyp_frames: int = 0
    polyp_free_frames: int = 0
    dice_sum: float = 0.0
    alarms: int = 0

    def add(self, predicted: Mask, truth: Mask, picture_pixels: int) -> None:
        """``picture_pixels`` is the area of the field of view."""
        if truth.any():
            self.polyp_frames += 1
            self.dice_sum += dice(predicted, truth)
        else:
            self.polyp_free_frames += 1
            self.alarms += is_alarm(predicted, picture_pixels)

    def figures(self) -> dict[str, float | None]:
        """A figure with no frames behind it is None."""
        free = self.polyp_free_frames
        return {
            "dice": self.dice_sum / self.polyp_frames if self.polyp_frames else None,
            "false_alarm_rate": self.alarms / free if free else None,
            "polyp_frames": self.polyp_frames,
            "polyp_free_frames": free,
        }

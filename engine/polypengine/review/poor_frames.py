"""Finds blurred, dark, frozen and out-of-body stretches, by simple rules on frame statistics."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from polypengine.arrays import Mask
from polypengine.inference.summary import FrameSummary
from polypengine.media.frame_stats import BRIGHTNESS, SHARPNESS, THUMBNAIL, TISSUE

POOR_KINDS = ("dark", "out_of_body", "frozen", "blurred")
# On the 0 to 255 scales of `frame_stats`. In a sample of training frames that show a polyp, every
# frame was above all three.
_MIN_BRIGHTNESS_LEVEL = 35
_MIN_SHARPNESS_LEVEL = 20
_MIN_TISSUE_LEVEL = 40
_SHORTEST_SECONDS = 1.0
_FURTHEST_SECONDS = 3.0
"""Samples further apart than this say nothing of the frames between them."""


class Stretch(NamedTuple):
    """A range of poor frames, including both ends. Its kind is one of `POOR_KINDS`."""

    kind: str
    first: int
    last: int


def poor_frame_flags(stats: NDArray[np.uint8]) -> dict[str, Mask]:
    """Which frames are dark, out of body or blurred. No frame is more than one of these."""
    dark = stats[:, BRIGHTNESS] < _MIN_BRIGHTNESS_LEVEL
    outside = ~dark & (stats[:, TISSUE] < _MIN_TISSUE_LEVEL)
    return {
        "dark": dark,
        "out_of_body": outside,
        "blurred": ~dark & ~outside & (stats[:, SHARPNESS] < _MIN_SHARPNESS_LEVEL),
    }


def poor_stretches(summary: FrameSummary, times: NDArray[np.float64]) -> list[Stretch]:
    known = np.flatnonzero(summary.quality)
    stats, close = summary.stats[known], np.diff(times[known]) <= _FURTHEST_SECONDS
    # The frames between two neighbouring samples are poor if both samples are, in the same way.
    gaps = {kind: found[:-1] & found[1:] & close for kind, found in poor_frame_flags(stats).items()}
    thumbnails = stats[:, THUMBNAIL].astype(np.int16)
    still = abs(np.diff(thumbnails, axis=0)).max(axis=1, initial=0) <= 1
    gaps["frozen"] = still & close & ~np.any(list(gaps.values()), axis=0)
    stretches = []
    for kind, holds in gaps.items():
        for start, stop in np.flatnonzero(np.diff(holds, prepend=False, append=False)).reshape(
            -1, 2
        ):
            first, last = int(known[start]), int(known[stop])
            drifted = kind == "frozen" and np.ptp(thumbnails[start : stop + 1], axis=0).max() > 3
            if times[last] - times[first] >= _SHORTEST_SECONDS and not drifted:
                # A frozen stretch's first frame is not poor: the endoscopist chose to freeze it.
                stretches.append(Stretch(kind, first + (kind == "frozen"), last))
    return sorted(stretches, key=lambda stretch: stretch.first)

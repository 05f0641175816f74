"""Groups detections over time into findings, from the frames that are analysed so far."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from polypengine.arrays import Mask
from polypengine.inference.summary import FrameSummary
from polypengine.media.frame_stats import SHARPNESS
from polypengine.review.poor_frames import poor_frame_flags

_GAP_SECONDS = 1.5
"""A polyp may be out of sight for this long within one finding."""
_UNSEEN_SECONDS = 6.0
"""Detections this far apart still join while nothing between them is analysed."""
_FLICKER_SECONDS = 0.5
"""Detections that last less than this are dropped."""


class Finding(NamedTuple):
    """A stretch in which the model detects what may be one lesion."""

    first: int
    last: int
    best: int
    """The frame that shows it best."""
    confidence: float
    """How steadily and confidently the model detects it, from 0 to 1. It is not a probability."""


def group_findings(
    summary: FrameSummary,
    times: NDArray[np.float64],
    cutoff: float,
    settled: Mask | None = None,
    *,
    stills: bool = False,
) -> list[Finding]:
    """In time order. Frames that are ``settled`` start no finding."""
    known = np.flatnonzero(summary.quality)
    poor = poor_frame_flags(summary.stats[known])
    seen = (summary.scores[known] > cutoff) & ~poor["dark"] & ~poor["out_of_body"]
    hits = np.flatnonzero(seen if settled is None else seen & ~settled[known])
    if not len(hits):
        return []
    at = times[known]
    # A sample stands for the time up to halfway to its neighbours.
    halves = np.diff(at, prepend=at[0], append=at[-1]).clip(max=1) / 2
    spans = halves[:-1] + halves[1:]
    apart = np.diff(at[hits])
    breaks = (apart > _UNSEEN_SECONDS) | ((apart > _GAP_SECONDS) & (np.diff(hits) > 1)) | stills
    findings = []
    for group in np.split(hits, np.flatnonzero(breaks) + 1):
        if not stills and spans[group].sum() < min(_FLICKER_SECONDS, times[-1] / 2):
            continue
        frames = known[group]
        certainty = summary.scores[frames] * (1 - summary.doubt[frames])
        size = np.prod(summary.boxes[frames, 2:] - summary.boxes[frames, :2], axis=1)
        suitability = (
            certainty
            * size**0.25
            * np.sqrt(summary.stats[frames, SHARPNESS].clip(1, 40).astype(float))
        )
        confidence = float(certainty.sum() / (group[-1] - group[0] + 1))
        findings.append(
            Finding(int(frames[0]), int(frames[-1]), int(frames[suitability.argmax()]), confidence)
        )
    return findings

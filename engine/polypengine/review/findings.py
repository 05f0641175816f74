"""Groups detections over time into findings, from the frames that are analysed so far."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from polypengine.arrays import Mask
from polypengine.inference.summary import FrameSummary
from polypengine.media.frame_stats import SHARPNESS
from polypengine.review.appearance import Appearance, changes
from polypengine.review.poor_frames import poor_frame_flags

GAP_SECONDS = 1.5
"""A polyp may be out of sight for this long within one finding."""
_UNSEEN_SECONDS = 6.0
"""Detections this far apart still join while nothing between them is analysed."""
_FLICKER_SECONDS = 0.5
"""Detections that last less than this are dropped."""
_DETECTED_SCORE = 0.5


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
    appearances: Mapping[int, Appearance] | None = None,
) -> list[Finding]:
    """In time order. Frames that are ``settled`` start no finding.

    With the frames' ``appearances``, a finding is split where what it follows plainly changes.
    """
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
    breaks = (apart > _UNSEEN_SECONDS) | ((apart > GAP_SECONDS) & (np.diff(hits) > 1)) | stills
    findings = []
    for group in np.split(hits, np.flatnonzero(breaks) + 1):
        if not stills and spans[group].sum() < min(_FLICKER_SECONDS, times[-1] / 2):
            continue
        frames = known[group]
        for part in _split(frames, times, appearances) if appearances else [frames]:
            findings.append(_finding(summary, part, int(part[0]), int(part[-1])))
    return findings


def finding_within(summary: FrameSummary, first: int, last: int) -> Finding:
    """The finding with these ends, whatever the model detects between them."""
    detected = first + np.flatnonzero(summary.scores[first : last + 1] > _DETECTED_SCORE)
    if not len(detected):
        return Finding(first, last, (first + last) // 2, 0.0)
    return _finding(summary, detected, first, last)


def _split(
    frames: NDArray[np.int64], times: NDArray[np.float64], appearances: Mapping[int, Appearance]
) -> list[NDArray[np.int64]]:
    known = np.array([index for index in frames.tolist() if index in appearances], np.int64)
    places = changes(np.array([appearances[index] for index in known.tolist()]), times[known])
    return np.split(frames, np.searchsorted(frames, known[places]))


def _finding(summary: FrameSummary, frames: NDArray[np.int64], first: int, last: int) -> Finding:
    """``frames`` are those between its ends in which the model detects something."""
    certainty = summary.scores[frames] * (1 - summary.doubt[frames])
    size = np.prod(summary.boxes[frames, 2:] - summary.boxes[frames, :2], axis=1)
    sharpness = summary.stats[frames, SHARPNESS].clip(1, 40).astype(float)
    best = frames[(certainty * size**0.25 * np.sqrt(sharpness)).argmax()]
    analysed = max(len(frames), np.count_nonzero(summary.quality[first : last + 1]))
    return Finding(first, last, int(best), float(certainty.sum() / analysed))

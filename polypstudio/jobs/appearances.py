"""The appearance of a recording's detections, read from the cached tokens on a worker."""

import time
from collections.abc import Callable, Sequence

import numpy as np

from polypengine.review.appearance import Appearance, appearance_of
from polypengine.review.findings import Finding
from polypstudio.predictions.analysed import AnalysedRecording

_SAMPLES_A_SECOND = 8
_TURN_SECONDS = 2.0
"""Reading stops after this long, so that its first results are used while the rest are read."""


class Appearances:
    """Each sampled frame's appearance. Other threads may look frames up in `known` at any time."""

    def __init__(self, analysed: AnalysedRecording) -> None:
        self.known: dict[int, Appearance] = {}
        self._cache = analysed.cache
        self._stride = max(1, round(analysed.recording.frame_rate / _SAMPLES_A_SECOND))

    def read(self, cutoff: float, findings: Sequence[Finding], report: Callable[[], None]) -> bool:
        """Add samples whose tokens are in the cache by now. False if there were none."""
        detected = self._cache.scores > cutoff
        sampled = np.arange(len(detected)) % self._stride == 0
        for finding in findings:  # a split between two samples is then put on its exact frame
            sampled[max(0, finding.first - self._stride) : finding.first] = True
        wanted = {*np.flatnonzero(detected & sampled).tolist()} - self.known.keys()
        count, deadline = len(self.known), time.monotonic() + _TURN_SECONDS
        for index in sorted(wanted.intersection(self._cache.tokens.frames()) if wanted else ()):
            report()
            prediction, tokens = self._cache.get(index), self._cache.tokens.get(index)
            if prediction is not None and tokens is not None:
                self.known[index] = appearance_of(prediction, tokens)
                if time.monotonic() > deadline:
                    break
        return len(self.known) > count

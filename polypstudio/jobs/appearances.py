"""The appearance of a recording's detections, read from the cached tokens on a worker."""

import time
from collections.abc import Callable, Mapping, Sequence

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

    def read(
        self,
        cutoff: float,
        findings: Sequence[Finding],
        report: Callable[[], None],
        deadline: float,
    ) -> bool:
        """Add samples whose tokens are in the cache by now. False if there were none."""
        detected = self._cache.scores > cutoff
        sampled = np.arange(len(detected)) % self._stride == 0
        for finding in findings:  # a split between two samples is then put on its exact frame
            sampled[max(0, finding.first - self._stride) : finding.first] = True
        wanted = {*np.flatnonzero(detected & sampled).tolist()} - self.known.keys()
        count = len(self.known)
        for index in sorted(wanted.intersection(self._cache.tokens.frames()) if wanted else ()):
            report()
            prediction, tokens = self._cache.get(index), self._cache.tokens.get(index)
            if prediction is not None and tokens is not None:
                self.known[index] = appearance_of(prediction, tokens)
                if time.monotonic() > deadline:
                    break
        return len(self.known) > count


def read_turn(
    files: Mapping[Appearances, Sequence[Finding]], cutoff: float, report: Callable[[], None]
) -> bool:
    """`Appearances.read` for each file with its findings, in order, for as long as a turn lasts."""
    deadline, has_read = time.monotonic() + _TURN_SECONDS, False
    for appearances, findings in files.items():
        has_read |= appearances.read(cutoff, findings, report, deadline)
    return has_read

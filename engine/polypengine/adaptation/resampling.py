"""Whether a difference between two models is more than chance, by resampling groups of frames."""

from collections.abc import Hashable, Sequence
from typing import NamedTuple

import numpy as np

from polypengine.adaptation.verdict import Outcome

_RESAMPLES = 2000
_FEWEST_RECORDINGS = 5
"""With fewer, blocks of frames are resampled in their place."""
_FEWEST_GROUPS = 4
_BETTER_SHARE = 0.85
"""A model is better if it wins in this share of the resamples."""
_WORSE_SHARE = 0.85


class Paired(NamedTuple):
    """Both models' values for one frame."""

    before: float
    after: float
    recording: Hashable
    block: Hashable
    """Frames that are close in time share this."""


def outcome(frames: Sequence[Paired], least: float, *, more_is_better: bool = True) -> Outcome:
    """A mean difference under ``least`` is too small to matter, however sure it is.

    Neighbouring frames are much alike, so whole recordings or blocks are drawn. Too few of those
    can show a model to be worse, but never better.
    """
    gains = np.array([one.after - one.before for one in frames]) * (1 if more_is_better else -1)
    if not len(gains) or abs(gains.mean()) < least:
        return Outcome.TOO_CLOSE
    by_recording = len({one.recording for one in frames}) >= _FEWEST_RECORDINGS
    numbers: dict[Hashable, int] = {}
    keys = (one.recording if by_recording else (one.recording, one.block) for one in frames)
    totals = np.bincount([numbers.setdefault(key, len(numbers)) for key in keys], gains)
    drawn = np.random.default_rng(0).choice(totals, (_RESAMPLES, len(totals))).sum(axis=1)
    if gains.mean() < 0:
        return Outcome.WORSE if (drawn < 0).mean() >= _WORSE_SHARE else Outcome.TOO_CLOSE
    is_sure = len(totals) >= _FEWEST_GROUPS and (drawn > 0).mean() >= _BETTER_SHARE
    return Outcome.BETTER if is_sure else Outcome.TOO_CLOSE

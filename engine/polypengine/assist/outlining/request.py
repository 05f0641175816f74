"""Everything that decides a lesion's outlines, apart from the recording itself."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from polypengine.arrays import Mask
from polypengine.masks.packing import PackedMask

_MOST_EXAMPLE_MASKS = 24
_MOST_EXAMPLE_ABSENCES = 8
_OPEN_ENDED_EXAMPLE_FRAMES = 50
"""With no passage, a frame without the lesion is an example if it is this near to one with it."""


@dataclass(frozen=True, eq=False)
class OutlineRequest:
    """One lesion's checked frames and passage. Each array has one value for each frame."""

    masks: Mapping[int, PackedMask]
    """The lesion's checked masks."""
    absent: Mask
    """The checked frames that do not show it."""
    closed: Mask
    """The frames that get no outline: all checked ones, and those that the reader may not see."""
    passage: Mask
    """Where a person said that the lesion is."""
    open_ended: bool = True
    """Whether it is also followed from checked masks outside the passage, until it has gone."""
    drawn: frozenset[int] = frozenset()
    """Those of `masks` that a person drew or corrected, which have the most to teach."""
    others: Mapping[int, tuple[PackedMask, ...]] = field(default_factory=dict)
    """Other lesions' masks, which this one keeps off."""
    stored: Mapping[int, PackedMask] = field(default_factory=dict)
    """Its unchecked masks so far. They never affect the new ones."""
    imported: frozenset[int] = frozenset()
    """Those of `stored` that came from a file. They stay where the lesion does not reach."""
    near: int | None = None
    first: Sequence[int] = ()
    """These frames come first, and then the rest by their distance from `near`."""
    sam_tracker: bool = False
    """Whether the user wants SAM's tracker to vote, even on a CPU."""

    def example_frames(self) -> list[int]:
        """The checked frames that the memory learns from, few and spread out, drawn ones first."""
        corrected = _spread(self.drawn & self.masks.keys(), _MOST_EXAMPLE_MASKS * 3 // 4)
        shown = _spread(self.masks, _MOST_EXAMPLE_MASKS, corrected)
        near = self.passage.copy()
        for index in self.masks:
            if not self.passage[index]:
                reach = _OPEN_ENDED_EXAMPLE_FRAMES
                near[max(0, index - reach) : index + reach + 1] = True
        absences = np.flatnonzero(self.absent & near).tolist()
        return [*shown, *_spread(absences, _MOST_EXAMPLE_ABSENCES)]


def _spread(frames: Iterable[int], count: int, chosen: Sequence[int] = ()) -> list[int]:
    """``chosen`` and more of the frames, each as far as can be from the rest, up to ``count``."""
    pool, picks = np.array(sorted(frames), np.int64), list(chosen)
    distances = np.full(len(pool), np.inf)
    for pick in picks:
        distances = np.minimum(distances, abs(pool - pick))
    while len(picks) < min(count, len(pool)):
        picks.append(int(pool[distances.argmax()]))
        distances = np.minimum(distances, abs(pool - picks[-1]))
    return picks

"""Where the timeline's rows lie. Its vertical axis is in units of the polyp score."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

PIXELS_A_UNIT = 46
SCORE_TOP = 1.08
_LANE_HEIGHT = 0.31
"""Enough for a name."""
_REVIEW_HEIGHT = 0.22
_GAP = 0.04
_MOST_LANES = 3


class Row(NamedTuple):
    """A band of the timeline."""

    bottom: float
    height: float

    @property
    def middle(self) -> float:
        return self.bottom + self.height / 2

    @property
    def top(self) -> float:
        return self.bottom + self.height

    def below(self, height: float) -> "Row":
        return Row(self.bottom - _GAP - height, height)

    def lane(self, number: int) -> "Row":
        """Counted from the top."""
        return Row(self.top - (number + 1) * _LANE_HEIGHT, _LANE_HEIGHT)


FILES_ROW = Row(SCORE_TOP + _GAP, _LANE_HEIGHT)
ANALYSED_ROW = Row(-0.08, 0.06)
FINDINGS_ROW = ANALYSED_ROW.below(_LANE_HEIGHT)


@dataclass(frozen=True)
class Rows:
    """The rows that a procedure needs. Those for files and tags show only if it has any."""

    has_files: bool = False
    lesion_lanes: int = 1
    tag_lanes: int = 0

    @property
    def lesions(self) -> Row:
        return FINDINGS_ROW.below(self.lesion_lanes * _LANE_HEIGHT)

    @property
    def tags(self) -> Row:
        return self.lesions.below(self.tag_lanes * _LANE_HEIGHT)

    @property
    def review(self) -> Row:
        return (self.tags if self.tag_lanes else self.lesions).below(_REVIEW_HEIGHT)

    @property
    def extent(self) -> tuple[float, float]:
        return self.review.bottom - _GAP, FILES_ROW.top + _GAP if self.has_files else SCORE_TOP

    def titles(self) -> list[tuple[float, str]]:
        return [
            *[(FILES_ROW.middle, "Files")] * self.has_files,
            (0.55, "Polyp score"),
            (FINDINGS_ROW.middle, "Findings"),
            (self.lesions.middle, "Lesions"),
            *[(self.tags.middle, "Tags")] * bool(self.tag_lanes),
            (self.review.middle, "Review"),
        ]


def lanes_of(tracks: Mapping[str, Sequence[range]], frame_count: int) -> dict[str, int]:
    """For each track, the first lane in which it covers no other, or else covers least."""
    taken, lanes = np.zeros((_MOST_LANES, frame_count), np.bool_), {}
    for key, runs in tracks.items():
        covered = [sum(lane[run.start : run.stop].sum() for run in runs) for lane in taken]
        lanes[key] = covered.index(min(covered))
        for run in runs:
            taken[lanes[key], run.start : run.stop] = True
    return lanes

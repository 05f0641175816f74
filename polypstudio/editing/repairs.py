"""Moving the ends of findings and passages, and cutting them in two."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from polypengine.review.findings import Finding
from polypstudio.editing.context import EditContext
from polypstudio.editing.mark_edit import (
    NO_DETECTIONS,
    UNMARKED,
    MarkEdit,
    ShownDetections,
    Span,
    runs_of,
)
from polypstudio.project.overview import Overview
from polypstudio.project.rows import PENDING, REJECTED, SIGHTED, Change, Mark, RecordingRow


def lesion_of(span: Span) -> str | None:
    return span.lesion if isinstance(span, Mark) else None


def is_rejected(span: Span) -> bool:
    return isinstance(span, Mark) and span.kind == REJECTED


def passages(
    row: RecordingRow, times: NDArray[np.float64], overview: Overview, reviewer: str
) -> list[Mark]:
    """Each lesion's marks, and the runs of its masks that touch none of them."""
    marked = [mark for mark in overview.policy.marks if mark.lesion]
    unmarked = [
        Mark(UNMARKED, row.uuid, SIGHTED, first, last, first, lesion, reviewer)
        for lesion in overview.lesions
        for first, last in runs_of(overview.frames_of(lesion), times, stills=bool(row.stills))
        if not any(m.lesion == lesion and m.first <= last and m.last >= first for m in marked)
    ]
    return sorted([*marked, *unmarked], key=lambda mark: mark.first)


@dataclass(frozen=True)
class End:
    """The first or the last frame of a span, and how far it can be moved."""

    span: Span
    is_first: bool
    neighbour: Span | None
    """The finding that this end touches. Its own end moves along, as the cut between them does."""
    allowed: range

    @classmethod
    def of(cls, span: Span, is_first: bool, findings: Sequence[Span], frame_count: int) -> Self:
        """A lesion's passage may grow over anything, and a waiting finding over other waiting ones.

        A rejection never grows over a finding, and leaves at least a frame of one that it touches.
        """
        outward = -1 if is_first else 1

        def far(one: Span) -> int:
            return one.first if is_first else one.last

        def near(one: Span) -> int:
            return one.last if is_first else one.first

        beyond = [one for one in findings if (near(one) - far(span)) * outward > 0]
        neighbour = next((one for one in beyond if near(one) == far(span) + outward), None)
        limits = [0 if is_first else frame_count - 1]
        for one in beyond:
            if one is neighbour:
                stays = is_rejected(span) or lesion_of(one) not in (None, lesion_of(span))
                limits += [far(one) - outward] * stays
            elif is_rejected(span) or (isinstance(span, Finding) and isinstance(one, Mark)):
                limits.append(near(one) - outward)
        low, high = (max(limits), span.last) if is_first else (span.first, min(limits))
        return cls(span, is_first, neighbour, range(low, high + 1))

    @property
    def frame(self) -> int:
        return self.span.first if self.is_first else self.span.last

    def nearest_allowed(self, frame: int) -> int:
        return min(max(frame, self.allowed[0]), self.allowed[-1])

    def extents(self, frame: int) -> dict[Span, range]:
        """The frames of the span and of its neighbour, with this end there. One may be empty."""
        frame, span, other = self.nearest_allowed(frame), self.span, self.neighbour
        found = {
            span: range(frame, span.last + 1) if self.is_first else range(span.first, frame + 1)
        }
        if other is not None:
            found[other] = (
                range(other.first, frame) if self.is_first else range(frame + 1, other.last + 1)
            )
        return found


def move_end(
    context: EditContext, end: End, frame: int, detections: ShownDetections = NO_DETECTIONS
) -> Change:
    frame, lesion = end.nearest_allowed(frame), lesion_of(end.span)
    tool = "move a lesion's end" if lesion else "move a finding's end"
    if frame == end.frame:
        return Change(tool, ())
    edit = MarkEdit(context, detections)
    taken = [(edit.take(span), frames) for span, frames in end.extents(frame).items()]
    moved, *_ = [edit.resize(mark, frames[0], frames[-1]) for mark, frames in taken if frames]

    def gives_way(other: Mark) -> bool:
        same_lesion = lesion is not None and other.lesion == lesion
        return (same_lesion or other.kind in (PENDING, REJECTED)) and context.reader.sees_mark(
            other
        )

    edit.make_room(moved, gives_way)
    return edit.change(tool, frame)


def cut(
    context: EditContext, span: Span, index: int, detections: ShownDetections = NO_DETECTIONS
) -> Change:
    """Both parts keep the verdict and the lesion. The second starts at ``index``."""
    assert span.first < index <= span.last
    edit = MarkEdit(context, detections)
    edit.cut(edit.take(span), index)
    return edit.change("cut a finding", index)

"""Changes to findings and passages, with all that must follow from them in the same change."""

import uuid
from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from polypengine.arrays import Mask
from polypengine.errors import UserError
from polypengine.inference.summary import FrameSummary
from polypengine.review.findings import GAP_SECONDS, Finding, finding_within
from polypstudio.editing.context import EditContext
from polypstudio.project.policy import VERDICT_MARGIN_SECONDS
from polypstudio.project.rows import PENDING, Change, Lesion, Mark, RowChange, State

Span: TypeAlias = Finding | Mark
"""A finding that awaits its verdict, a finding that has one, or a lesion's passage."""

UNMARKED = ""
"""The `uuid` of a passage that is only a run of masks. It is stored once it is changed."""


class ShownDetections(NamedTuple):
    """What the model has found in the recording, as the user sees it."""

    waiting: Sequence[Finding] = ()
    summary: FrameSummary | None = None


NO_DETECTIONS = ShownDetections()


def new_mark(
    context: EditContext, kind: str, first: int, last: int, best: int, lesion: str | None = None
) -> Mark:
    return Mark(
        str(uuid.uuid4()), context.row.uuid, kind, first, last, best, lesion, context.reviewer
    )


def has_record(lesion: Lesion) -> bool:
    return lesion != Lesion(lesion.uuid, lesion.recording, lesion.number, lesion.colour)


def runs_of(
    frames: Collection[int], times: NDArray[np.float64], *, stills: bool
) -> list[tuple[int, int]]:
    """The first and last frame of each run. Gaps are bridged as they are in a finding."""
    ordered = np.array(sorted(frames), np.int64)
    apart = (np.diff(times[ordered]) > GAP_SECONDS) & (np.diff(ordered) > 1)
    runs = np.split(ordered, np.flatnonzero(apart | stills) + 1)
    return [(int(run[0]), int(run[-1])) for run in runs if len(run)]


class MarkEdit:
    """A recording's marks while they are being changed. `change` gives the result."""

    def __init__(self, context: EditContext, detections: ShownDetections = NO_DETECTIONS) -> None:
        self._context, self._summary = context, detections.summary
        self._stored = {mark.uuid: mark for mark in context.project.marks(context.row.uuid)}
        self._marks = dict(self._stored)
        self._earlier = [*self._stored.values()]
        """The marks as they were, with the unmarked passages that this edit has taken."""
        pending = {(mark.first, mark.last) for mark in self._earlier if mark.kind == PENDING}
        self._unstored = [one for one in detections.waiting if one[:2] not in pending]
        self.new_lesions: list[Lesion] = []

    def take(self, span: Span) -> Mark:
        """The mark that stands for a span, which is added if there is none."""
        if isinstance(span, Finding):
            self._unstored = [one for one in self._unstored if one[:2] != span[:2]]
            for mark in self._marks.values():
                if (mark.kind, mark.first, mark.last) == (PENDING, span.first, span.last):
                    return self.put(replace(mark, best=span.best))
            return self.put(new_mark(self._context, PENDING, span.first, span.last, span.best))
        if span.uuid == UNMARKED:
            self._earlier.append(span)
            return self.put(replace(span, uuid=str(uuid.uuid4())))
        if span.uuid not in self._marks:
            raise UserError("That finding has changed meanwhile, so nothing was done to it.")
        return self._marks[span.uuid]

    def put(self, mark: Mark) -> Mark:
        self._marks[mark.uuid] = mark
        return mark

    def resize(self, mark: Mark, first: int, last: int) -> Mark:
        best = mark.best
        if not first <= best <= last:
            summary = self._summary
            best = finding_within(summary, first, last).best if summary else (first + last) // 2
        return self.put(replace(mark, first=first, last=last, best=best))

    def cut(self, mark: Mark, index: int) -> tuple[Mark, Mark]:
        """Make two of it. The second starts at ``index``."""
        second = replace(mark, uuid=str(uuid.uuid4()))
        return self.resize(mark, mark.first, index - 1), self.resize(second, index, mark.last)

    def part(self, mark: Mark, frames: range) -> Mark:
        """Cut off what lies outside these frames, and return the rest."""
        if mark.first < frames.start:
            mark = self.cut(mark, frames.start)[1]
        return self.cut(mark, frames.stop)[0] if mark.last >= frames.stop else mark

    def make_room(self, mark: Mark, gives_way: Callable[[Mark], bool]) -> None:
        """Take this mark's frames away from the other marks that give way to it."""
        self._keep_neighbours(mark)
        for other in [*self._marks.values()]:
            overlaps = other.first <= mark.last and other.last >= mark.first
            if overlaps and other.uuid != mark.uuid and gives_way(other):
                del self._marks[self.part(other, range(mark.first, mark.last + 1)).uuid]

    def change(self, tool: str, frame: int) -> Change:
        for mark in [one for one in self._marks.values() if one != self._stored.get(one.uuid)]:
            self._keep_neighbours(mark)
            if mark.kind != PENDING:
                self.make_room(mark, lambda other: other.kind == PENDING)
        row_changes = [RowChange(None, lesion) for lesion in self.new_lesions]
        for key in self._stored | self._marks:
            if self._stored.get(key) != self._marks.get(key):
                row_changes.append(RowChange(self._stored.get(key), self._marks.get(key)))
        touched = (row for pair in row_changes for row in pair if isinstance(row, Mark))
        lesions = {mark.lesion for mark in (*touched, *self._earlier[len(self._stored) :])}
        row_changes += self._frame_changes(sorted(filter(None, lesions)))
        return Change(tool, tuple(row_changes), self._context.row.uuid, frame)

    def _keep_neighbours(self, mark: Mark) -> None:
        """Store the waiting findings next to a mark, since its margin would swallow their ends."""
        times = self._context.recording.times
        for one in [] if self._context.row.stills else [*self._unstored]:
            gap = max(times[one.first] - times[mark.last], times[mark.first] - times[one.last])
            if gap <= VERDICT_MARGIN_SECONDS and one in self._unstored:
                self._keep_neighbours(self.take(one))

    def _frame_changes(self, lesions: Sequence[str]) -> list[RowChange]:
        """Unchecked masks go with the frames that a passage loses.

        In the frames that it gains, a "no polyp" that was given in bulk is taken back.
        """
        project, recording = self._context.project, self._context.row.uuid
        policy, row_changes = self._context.policy(), []
        propagated = policy.in_states(State.PROPAGATED)
        gained, dropped = np.zeros(len(propagated), np.bool_), []
        for key in lesions:
            before = self._covered([m for m in self._earlier if m.uuid != UNMARKED], key)
            after = self._covered(self._marks.values(), key)
            masks = project.lesion_masks(key, recording)
            gained |= after & ~before
            lost = self._lost(self._covered(self._earlier, key), after, [m.frame for m in masks])
            unchecked = [row for row in masks if lost[row.frame] and propagated[row.frame]]
            dropped += unchecked
            lesion = project.lesion(key)
            elsewhere = project.shows_in(key) - {recording}
            is_left = after.any() or len(unchecked) < len(masks) or elsewhere
            if lesion and not is_left and not has_record(lesion):
                row_changes.append(RowChange(lesion, None))
        row_changes += [RowChange(row, None) for row in dropped]
        gone = {(row.frame, row.lesion) for row in dropped}
        for index in sorted({row.frame for row in dropped}):
            if all((index, row.lesion) in gone for row in project.mask_rows(recording, index)):
                row_changes.append(RowChange(project.frame(recording, index), None))
        if len(frames := np.flatnonzero(gained)):
            for frame in project.frames(recording, range(int(frames[0]), int(frames[-1]) + 1)):
                if gained[frame.frame] and policy.reverts_when_lesion_marked(frame):
                    row_changes.append(RowChange(frame, None))
        return row_changes

    def _covered(self, marks: Collection[Mark], lesion: str) -> Mask:
        covered = np.zeros(self._context.row.frame_count, np.bool_)
        for mark in marks:
            if mark.lesion == lesion:
                covered[mark.frames] = True
        return covered

    def _lost(self, before: Mask, after: Mask, masked: Sequence[int]) -> Mask:
        """The frames that left a passage, and the runs of masks that stuck out beyond them."""
        lost = before & ~after
        outside = [index for index in masked if not (before[index] or after[index])]
        kept = np.cumsum(after)
        times, stills = self._context.recording.times, bool(self._context.row.stills)
        for first, last in runs_of(
            [*np.flatnonzero(lost).tolist(), *outside], times, stills=stills
        ):
            for side in np.unique(kept[first : last + 1]):  # a run ends at a passage that stays
                piece = np.flatnonzero((kept[first : last + 1] == side) & ~after[first : last + 1])
                lost[first + piece] = lost[first + piece].any()
        return lost

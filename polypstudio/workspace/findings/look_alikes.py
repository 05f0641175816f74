"""Judging together the waiting findings that look like a rejected one. None is ever hidden."""

from dataclasses import dataclass

import numpy as np
from psygnal import Signal

from polypengine.arrays import Picture
from polypengine.progress import OnProgress, Progress
from polypengine.review.findings import Finding
from polypstudio.editing.mark_edit import Span
from polypstudio.formatting import counted
from polypstudio.jobs.thumbnails import thumbnail
from polypstudio.project.rows import REJECTED, Change, Mark
from polypstudio.workspace.findings.review import FindingReview
from polypstudio.workspace.state import WorkspaceState
from polypstudio.workspace.summary import ReviewSummary

_FINDINGS_AT_ONCE = 4
"""No more are compared than fit on the screen together, so that each one is seen."""
_PICTURES_EACH = 3
_PICTURE_HEIGHT = 256


@dataclass(frozen=True)
class Comparison:
    """A rejected finding and some that look like it, with pictures from each one's whole length."""

    rejected: Mark
    findings: tuple[Finding, ...]
    pictures: dict[Span, list[Picture]]
    more: int
    """How many further findings look like it, and wait for the next comparison."""


class LookAlikes:
    """The group of look-alikes that is on offer, and the commands that show and reject it."""

    opened = Signal(Comparison)

    def __init__(
        self, state: WorkspaceState, summary: ReviewSummary, findings: FindingReview
    ) -> None:
        self._state, self._summary, self._findings = state, summary, findings
        self._latest = ""
        """The mark of the latest rejection."""
        self._spared: set[int] = set()
        """A frame of each finding that the user took out of a group. It is not offered again."""
        state.recording_changed.connect(self._reset)
        state.changed.connect(self._note_rejection)
        findings.rejected.connect(self._announce)

    def group(self) -> tuple[Mark, list[Finding]] | None:
        """That of the latest rejection, or else the one that the chosen finding is in."""
        listed, alike = self._findings.listed(), self._summary.lists.like_rejected
        rejected = {
            one.uuid: one for one in listed if isinstance(one, Mark) and one.kind == REJECTED
        }
        offered = [
            one
            for one in listed
            if isinstance(one, Finding)
            and one in alike
            and not any(one.first <= frame <= one.last for frame in self._spared)
        ]
        chosen = self._findings.chosen()
        for key in (self._latest, *(key for one in offered if one in chosen for key in alike[one])):
            if key in rejected and (members := [one for one in offered if key in alike[one]]):
                return rejected[key], members
        return None

    async def compare(self) -> None:
        await self._summary.fresh()
        if (group := self.group()) is None:
            self._state.hint.emit("No waiting finding looks like the one that you rejected")
            return
        self._state.playback.pause()
        analysed, (rejected, members) = self._state.require_recording().analysed, group
        shown, cutoff = members[:_FINDINGS_AT_ONCE], self._state.settings.overlay.cutoff

        def work(on_progress: OnProgress) -> dict[Span, list[Picture]]:
            pictures: dict[Span, list[Picture]] = {}
            spans: list[Span] = [rejected, *shown]
            with analysed.recording.reader() as reader:
                for one in spans:
                    on_progress(Progress("Reading frames", len(pictures), len(spans)))
                    scores = analysed.cache.scores[one.first : one.last + 1]
                    detected = (one.first + np.flatnonzero(scores > cutoff)).tolist() or [one.best]
                    thirds = np.array_split(detected, min(_PICTURES_EACH, len(detected)))
                    pictures[one] = [
                        thumbnail(analysed, reader, int(index), _PICTURE_HEIGHT)
                        for index in (one.best if one.best in t else t[len(t) // 2] for t in thirds)
                    ]
            return pictures

        pictures = await self._state.run("Reading the findings", work)
        self.opened.emit(Comparison(rejected, (*shown,), pictures, len(members) - len(shown)))

    async def reject(self, comparison: Comparison, ticked: list[Finding]) -> None:
        """Reject the ticked findings, with the frames that they had when they were shown."""
        self._spared.update(one.best for one in comparison.findings if one not in ticked)
        if ticked:
            await self._findings.reject_these(ticked)
        self._latest = comparison.rejected.uuid
        self._findings.chosen_changed.emit()
        if comparison.more and self.group():
            await self.compare()

    def _reset(self) -> None:
        self._latest, self._spared = "", set()

    def _note_rejection(self, change: Change) -> None:
        for before, after in change.row_changes if Mark in change.kinds else ():
            was_rejected = isinstance(before, Mark) and before.kind == REJECTED
            if isinstance(after, Mark) and after.kind == REJECTED and not was_rejected:
                self._latest = after.uuid

    def _announce(self) -> None:
        if (group := self.group()) and group[0].uuid == self._latest:
            count = len(group[1])
            self._state.hint.emit(
                f"{counted(count, 'more finding')} {'looks' if count == 1 else 'look'} like the "
                "rejected one. Shift+Del compares them"
            )

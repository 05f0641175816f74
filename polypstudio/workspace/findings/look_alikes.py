"""Judging together the waiting findings that look like a rejected one. None is ever hidden."""

from dataclasses import dataclass

import numpy as np
from psygnal import Signal

from polypengine.arrays import Picture
from polypengine.progress import OnProgress, Progress
from polypengine.review.findings import Finding
from polypstudio.editing.repairs import is_rejected
from polypstudio.formatting import counted
from polypstudio.jobs.thumbnails import thumbnail
from polypstudio.project.rows import REJECTED, Change, Mark
from polypstudio.workspace.findings.review import FindingReview
from polypstudio.workspace.findings.verdicts import Verdicts
from polypstudio.workspace.opened import OpenRecording
from polypstudio.workspace.procedure.spans import Located
from polypstudio.workspace.state import WorkspaceState
from polypstudio.workspace.summary import ReviewSummary

_FINDINGS_AT_ONCE = 4
"""No more are compared than fit on the screen together, so that each one is seen."""
_PICTURES_EACH = 3
_PICTURE_HEIGHT = 256


@dataclass(frozen=True)
class LookAlikeGroup:
    """A rejected finding and some that look like it, with pictures from each one's whole length."""

    rejected: Located
    findings: tuple[Located, ...]
    pictures: dict[Located, list[Picture]]
    more: int
    """How many further findings look like it, and wait for the next comparison."""


class LookAlikes:
    """The group of look-alikes that is on offer, and the commands that show and reject it."""

    opened = Signal(LookAlikeGroup)

    def __init__(
        self,
        state: WorkspaceState,
        summary: ReviewSummary,
        findings: FindingReview,
        verdicts: Verdicts,
    ) -> None:
        self._verdicts = verdicts
        self._state, self._summary, self._findings = state, summary, findings
        self._latest = ""
        """The mark of the latest rejection."""
        self._spared: set[int] = set()
        """A position in each finding that the user took out of a group. It is not offered again."""
        state.procedure_changed.connect(self._reset)
        state.changed.connect(self._note_rejection)
        verdicts.rejected.connect(self._announce)

    def group(self) -> tuple[Located, list[Located]] | None:
        """That of the latest rejection, or else the one that the chosen finding is in."""
        located = [one for one in self._findings.located() if isinstance(one.file, OpenRecording)]
        rejected = {_key(one): one for one in located if is_rejected(one.span)}
        offered = {
            one: alike
            for one in located
            if isinstance(one.span, Finding)
            and (alike := self._summary.lists_of(one.file).like_rejected.get(one.span))
            and not any(one.first <= position <= one.last for position in self._spared)
        }
        chosen = self._findings.chosen()
        for key in (self._latest, *(key for one in chosen for key in offered.get(one, ()))):
            if key in rejected and (members := [one for one in offered if key in offered[one]]):
                return rejected[key], members
        return None

    async def compare(self) -> None:
        await self._summary.fresh()
        if (group := self.group()) is None:
            self._state.hint.emit("No waiting finding looks like the one that you rejected")
            return
        self._state.playback.pause()
        rejected, members = group
        shown, cutoff = members[:_FINDINGS_AT_ONCE], self._state.settings.overlay.cutoff

        def work(on_progress: OnProgress) -> dict[Located, list[Picture]]:
            pictures: dict[Located, list[Picture]] = {}
            for one in (rejected, *shown):
                on_progress(Progress("Reading frames", len(pictures), 1 + len(shown)))
                pictures[one] = _pictures(one, cutoff)
            return pictures

        pictures = await self._state.run("Reading the findings", work)
        self.opened.emit(LookAlikeGroup(rejected, (*shown,), pictures, len(members) - len(shown)))

    async def reject(self, comparison: LookAlikeGroup, ticked: list[Located]) -> None:
        """Reject the ticked findings, with the frames that they had when they were shown."""
        self._spared.update(one.best for one in comparison.findings if one not in ticked)
        if ticked:
            await self._verdicts.reject_these(ticked)
        self._latest = _key(comparison.rejected)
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
        if (group := self.group()) and _key(group[0]) == self._latest:
            count = len(group[1])
            self._state.hint.emit(
                f"{counted(count, 'more finding')} {'looks' if count == 1 else 'look'} like the "
                "rejected one. Shift+Del compares them"
            )


def _key(rejected: Located) -> str:
    assert isinstance(rejected.span, Mark)
    return rejected.span.uuid


def _pictures(finding: Located, cutoff: float) -> list[Picture]:
    file, span = finding
    assert isinstance(file, OpenRecording)
    scores = file.analysed.cache.scores[span.first : span.last + 1]
    detected = (span.first + np.flatnonzero(scores > cutoff)).tolist() or [span.best]
    parts = np.array_split(detected, min(_PICTURES_EACH, len(detected)))
    frames = [span.best if span.best in part else int(part[len(part) // 2]) for part in parts]
    with file.recording.reader() as reader:
        return [thumbnail(file.analysed, reader, index, _PICTURE_HEIGHT) for index in frames]

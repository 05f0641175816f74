"""Going through a recording by its findings and its queue, rather than frame by frame."""

from collections.abc import Callable, Sequence
from typing import TypeAlias

from psygnal import Signal

from polypengine.review.findings import Finding
from polypstudio.editing import marks
from polypstudio.project.rows import ACCEPTED, REJECTED, Change, Mark
from polypstudio.workspace.selection import Selection
from polypstudio.workspace.state import WorkspaceState
from polypstudio.workspace.summary import ReviewSummary

ListedFinding: TypeAlias = Finding | Mark
"""A finding, before or after its verdict."""

_LOOP_MARGIN_SECONDS = 0.5


class FindingReview:
    """The findings that are chosen in the gallery, and the commands that judge them."""

    chosen_changed = Signal()

    def __init__(
        self,
        state: WorkspaceState,
        selection: Selection,
        summary: ReviewSummary,
        open_sheet: Callable[[str], bool],
    ) -> None:
        """``open_sheet`` shows a lesion's sheet, and says whether it had anything to check."""
        self._open_sheet = open_sheet
        self._state, self._selection, self._summary = state, selection, summary
        self._playback, self._suggested = state.playback, -1
        self._anchors: list[int] = []
        """A frame of each chosen finding, which still identifies it after it has grown."""
        state.recording_changed.connect(lambda: self.choose([]))

    def listed(self) -> list[ListedFinding]:
        if (current := self._state.current) is None:
            return []
        policy, waiting = current.policy, self._summary.lists.findings
        found: list[ListedFinding] = [m for m in policy.marks if m.kind in (ACCEPTED, REJECTED)]
        found += [one for one in waiting if not policy.marks_at(one.best, ACCEPTED, REJECTED)]
        return sorted(found, key=lambda one: one.first)

    def chosen(self) -> list[ListedFinding]:
        return [f for f in self.listed() if any(f.first <= a <= f.last for a in self._anchors)]

    def choose(self, findings: Sequence[ListedFinding]) -> None:
        self._anchors = [one.best for one in findings]
        if len(findings) == 1:
            self._playback.seek(findings[0].best)
        self.chosen_changed.emit()

    async def next_finding(self) -> None:
        """Loop the next one that awaits a verdict, going round at the end."""
        waiting = (await self._summary.fresh()).findings
        if not waiting:
            self._playback.pause()
            self.choose([])
            self._state.hint.emit("No finding awaits a verdict")
            return
        after = max(self._anchors, default=-1)
        finding = next((one for one in waiting if one.first > after), waiting[0])
        self.choose([finding])
        self._playback.loop(self._around(finding))

    def toggle_loop(self) -> None:
        if self._playback.playing:
            self._playback.pause()
        elif findings := self._to_judge():
            self._playback.loop(self._around(findings[0]))

    async def accept(self) -> None:
        if findings := self._to_judge():
            await self._judge(marks.accept(self._selection.context(), findings))

    async def accept_as_earlier(self) -> None:
        """As another view of the selected lesion, or else of the last one seen before it."""
        if findings := self._to_judge():
            context, first = self._selection.context(), findings[0].first
            spans = context.project.spans(context.row.uuid)
            ends = {key: min(span[1], first) for key, span in spans.items() if span[0] < first}
            if lesion := context.selected or max(ends, key=ends.__getitem__, default=None):
                await self._judge(marks.accept(context, findings, lesion))
            else:
                self._state.hint.emit("There is no earlier lesion")

    async def reject(self) -> None:
        if findings := self._to_judge():
            await self._judge(marks.reject(self._selection.context(), findings))

    async def next_in_queue(self) -> None:
        """Go to the frame most worth a look, or past a suggested one that was left alone."""
        queue = (await self._summary.fresh()).queue
        if not queue:
            self._state.hint.emit("Nothing in the analysed frames needs a look")
            return
        frames = [one.frame for one in queue]
        left_alone = self._suggested == self._playback.index and self._suggested in frames
        suggestion = queue[(frames.index(self._suggested) + 1) % len(queue) if left_alone else 0]
        self._suggested = suggestion.frame
        self._playback.seek(suggestion.frame)
        self._state.hint.emit(suggestion.reason)

    def _to_judge(self) -> list[ListedFinding]:
        """Several that are chosen, or else the one in view, so that none is judged unseen."""
        chosen, index = self.chosen(), self._playback.index
        if len(chosen) > 1 or (chosen and index in self._around(chosen[0])):
            return chosen
        here = [one for one in self.listed() if one.first <= index <= one.last]
        if not here:
            self._state.hint.emit("No finding here. J goes to the next")
        return here[:1]

    async def _judge(self, change: Change) -> None:
        if await self._state.do(change) and change.frame is not None:
            self._anchors = [change.frame]
            marked = (mark for _, mark in change.row_changes if isinstance(mark, Mark))
            lesion = next((mark.lesion for mark in marked if mark.kind == ACCEPTED), None)
            stills = self._state.require_recording().row.stills
            if stills or lesion is None or not self._open_sheet(lesion):
                await self.next_finding()

    def _around(self, finding: ListedFinding) -> range:
        recording = self._state.require_recording().recording
        margin = 0 if recording.stills else round(_LOOP_MARGIN_SECONDS * recording.frame_rate)
        return range(max(0, finding.first - margin), min(len(recording), finding.last + margin + 1))

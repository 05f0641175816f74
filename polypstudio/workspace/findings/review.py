"""Going through a recording by its findings and its queue, rather than frame by frame."""

from collections.abc import Callable, Sequence

from psygnal import Signal

from polypengine.review.findings import GAP_SECONDS, Finding
from polypstudio.editing import marks, repairs
from polypstudio.editing.mark_edit import Detections, Span
from polypstudio.editing.repairs import is_rejected, lesion_of
from polypstudio.formatting import counted
from polypstudio.project.rows import ACCEPTED, REJECTED, Change, Lesion, Mark, MaskRow
from polypstudio.workspace.opened import OpenRecording
from polypstudio.workspace.selection import Selection
from polypstudio.workspace.state import WorkspaceState
from polypstudio.workspace.summary import ReviewSummary

_LOOP_MARGIN_SECONDS = 0.5
_NO_FINDING = "No finding here. J goes to the next"


class FindingReview:
    """The findings that are chosen in the gallery, and the commands that judge them."""

    chosen_changed = Signal()
    rejected = Signal()
    """A rejection is stored, and the next finding is in view."""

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

    def listed(self) -> list[Span]:
        if (current := self._state.current) is None:
            return []
        policy, waiting = current.policy, self._summary.lists.findings
        found: list[Span] = [m for m in policy.marks if m.kind in (ACCEPTED, REJECTED)]
        # The lists are a moment behind each change.
        judged = policy.marked(ACCEPTED, REJECTED)
        found += [one for one in waiting if not judged[one.best]]
        return sorted(found, key=lambda one: one.first)

    def chosen(self) -> list[Span]:
        listed = self.listed()
        anchored = [self._holding(index, listed) for index in self._anchors]
        return [one for one in listed if one in anchored]

    def choose(self, findings: Sequence[Span]) -> None:
        self._anchors = [one.best for one in findings]
        if len(findings) == 1:
            self._playback.seek(findings[0].best)
        self.chosen_changed.emit()

    def choose_at(self, index: int) -> None:
        """Choose the finding that holds this frame, and leave the picture as it is."""
        self._anchors = [index]
        self.chosen_changed.emit()

    def passages(self) -> list[Mark]:
        current = self._state.current
        return repairs.passages(self._selection.context(), current.overview) if current else []

    def detections(self) -> Detections:
        waiting = [one for one in self.listed() if isinstance(one, Finding)]
        return Detections(waiting, self._state.require_recording().summary)

    def suggested_lesion(self, finding: Span) -> Lesion | None:
        """The lesion that a waiting finding looks like, unless the user has selected another."""
        key = self._summary.lists.same_lesion.get(finding) if isinstance(finding, Finding) else None
        if key is None or self._selection.lesion not in (None, key):
            return None
        return self._state.require_recording().overview.lesions.get(key)

    def in_view(self) -> list[Span]:
        """Several that are chosen, or else the one in view, so that none is judged unseen."""
        chosen, index = self.chosen(), self._playback.index
        if len(chosen) > 1 or (chosen and index in self._around(chosen[0])):
            return chosen
        return [here] if (here := self._holding(index, self.listed())) else []

    async def next_finding(self) -> None:
        """Loop the next one that awaits a verdict, going round at the end.

        After a verdict on a later part of a finding, the part before it comes next.
        """
        waiting = (await self._summary.fresh()).findings
        if not waiting:
            self._playback.pause()
            self.choose([])
            self._state.hint.emit("No finding awaits a verdict")
            return
        recording, after = self._state.require_recording().recording, max(self._anchors, default=-1)
        times, judged = recording.times, [one for one in self.chosen() if isinstance(one, Mark)]
        candidates = [one for one in waiting if one.first > after]
        if judged and not recording.stills:
            start = times[judged[0].first]
            earlier = [one for one in waiting if 0 < start - times[one.last] <= GAP_SECONDS]
            candidates = earlier[-1:] or candidates
        if judged and lesion_of(judged[0]) == self._selection.lesion:
            self._selection.select(None)  # its sheet selected it, and it must not claim the next
        self._present((candidates or waiting)[0])

    def toggle_loop(self) -> None:
        if self._playback.playing:
            self._playback.pause()
        elif findings := self.in_view():
            self._playback.loop(self._around(findings[0]))
        else:
            self._state.hint.emit(_NO_FINDING)

    async def accept(self) -> None:
        findings, part = self._to_judge()
        if findings:
            await self._accept(findings, part, None)

    async def accept_as_earlier(self) -> None:
        """As another view of the selected lesion, the suggested one, or the last one before it."""
        findings, part = self._to_judge()
        if findings:
            context, first = self._selection.context(), findings[0].first
            spans = context.project.spans(context.row.uuid)
            ends = {key: min(span[1], first) for key, span in spans.items() if span[0] < first}
            likely = self.suggested_lesion(findings[0]) if len(findings) == 1 else None
            last_seen = max(ends, key=ends.__getitem__, default=None)
            if lesion := context.selected or (likely.uuid if likely else last_seen):
                await self._accept(findings, part, lesion)
            else:
                self._state.hint.emit("There is no earlier lesion")

    async def reject(self) -> None:
        """With a stretch selected, only that part of a finding or of a lesion's passage."""
        findings, part = self._to_judge(self.passages())
        if findings:
            await self.reject_these(findings, part)

    async def reject_these(self, findings: Sequence[Span], part: range | None = None) -> None:
        context, lesion = self._selection.context(), lesion_of(findings[0])
        change = marks.reject(context, findings, part=part, detections=self.detections())
        if not await self._state.do(change):
            return
        if part and isinstance(findings[0], Mark):
            self._selection.set_stretch(None)
            self.choose([])
            frames = range(
                max(part.start, findings[0].first), min(part.stop, findings[-1].last + 1)
            )
            note = masks_note(self._state.require_recording(), change, lesion, frames)
            self._state.hint.emit(f"Rejected {counted(len(frames), 'frame')}{note}")
        else:
            self._conclude(change, part)
            await self.next_finding()
        self.rejected.emit()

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

    def _holding(self, index: int, listed: Sequence[Span]) -> Span | None:
        """Where lesions overlap, the one that this frame stands for, or else the selected one."""

        def rank(one: Span) -> tuple[bool, bool, int]:
            is_selected = lesion_of(one) == (self._selection.lesion or "")
            return one.best != index, not is_selected, one.last - one.first

        return min(
            (one for one in listed if one.first <= index <= one.last), key=rank, default=None
        )

    def _to_judge(self, passages: Sequence[Mark] = ()) -> tuple[list[Span], range | None]:
        """The findings that a verdict is for, and the selected stretch if it is for that part.

        A stretch that touches no finding is taken from the ``passages``.
        """
        findings, part = self.in_view(), self._selection.stretch

        def touched(spans: Sequence[Span]) -> list[Span]:
            return [
                one for one in spans if part and one.first < part.stop and one.last >= part.start
            ]

        if part and len(findings) < 2 and (self._playback.index in part or touched(findings)):
            findings = touched(self.listed())
            findings = (
                [one for one in findings if not is_rejected(one)] or touched(passages) or findings
            )
            if len({lesion_of(one) or one for one in findings}) > 1:
                self._state.hint.emit("The stretch touches several findings. Select part of one")
                return [], None
        else:
            part = None
        if not findings:
            self._state.hint.emit(_NO_FINDING)
        return findings, part

    async def _accept(
        self, findings: Sequence[Span], part: range | None, lesion: str | None
    ) -> None:
        context, detections = self._selection.context(), self.detections()
        change = marks.accept(context, findings, lesion, part=part, detections=detections)
        if not await self._state.do(change):
            return
        self._conclude(change, part)
        accepted = self._state.require_recording().policy.marks_at(change.frame or 0, ACCEPTED)
        changed = {after for _, after in change.row_changes}
        lesion = next((mark.lesion for mark in accepted if mark in changed), None)
        if context.row.stills or lesion is None or not self._open_sheet(lesion):
            await self.next_finding()

    def _conclude(self, change: Change, part: range | None) -> None:
        if part:
            self._selection.set_stretch(None)
        self._anchors = [change.frame or 0]

    def _present(self, finding: Finding) -> None:
        self.choose([finding])
        self._playback.loop(self._around(finding))
        if lesion := self.suggested_lesion(finding):
            self._state.hint.emit(f"Another view of {lesion.name}? Shift+Y says yes")

    def _around(self, finding: Span) -> range:
        """The finding with a margin, which stops short of the findings either side."""
        recording, others = self._state.require_recording().recording, self.listed()
        margin = 0 if recording.stills else round(_LOOP_MARGIN_SECONDS * recording.frame_rate)
        starts = [one.last + 1 for one in others if one.last < finding.first]
        stops = [one.first for one in others if one.first > finding.last]
        return range(
            max(0, finding.first - margin, *starts),
            min(len(recording), finding.last + margin + 1, *stops),
        )


def masks_note(current: OpenRecording, change: Change, lesion: str | None, lost: range) -> str:
    """Sentences to append, on what became of a lesion's masks when its passage ``lost`` frames."""
    dropped = sum(isinstance(old, MaskRow) and new is None for old, new in change.row_changes)
    masked = current.overview.frames_of(lesion) if lesion else set()
    checked = sum(bool(current.policy.checked[index]) for index in masked if index in lost)
    notes = [f". {counted(dropped, 'unchecked mask')} removed"] * bool(dropped)
    return "".join(notes + [f". {counted(checked, 'checked frame')} kept"] * bool(checked))

"""Accepting and rejecting findings, in whichever files of the procedure they lie."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from psygnal import Signal

from polypstudio.editing import marks
from polypstudio.editing.mark_edit import Span
from polypstudio.editing.repairs import is_rejected, lesion_of
from polypstudio.formatting import counted
from polypstudio.project.record import REJECTION_REASONS
from polypstudio.project.rows import ACCEPTED, Change, Lesion, Mark, MaskRow
from polypstudio.workspace.findings.review import NO_FINDING, FindingReview
from polypstudio.workspace.interfaces import Question
from polypstudio.workspace.opened import OpenRecording
from polypstudio.workspace.procedure.spans import Located, by_file, lesions_across_cut, tell_apart
from polypstudio.workspace.selection import Selection
from polypstudio.workspace.state import WorkspaceState

_NEW_LESION = ""


class Verdicts:
    """The commands that judge the findings in view, and then go on to the next."""

    rejected = Signal()
    """A rejection is stored, and the next finding is in view."""

    def __init__(
        self,
        state: WorkspaceState,
        selection: Selection,
        findings: FindingReview,
        open_sheet: Callable[[str], bool],
    ) -> None:
        """``open_sheet`` shows a lesion's sheet, and says whether it had anything to check."""
        self._state, self._selection, self._findings = state, selection, findings
        self._open_sheet = open_sheet
        self._sheets_due: list[tuple[OpenRecording, Mark]] = []
        """One verdict can accept a lesion in several files, and each has a sheet of its own."""
        for signal in (state.procedure_changed, state.travelled):
            signal.connect(lambda: self._sheets_due.clear())

    async def accept(self) -> None:
        """Accept the findings. If a lesion meets them across a cut, ask if they are that."""
        findings, part = self._to_judge()
        beyond = self._lesions_across_cut(findings, part)
        lesion = await self._ask_which(beyond) if beyond else _NEW_LESION
        if findings and lesion is not None:
            await self._accept(findings, part, lesion or None, apart_from=() if lesion else beyond)

    async def accept_as_earlier(self) -> None:
        """Accept as another view of the selected, the suggested or the latest lesion."""
        findings, part = self._to_judge()
        if not findings:
            return
        procedure, first = self._state.require_procedure(), findings[0]
        spans = {key: span for key in procedure.lesions if (span := procedure.span(key))}
        ends = {k: min(span[1], first.first) for k, span in spans.items() if span[0] < first.first}
        likely = len(findings) == 1 and self._findings.suggested_lesion(first.span, first.file)
        last_seen = max(ends, key=ends.__getitem__, default=None)
        if lesion := self._selection.lesion or (likely.uuid if likely else last_seen):
            await self._accept(findings, part, lesion)
        else:
            self._state.hint.emit("There is no earlier lesion")

    async def reject(self, reason: str | None = None) -> None:
        """With a stretch selected, only that part of a finding or of a lesion's passage.

        Findings that are rejected already just get the ``reason``, and stay in view.
        """
        findings, part = self._to_judge(self._findings.passages())
        rejected = [s for _, s in findings if isinstance(s, Mark) and is_rejected(s)]
        if reason is not None and not part and findings and len(rejected) == len(findings):
            await self._state.do(marks.give_reason(rejected, reason))
        elif findings:
            await self.reject_these(findings, part, reason)

    async def reject_with_reason(self) -> None:
        if self._to_judge(self._findings.passages())[0]:
            reasons = {reason: reason.capitalize() for reason in REJECTION_REASONS}
            question = Question("This is not a polyp, but:", reasons, as_list=True)
            if reason := await self._state.ask(question):
                await self.reject(reason)

    async def reject_these(
        self, findings: Sequence[Located], part: range | None = None, reason: str | None = None
    ) -> None:
        changes = [
            marks.reject(
                self._selection.context(file),
                spans,
                part=part,
                detections=self._findings.detections(file),
                reason=reason,
            )
            for file, spans in by_file(findings).items()
        ]
        if not await self._state.do(change := self._together(changes)):
            return
        first, last = findings[0].span, findings[-1].span
        if part and isinstance(first, Mark):
            self._selection.set_stretch(None)
            self._findings.choose([])
            frames = range(max(part.start, first.first), min(part.stop, last.last + 1))
            note = masks_note(self._state.require_recording(), change, first.lesion, frames)
            self._state.hint.emit(f"Rejected {counted(len(frames), 'frame')}{note}")
        else:
            await self._conclude(change, part)
            await self._findings.next_finding()
        self.rejected.emit()

    async def go_on(self) -> None:
        """To the next sheet of the lesion that was just accepted, or else to the next finding."""
        while self._sheets_due:
            file, mark = self._sheets_due.pop(0)
            if mark.lesion and mark in file.policy.marks and not file.row.stills:
                if file is not self._state.current:
                    self._findings.choose([Located(file, mark)])
                if self._open_sheet(mark.lesion):
                    return
        await self._findings.next_finding()

    def _to_judge(self, passages: Sequence[Mark] = ()) -> tuple[list[Located], range | None]:
        """The findings that a verdict is for, and the selected stretch if it is for that part.

        A stretch that touches no finding is taken from the ``passages``.
        """
        findings = [one for one in self._findings.in_view() if isinstance(one.file, OpenRecording)]
        part, current = self._selection.stretch, self._state.require_recording()

        def touched(spans: Sequence[Span]) -> list[Span]:
            return [
                one for one in spans if part and one.first < part.stop and one.last >= part.start
            ]

        in_view = [one.span for one in findings]
        if part and len(findings) < 2 and (self._state.playback.index in part or touched(in_view)):
            spans = touched(self._findings.listed())
            spans = [one for one in spans if not is_rejected(one)] or touched(passages) or spans
            if len({lesion_of(one) or one for one in spans}) > 1:
                self._state.hint.emit("The stretch touches several findings. Select part of one")
                return [], None
            findings = [Located(current, span) for span in spans]
        else:
            part = None
        if not findings:
            self._state.hint.emit(NO_FINDING)
        return findings, part

    def _held_lesion(self, findings: Sequence[Located], part: range | None) -> str | None:
        """The lesion whose masks lie in these findings."""
        held = (
            file.project.largest_lesion(file.row.uuid, span.first, span.last)
            for file, span in (_within(one, part) for one in findings)
        )
        return next(filter(None, held), None)

    def _lesions_across_cut(self, findings: Sequence[Located], part: range | None) -> list[Lesion]:
        """Those that the findings may go on from, unless their masks say whose they are."""
        procedure = self._state.require_procedure()
        found = (lesions_across_cut(procedure, _within(one, part)) for one in findings)
        beyond = [*dict.fromkeys(lesion for lesions in found for lesion in lesions)]
        return [] if beyond and self._held_lesion(findings, part) else beyond

    async def _ask_which(self, lesions: Sequence[Lesion]) -> str | None:
        """The one that the user says it is, or `_NEW_LESION`. None if they cancel."""
        text = (
            "This finding touches the cut between two files. The other side of the cut shows "
            f"{' and '.join(lesion.name for lesion in lesions)}. Is it the same polyp?"
        )
        answers = {lesion.uuid: f"Yes, it is {lesion.name}" for lesion in lesions}
        return await self._state.ask(Question(text, answers | {_NEW_LESION: "No, a new lesion"}))

    async def _accept(
        self,
        findings: Sequence[Located],
        part: range | None,
        lesion: str | None,
        apart_from: Sequence[Lesion] = (),
    ) -> None:
        lesion, changes, accepted = lesion or self._held_lesion(findings, part), [], []
        for file, spans in by_file(findings).items():
            context, detections = self._selection.context(file), self._findings.detections(file)
            changes.append(marks.accept(context, spans, lesion, part=part, detections=detections))
            rows = (after for _, after in changes[-1].row_changes if isinstance(after, Mark))
            here = (m for m in rows if m.kind == ACCEPTED and m.best == changes[-1].frame)
            if mark := next(here, None):
                lesion = mark.lesion
                accepted.append((file, mark))
        if await self._state.do(change := self._together(changes)):
            for other in apart_from:
                tell_apart(self._state.require_project().project, other.uuid, lesion or "")
            await self._conclude(change, part)
            self._sheets_due = accepted
            await self.go_on()

    def _together(self, changes: Sequence[Change]) -> Change:
        return marks.together(self._state.require_project().project, changes)

    async def _conclude(self, change: Change, part: range | None) -> None:
        if part:
            self._selection.set_stretch(None)
        if change.recording and change.recording != self._state.require_recording().row.uuid:
            await self._state.go_to(change.recording, change.frame)
        self._findings.choose_at(change.frame or 0)


def _within(one: Located, part: range | None) -> Located:
    if part is None:
        return one
    span = one.span
    first, last = max(span.first, part[0]), min(span.last, part[-1])
    if isinstance(span, Mark):
        return Located(one.file, replace(span, first=first, last=last))
    return Located(one.file, span._replace(first=first, last=last))


def masks_note(current: OpenRecording, change: Change, lesion: str | None, lost: range) -> str:
    """Sentences to append, on what became of a lesion's masks when its passage ``lost`` frames."""
    dropped = sum(isinstance(old, MaskRow) and new is None for old, new in change.row_changes)
    masked = current.overview.frames_of(lesion) if lesion else set()
    checked = sum(bool(current.policy.checked[index]) for index in masked if index in lost)
    notes = [f". {counted(dropped, 'unchecked mask')} removed"] * bool(dropped)
    return "".join(notes + [f". {counted(checked, 'checked frame')} kept"] * bool(checked))

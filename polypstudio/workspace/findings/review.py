"""Going through a procedure by its findings and its queue, rather than frame by frame."""

from collections.abc import Sequence
from functools import partial

from psygnal import Signal

from polypengine.review.findings import GAP_SECONDS, Finding
from polypengine.review.queue import Suggestion
from polypstudio.editing import repairs
from polypstudio.editing.mark_edit import ShownDetections, Span
from polypstudio.editing.repairs import lesion_of
from polypstudio.formatting import counted, listed
from polypstudio.project.rows import ACCEPTED, REJECTED, Lesion, Mark
from polypstudio.workspace.opened import ProcedureFile
from polypstudio.workspace.procedure.navigation import Navigation
from polypstudio.workspace.procedure.search import next_procedure
from polypstudio.workspace.procedure.spans import Located, lesions_across_cut
from polypstudio.workspace.selection import Selection
from polypstudio.workspace.state import WorkspaceState
from polypstudio.workspace.summary import ReviewSummary

_LOOP_MARGIN_SECONDS = 0.5
NO_FINDING = "No finding here. J goes to the next"
_NONE_WAITING = "No finding awaits a verdict"


class FindingReview:
    """The procedure's findings, those that are chosen in the gallery, and the moves between them.

    A method that takes no file, or is given None, is about the file in view.
    """

    chosen_changed = Signal()

    def __init__(
        self,
        state: WorkspaceState,
        selection: Selection,
        summary: ReviewSummary,
        navigation: Navigation,
    ) -> None:
        self._state, self._selection, self._summary = state, selection, summary
        self._playback, self._navigation, self._suggested = state.playback, navigation, -1
        self._anchors: list[int] = []
        """A position in each chosen finding, which still identifies it after it has grown."""
        self._visited: set[int] = set()
        """The same for each finding that has been gone to since the procedure opened."""
        state.procedure_changed.connect(self._reset)
        state.worklist_toggled.connect(lambda: self._visited.clear())

    # The findings

    def listed(self, file: ProcedureFile | None = None) -> list[Span]:
        if (file := file or self._state.current) is None:
            return []
        policy, waiting = file.policy, self._summary.lists_of(file).findings
        found: list[Span] = [m for m in policy.marks if m.kind in (ACCEPTED, REJECTED)]
        # The lists are a moment behind each change.
        judged = policy.marked(ACCEPTED, REJECTED)
        found += [one for one in waiting if not judged[one.best]]
        return sorted(found, key=lambda one: one.first)

    def located(self) -> list[Located]:
        """Those of every file, in playing order."""
        files = self._state.procedure.files if self._state.procedure else ()
        return [Located(file, span) for file in files for span in self.listed(file)]

    def waiting(self) -> list[Located]:
        """Those of every file that await a verdict."""
        return [one for one in self.located() if isinstance(one.span, Finding)]

    def passages(self, file: ProcedureFile | None = None) -> list[Mark]:
        file = file or self._state.current
        return (
            repairs.passages(file.row, file.times, file.overview, self._state.reader.name)
            if file
            else []
        )

    def detections(self, file: ProcedureFile | None = None) -> ShownDetections:
        file = file or self._state.require_recording()
        return ShownDetections(
            [f for f in self.listed(file) if isinstance(f, Finding)], file.summary
        )

    def suggested_lesion(self, finding: Span, file: ProcedureFile | None = None) -> Lesion | None:
        """For a waiting finding: the lesion that it meets at a cut, or else looks like.

        None if the user has selected another.
        """
        if not isinstance(finding, Finding):
            return None
        procedure, file = self._state.require_procedure(), file or self._state.require_recording()
        across = [lesion.uuid for lesion in lesions_across_cut(procedure, Located(file, finding))]
        alike = self._summary.lists_of(file).same_lesion.get(finding)
        key = across[0] if across and alike not in across else alike
        if key is None or self._selection.lesion not in (None, key):
            return None
        return procedure.lesions.get(key)

    def queue(self) -> list[tuple[int, Suggestion]]:
        """The frames most worth a look with their positions: this file's, then the next ones'."""
        current = self._state.current
        return [
            (file.start + one.frame, one)
            for file in (self._state.require_procedure().starting_with(current) if current else ())
            for one in self._summary.lists_of(file).queue
        ]

    # Choosing

    def chosen(self) -> list[Located]:
        located = self.located() if self._anchors else []
        anchored = [self._holding(position, located) for position in self._anchors]
        return [one for one in located if one in anchored]

    def choose(self, findings: Sequence[Located]) -> None:
        self._anchors = [one.best for one in findings]
        if len(findings) == 1:
            self._visited.add(findings[0].best)
            self._navigation.seek(findings[0].best)
        self.chosen_changed.emit()

    def choose_at(self, index: int) -> None:
        """Choose the finding that holds this frame of the file in view, and leave the picture."""
        self._anchors = [self._state.require_recording().start + index]
        self.chosen_changed.emit()

    def in_view(self) -> list[Located]:
        """Several that are chosen, or else the one in view, so that none is judged unseen."""
        chosen, current = self.chosen(), self._state.current
        is_here = chosen and chosen[0].file is current
        if len(chosen) > 1 or (is_here and self._playback.index in self._around(chosen[0].span)):
            return chosen
        here = [Located(current, span) for span in self.listed()] if current else []
        return [one] if (one := self._holding(self._state.position, here)) else []

    # Moving on

    async def next_finding(self) -> None:
        """Loop the procedure's next one that awaits a verdict, going round at the end."""
        await self._summary.fresh()
        if waiting := self.waiting():
            self._present((self._ahead(waiting) or waiting)[0])
        else:
            self._playback.pause()
            self.choose([])
            has_others = len(self._state.require_project().project.recordings()) > len(
                self._state.require_procedure().files
            )
            onward = " in this procedure. J goes on to the next" * has_others
            self._state.hint.emit(_NONE_WAITING + onward)

    async def next_anywhere(self) -> None:
        """Once each of this procedure's findings has been shown, go on to another procedure."""
        await self._summary.fresh()
        waiting = self.waiting()
        unseen = [f for f in waiting if not any(f.first <= at <= f.last for at in self._visited)]
        if candidates := self._ahead(waiting) or unseen:
            self._present(candidates[0])
            return
        state, left = self._state, self._left_behind(waiting)
        after = state.current.row.procedure if state.current else None
        opened, cutoff = state.require_project(), state.settings.overlay.cutoff
        work = partial(next_procedure, opened, after, state.model, cutoff)
        search = await state.run("Looking for the next finding", work)
        if search.unreadable:
            text = (
                f"Findings wait in recordings that cannot be opened: {listed(search.unreadable)}."
            )
            found_so_far = dict(opened.found)
            state.notice.emit(text, lambda: opened.found == found_so_far)
        if search.found:
            procedure, row = search.found
            await state.load(row)
            await self.next_finding()
            state.hint.emit(f"Now in {procedure.name}{left}")
        elif waiting:
            self._present(waiting[0])
        else:
            self._playback.pause()
            self.choose([])
            count = counted(search.not_analysed, "other procedure")
            more = f". Analysis has yet to reach {count}" * bool(search.not_analysed)
            state.hint.emit(_NONE_WAITING + more)

    def toggle_loop(self) -> None:
        here = [one.span for one in self.in_view() if one.file is self._state.current]
        if self._playback.playing:
            self._playback.pause()
        elif here:
            self._playback.loop(self._around(here[0]))
        else:
            self._state.hint.emit(NO_FINDING)

    async def next_in_queue(self) -> None:
        """Go to the frame most worth a look, or past a suggested one that was left alone."""
        await self._summary.fresh()
        if not (queue := self.queue()):
            self._state.hint.emit("Nothing in the analysed frames needs a look")
            return
        positions = [position for position, _ in queue]
        left_alone = self._suggested == self._state.position and self._suggested in positions
        place = (positions.index(self._suggested) + 1) % len(queue) if left_alone else 0
        self._suggested, suggestion = queue[place]
        self._navigation.seek(self._suggested)
        self._state.hint.emit(suggestion.reason)

    def _reset(self) -> None:
        self._visited = set()
        self.choose([])

    def _ahead(self, waiting: Sequence[Located]) -> list[Located]:
        """The findings after the chosen one, unless one that was cut from it waits before."""
        after = max(self._anchors, default=-1)
        judged = next((one for one in self.chosen() if isinstance(one.span, Mark)), None)
        earlier = []
        if judged and not judged.file.row.stills:
            times = self._state.require_procedure().times
            earlier = [f for f in waiting if 0 < times[judged.first] - times[f.last] <= GAP_SECONDS]
        return earlier[-1:] or [one for one in waiting if one.first > after]

    def _left_behind(self, waiting: Sequence[Located]) -> str:
        """A sentence to append, on what is unfinished in the procedure that is being left."""
        files = self._state.procedure.readable if self._state.procedure else []
        if waiting:
            return f". The last one still has {counted(len(waiting), 'finding')} to judge"
        is_analysed = all(file.analysed.cache.quality.all() for file in files)
        return "" if is_analysed else ". The last one is not fully analysed"

    def _holding(self, position: int, located: Sequence[Located]) -> Located | None:
        """Where lesions overlap, the one that this frame stands for, or else the selected one."""

        def rank(one: Located) -> tuple[bool, bool, int]:
            is_selected = lesion_of(one.span) == (self._selection.lesion or "")
            return one.best != position, not is_selected, one.last - one.first

        holding = (one for one in located if one.first <= position <= one.last)
        return min(holding, key=rank, default=None)

    def _present(self, finding: Located) -> None:
        judged = next((one.span for one in self.chosen() if isinstance(one.span, Mark)), None)
        if judged and judged.lesion == self._selection.lesion:
            self._selection.select(None)  # its sheet selected it, and it must not claim the next
        self.choose([finding])
        self._playback.loop(self._around(finding.span))
        if lesion := self.suggested_lesion(finding.span):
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

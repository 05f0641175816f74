"""Outlines lesions while the user goes on working, and stores their masks as they arrive."""

import time
from collections import defaultdict, deque
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass, field, replace
from functools import partial

from psygnal import Signal

from polypengine.errors import UserError
from polypengine.review.sheet import Outline
from polypstudio.editing.context import EditContext
from polypstudio.editing.history import UndoStep
from polypstudio.editing.propagation import store_outlines
from polypstudio.formatting import counted
from polypstudio.jobs.outlining import LesionOutliner, outline_request
from polypstudio.jobs.worker import Job, Worker
from polypstudio.log import explain
from polypstudio.project.rows import Change
from polypstudio.workspace.interfaces import Timer
from polypstudio.workspace.outlining.triggers import lesions_affected, updates_by_itself
from polypstudio.workspace.selection import Selection
from polypstudio.workspace.state import WorkspaceState

_BATCH_FRAMES = 24
_BATCH_SECONDS = 0.25
_PAUSE_SECONDS = 0.005
"""Between two batches, so that the window can draw and take keys."""


@dataclass(eq=False)
class _Run:
    """One pass over one lesion's unchecked frames."""

    lesion: str
    cause: UndoStep | None
    """The undo step that its masks join. With None, its first masks make a step of their own."""
    near: int | None = None
    passage: range | None = None
    """Where the user has chosen other frames than the lesion's own passage."""
    step: int = 0
    """1 or -1 to go only forwards or backwards from ``near``."""
    stores: bool = True
    """False if it is only to work out the doubts again."""
    announces: bool = False
    """Whether the user asked for it by name, and is told how it ended."""
    done: set[int] = field(default_factory=set)


class Outlining:
    """The lesions that are being outlined, newest request first, and the doubts about each mask."""

    changed = Signal()
    arrived = Signal(str, list)
    """A lesion, and the frames whose outlines are now stored."""
    finished = Signal(str)

    def __init__(self, state: WorkspaceState, selection: Selection) -> None:
        self._state, self._selection = state, selection
        self.outlines: defaultdict[str, dict[int, Outline]] = defaultdict(dict)
        """The latest outline of each frame, by lesion, since the recording was opened."""
        self._runs: list[_Run] = []
        """The last is under way, and the others wait."""
        self._first: dict[str, Sequence[int]] = {}
        self._batches: deque[tuple[_Run, list[Outline] | None]] = deque()
        """Outlines that wait to be stored. None ends a run."""
        self._held: dict[str, tuple[_Run, Outline]] = {}
        self._outliner: LesionOutliner | None = None
        self._has_failed = False
        self._worker = Worker("outlining", self._report)
        self._storing = Timer(state.runner, lambda: state.act(self._store_next, mid_edit=True))
        state.edited.connect(self._follow_edit)
        state.travelled.connect(self._drop_undone)
        state.recording_changed.connect(self._reset)
        state.project_changed.connect(self._follow_reader)
        for signal in (state.playback.frame_changed, state.playback.covered_changed):
            signal.connect(self._release_held)

    @property
    def lesion(self) -> str | None:
        """The one that is being outlined now."""
        return self._runs[-1].lesion if self._runs else None

    def progress(self) -> str:
        """A line for the status bar, which is empty while nothing is outlined."""
        current = self._state.current
        if current is None or not (lesion := current.overview.lesions.get(self.lesion or "")):
            return ""
        run, policy = self._runs[-1], current.policy
        total = int((policy.passage_of(run.lesion) & ~policy.checked).sum())
        has_end = run.passage is None and not run.step and total >= max(1, len(run.done))
        frames = counted(total if has_end else len(run.done), "frame")
        return f"Outlining {lesion.name}: {f'{len(run.done):,} of ' * has_end}{frames}"

    def awaits(self, lesion: str, index: int) -> bool:
        """Whether that frame's mask of the lesion may be about to change."""
        return any(r.lesion == lesion and r.stores and index not in r.done for r in self._runs)

    def put_first(self, lesion: str, frames: Sequence[int]) -> None:
        """These frames are on screen, so they are outlined before all others."""
        self._first = {lesion: frames}
        run = self._run_of(lesion)
        if run and (run is not self._runs[-1] or not run.done.issuperset(frames)):
            self._start(replace(run, done=set()))

    def outline(self, lesion: str) -> None:
        """Bring a lesion's masks and doubts up to date, unless that is under way."""
        current = self._state.require_recording()
        if not self._run_of(lesion) and updates_by_itself(current, lesion):
            self._start(_Run(lesion, None))

    def propagate(self, step: int = 0) -> None:
        """Outline the lesions of the frame in view: both ways, or with 1 or -1 only one way."""
        current, playback = self._state.require_recording(), self._state.playback
        playback.pause()
        index, overview, selected = playback.index, current.overview, self._selection.lesion
        if current.row.stills:
            raise UserError("These are unrelated stills, so there is nothing to propagate to.")
        lesions = [
            lesion
            for lesion in overview.lesions
            if selected in (None, lesion)
            if current.policy.passage_of(lesion)[index]
            or (current.policy.checked[index] and index in overview.frames_of(lesion))
        ]
        if not lesions or not self._state.reader.sees_model:
            raise UserError(
                "Propagation starts from an accepted finding, or from a mask that you have "
                "corrected or approved."
            )
        for lesion in lesions:
            self._start(_Run(lesion, None, index, self._selection.stretch, step, announces=True))

    def stop(self) -> None:
        """The masks that are stored stay."""
        self._drop(*self._runs)

    def shut_down(self) -> None:
        self._storing.stop()
        self._worker.stop(self._outliner.close if self._outliner else None)

    # Which lesions are outlined

    def _run_of(self, lesion: str) -> _Run | None:
        return next((run for run in self._runs if run.lesion == lesion), None)

    def _follow_edit(self, change: Change) -> None:
        current, opened = self._state.current, self._state.require_project()
        if current is None or not self._state.reader.sees_model:
            return
        if change.is_large:
            self.stop()
            return
        gone = {*self._held, *(run.lesion for run in self._runs)} - current.overview.lesions.keys()
        near = change.frame if change.recording == current.row.uuid else None
        for lesion in lesions_affected(current, change) | gone:
            self._held.pop(lesion, None)
            if updates_by_itself(current, lesion):
                self._start(_Run(lesion, opened.history.last_step, near))
            elif run := self._run_of(lesion):
                self._drop(run)

    def _drop_undone(self) -> None:
        history = self._state.require_project().history
        self._held.clear()
        self._drop(*(run for run in self._runs if not (run.cause and history.holds(run.cause))))
        current = self._state.current
        for lesion in self._first:
            if current and not self._run_of(lesion) and updates_by_itself(current, lesion):
                self._start(_Run(lesion, None, stores=False))

    def _follow_reader(self) -> None:
        if not self._state.reader.sees_model:
            self._held.clear()
            self.stop()

    def _reset(self) -> None:
        if self._runs and self._runs[-1].stores:
            self._state.hint.emit("Outlining has stopped. The lesion's sheet carries it on")
        self.stop()
        self._has_failed = False
        for kept in (self.outlines, self._first, self._held):
            kept.clear()
        if (outliner := self._outliner) is not None:
            self._outliner = None
            self._worker.stop(outliner.close)
            self._worker = Worker("outlining", self._report)

    def _start(self, run: _Run) -> None:
        """It takes the place of the lesion's earlier run. Another lesion's run waits for it."""
        others = [other for other in self._runs if other.lesion != run.lesion]
        if others and others[-1] is self._runs[-1]:
            others[-1] = replace(others[-1], done=set())
        self._runs, self._has_failed = [*others, run], False
        if self._outliner is None:
            analysed = self._state.require_recording().analysed
            self._outliner = LesionOutliner(self._state.service, analysed)
        context, first = self._selection.context(), self._first.get(run.lesion, ())
        job = self._worker.submit(partial(self._work, self._outliner, context, run, first))
        job.add_done_callback(lambda _: self._state.runner.post(partial(self._end, run, job)))
        self.changed.emit()

    def _drop(self, *runs: _Run) -> None:
        was_under_way = bool(self._runs) and self._runs[-1] in runs
        self._runs = [run for run in self._runs if run not in runs]
        if was_under_way:
            self._worker.interrupt()
            if self._runs:
                self._start(self._runs.pop())
        if runs:
            self.changed.emit()

    # On the worker's thread

    def _work(
        self,
        outliner: LesionOutliner,
        context: EditContext,
        run: _Run,
        first: Sequence[int],
        job: Job[None],
    ) -> None:
        batch: list[Outline] = []
        sent = time.monotonic()

        def report(*, flush: bool = False) -> None:
            nonlocal sent
            job.report()
            now = time.monotonic()
            if batch and (flush or len(batch) >= _BATCH_FRAMES or now - sent > _BATCH_SECONDS):
                self._state.runner.post(partial(self._queue, run, [*batch]))
                batch.clear()
                sent = now

        request = outline_request(
            context,
            run.lesion,
            passage=run.passage,
            near=run.near,
            first=first,
            sam_tracker=self._state.settings.values.sam_tracker,
        )
        work = outliner.outline if run.stores else outliner.assess
        awaited = {index for index in first if not request.closed[index]}
        with closing(work(request, report)) as outlines:
            for outline in outlines:
                if (outline.index - (run.near or 0)) * run.step >= 0:
                    batch.append(outline)
                report(flush=awaited == {outline.index})
                awaited.discard(outline.index)
        report(flush=True)

    def _report(self, error: Exception) -> None:
        self._has_failed = True
        self._state.post_notice(
            f"Outlining has stopped: {explain(error)}", lambda: self._has_failed
        )

    # Storing

    def _end(self, run: _Run, job: Job[None]) -> None:
        if job.exception() is None:
            self._queue(run, None)
        else:
            self._drop(run)

    def _queue(self, run: _Run, outlines: list[Outline] | None) -> None:
        self._batches.append((run, outlines))
        self._storing.start(0)

    async def _store_next(self) -> None:
        while self._batches and self._batches[0][0] not in self._runs:
            self._batches.popleft()
        if not self._batches:
            return
        run, outlines = self._batches.popleft()
        self._storing.start(_PAUSE_SECONDS)
        if outlines is None:
            self._finish(run)
            return
        in_view = self._frame_in_view()
        for outline in outlines:
            if outline.index == in_view and run.stores:
                self._held[run.lesion] = run, outline
        await self._store(run, [outline for outline in outlines if outline.index != in_view])
        self.outlines[run.lesion] |= {outline.index: outline for outline in outlines}
        run.done.update(outline.index for outline in outlines)
        self.arrived.emit(run.lesion, [outline.index for outline in outlines])
        self.changed.emit()

    async def _store(self, run: _Run, outlines: list[Outline]) -> None:
        if not run.stores:
            return
        context, saved = self._selection.context(), False
        change = store_outlines(context, run.lesion, outlines, self._state.model.fingerprint)
        change = replace(change, frame=run.near)
        try:
            if run.cause is not None:
                saved = await self._state.follow(run.cause, change)
            elif saved := await self._state.do(change):
                run.cause = self._state.require_project().history.last_step
        except Exception:
            self.stop()
            raise
        if change.row_changes and not saved and (run.cause is None or context.project.read_only):
            self.stop()

    def _finish(self, run: _Run) -> None:
        self._drop(run)
        if run.announces:
            masks = sum(self.outlines[run.lesion][index].mask is not None for index in run.done)
            self._state.hint.emit(
                f"Frames with an unchecked mask: {masks:,}. None became “no polyp”, and checked "
                "frames were left alone. Shift+S shows them on the sheet"
            )
        self.finished.emit(run.lesion)

    def _frame_in_view(self) -> int | None:
        """Its mask must not change between the user's look and their key, nor under their brush."""
        playback = self._state.playback
        return None if playback.covered or playback.playing else playback.index

    def _release_held(self) -> None:
        if any(outline.index != self._frame_in_view() for _, outline in self._held.values()):
            self._state.act(self._store_held, mid_edit=True)

    async def _store_held(self) -> None:
        for lesion, (run, outline) in [*self._held.items()]:
            if outline.index != self._frame_in_view():
                del self._held[lesion]
                await self._store(run, [outline])

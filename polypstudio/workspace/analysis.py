"""Analysing all of a project's recordings in the background, and the cache of the results."""

from pathlib import Path

from psygnal import Signal

from polypstudio.jobs.analysis_queue import AnalysisQueue
from polypstudio.jobs.worker import Worker
from polypstudio.log import explain
from polypstudio.predictions import cache_limit
from polypstudio.project.rows import Change, RecordingRow
from polypstudio.workspace.interfaces import Timer
from polypstudio.workspace.state import WorkspaceState

_TRIM_SECONDS = 120


class ProjectAnalysis:
    """The queue of recordings to analyse, if the user asked for it, and the cache's upkeep."""

    changed = Signal()

    def __init__(self, state: WorkspaceState) -> None:
        self._state = state
        self.queue: AnalysisQueue | None = None
        self._trimmer = Worker("cache", self._trim_failed)
        self._cannot_trim = False
        self._trim_timer = Timer(state.runner, self._trim)
        self._trim_timer.start(_TRIM_SECONDS)
        for signal in (state.project_changed, state.model_changed):
            signal.connect(self._resume)
        state.changed.connect(self._follow_recordings)
        state.playback.status_changed.connect(self._end_if_finished)

    def toggle(self) -> None:
        """The wish is kept in the project, so that analysis carries on after a restart."""
        wanted = self.queue is None
        self._state.require_project().project.remember("analyse_all", str(int(wanted)))
        self._start(wanted)

    async def import_predictions(self, folder: Path) -> None:
        count = await self._state.run("Copying", lambda _: cache_limit.import_predictions(folder))
        await self._state.reload()
        self._state.notice.emit(f"Recordings whose analysis was taken in: {count:,}")

    async def clear_cache(self) -> None:
        with self._state.service.user_waiting():
            await self._state.run("Clearing the cache", lambda _: cache_limit.clear_cache())
            await self._state.reload()

    def shut_down(self) -> None:
        self._trim_timer.stop()
        self._trimmer.stop()

    def _resume(self) -> None:
        opened = self._state.opened
        self._start(opened is not None and opened.project.setting("analyse_all") == "1")

    def _follow_recordings(self, change: Change) -> None:
        if self.queue and RecordingRow in change.kinds:
            self._start(True)

    def _start(self, wanted: bool) -> None:
        state = self._state
        if self.queue is not None:
            self.queue.abandoned = True
        self.queue = (
            AnalysisQueue(state.opened.project, state.service) if wanted and state.opened else None
        )
        state.playback.analyser.work_through(self.queue)
        self.changed.emit()

    def _end_if_finished(self) -> None:
        if self.queue and self.queue.finished:
            self.toggle()
            self._state.notice.emit("Analyse all has finished.", lambda: self.queue is None)

    def _trim(self) -> None:
        limit = self._state.settings.values.cache_gigabytes * 10**9

        def trim(_: object) -> None:
            cache_limit.trim_cache(limit)
            self._cannot_trim = False

        self._trimmer.submit(trim)
        self._trim_timer.start(_TRIM_SECONDS)

    def _trim_failed(self, error: Exception) -> None:
        self._cannot_trim = True
        text = f"The cache could not be kept within its limit: {explain(error)}"
        self._state.post_notice(text, lambda: self._cannot_trim)

"""The findings, poor stretches and review queue of the recording in view, kept up to date."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
from psygnal import Signal

from polypengine.arrays import Mask
from polypengine.review.findings import Finding, group_findings
from polypengine.review.poor_frames import Stretch, poor_stretches
from polypengine.review.queue import Suggestion, rank
from polypstudio.jobs.worker import Job, Worker
from polypstudio.log import explain
from polypstudio.project.progress import review_state
from polypstudio.workspace.interfaces import Timer
from polypstudio.workspace.state import WorkspaceState

_AFTER_EDIT_SECONDS = 0.15
_DURING_ANALYSIS_SECONDS = 1.0
_STILLS_APART_SECONDS = 60.0
"""Stills are not near one another in time, whatever their order."""


@dataclass(frozen=True)
class ReviewLists:
    """What is left to review in one recording."""

    findings: tuple[Finding, ...] = ()
    """Those that await a verdict."""
    poor: tuple[Stretch, ...] = ()
    queue: tuple[Suggestion, ...] = ()
    skippable: Mask | None = None


class ReviewSummary:
    """Keeps `ReviewLists` current on a worker, at most once a second while analysis runs."""

    changed = Signal()

    def __init__(self, state: WorkspaceState) -> None:
        self._state, self.lists = state, ReviewLists()
        self._worker, self._timer = (
            Worker("summary", self._failed),
            Timer(state.runner, self._start),
        )
        self._job: Job[ReviewLists] | None = None
        self._outdated, self._style = False, state.settings.overlay
        for signal in (state.playback.result_arrived, state.playback.unfamiliar_changed):
            signal.connect(lambda: self._timer.start(_DURING_ANALYSIS_SECONDS))
        state.changed.connect(self._outdate)
        state.settings.overlay_changed.connect(self._follow_style)
        for signal in (state.recording_changed, state.project_changed):
            signal.connect(self._reset)

    async def fresh(self) -> ReviewLists:
        """The lists, with every edit so far taken into account."""
        if self._outdated and (work := self._work()):
            self._job = None
            self._set(await self._state.run("Ranking the frames", work))
        return self.lists

    def shut_down(self) -> None:
        self._timer.stop()
        self._worker.stop()

    def _work(self) -> Callable[[object], ReviewLists] | None:
        current = self._state.current
        if current is None or (summary := current.summary) is None:
            return None
        row, policy, times = current.row, current.policy, current.recording.times
        cutoff, unfamiliar = self._state.settings.overlay.cutoff, self._state.unfamiliar

        def work(_: object) -> ReviewLists:
            stills, detected = bool(row.stills), np.zeros(len(times), np.bool_)
            for stretch in (poor := [] if stills else poor_stretches(summary, times)):
                detected[stretch.first : stretch.last + 1] = True
            settled = policy.settled(times, stills=stills)
            findings = group_findings(summary, times, cutoff, settled, stills=stills)
            boxes, unknown = (
                current.project.propagated_boxes(row),
                unfamiliar.shares() if unfamiliar else None,
            )
            spaced = _STILLS_APART_SECONDS * np.arange(len(times)) if stills else times
            queue = rank(summary, spaced, cutoff, review_state(policy, boxes, detected, unknown))
            return ReviewLists(
                tuple(findings), tuple(poor), tuple(queue), policy.skippable(detected)
            )

        return work

    def _set(self, lists: ReviewLists) -> None:
        self._outdated, self.lists = False, lists
        self.changed.emit()

    def _reset(self) -> None:
        self._set(ReviewLists())
        self._outdate()

    def _outdate(self) -> None:
        self._outdated, self._job = True, None
        self._worker.interrupt()
        self._timer.restart(_AFTER_EDIT_SECONDS)

    def _follow_style(self) -> None:
        before, style = self._style, self._state.settings.overlay
        self._style = style
        if (style.cutoff, style.unfamiliar) != (before.cutoff, before.unfamiliar):
            self._outdate()

    def _start(self) -> None:
        if self._job is not None:
            self._timer.restart(_AFTER_EDIT_SECONDS)
        elif work := self._work():
            self._job = job = self._worker.submit(work)
            job.add_done_callback(lambda _: self._state.runner.post(partial(self._take, job)))

    def _take(self, job: Job[ReviewLists]) -> None:
        if job is self._job:
            self._job = None
            if not job.exception():
                self._set(job.result())

    def _failed(self, error: Exception) -> None:
        self._state.post_notice(f"The findings could not be listed: {explain(error)}")

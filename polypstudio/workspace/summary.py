"""The findings, poor stretches and review queue of the recording in view, kept up to date."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial

import numpy as np
from psygnal import Signal

from polypengine.arrays import Mask
from polypengine.review.appearance import Appearance, resembles, views_of
from polypengine.review.findings import Finding
from polypengine.review.poor_frames import Stretch, poor_stretches
from polypengine.review.queue import Suggestion, rank
from polypstudio.jobs.appearances import Appearances
from polypstudio.jobs.worker import Job, Worker
from polypstudio.log import explain
from polypstudio.project.policy import FramePolicy
from polypstudio.project.progress import review_state, waiting_findings
from polypstudio.project.rows import REJECTED, State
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
    same_lesion: Mapping[Finding, str] = field(default_factory=dict)
    """The lesion that a finding is likely to be another view of."""
    like_rejected: Mapping[Finding, Sequence[str]] = field(default_factory=dict)
    """The `uuid` of each rejected finding that a finding looks like, the closest first."""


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
        self._reader = Worker("appearances", self._failed)
        self._appearances: Appearances | None = None
        self._reading: Job[bool] | None = None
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
        self._reader.stop()

    def _work(self) -> Callable[[object], ReviewLists] | None:
        current = self._state.current
        if current is None or (summary := current.summary) is None:
            return None
        row, policy, times = current.row, current.policy, current.recording.times
        cutoff, unfamiliar = self._state.settings.overlay.cutoff, self._state.unfamiliar
        appearances = self._appearances.known if self._appearances else {}
        masked = {key: [*current.overview.frames_of(key)] for key in current.overview.lesions}

        def work(_: object) -> ReviewLists:
            stills, detected = bool(row.stills), np.zeros(len(times), np.bool_)
            for stretch in (poor := [] if stills else poor_stretches(summary, times)):
                detected[stretch.first : stretch.last + 1] = True
            findings = waiting_findings(
                policy, summary, times, cutoff, stills=stills, appearances=appearances
            )
            boxes, unknown = (
                current.project.propagated_boxes(row),
                unfamiliar.shares() if unfamiliar else None,
            )
            spaced = _STILLS_APART_SECONDS * np.arange(len(times)) if stills else times
            queue = rank(summary, spaced, cutoff, review_state(policy, boxes, detected, unknown))
            return ReviewLists(
                tuple(findings),
                tuple(poor),
                tuple(queue),
                policy.skippable(detected),
                *_resemblances(findings, appearances, policy, masked),
            )

        return work

    def _set(self, lists: ReviewLists) -> None:
        self._outdated, self.lists = False, lists
        self.changed.emit()
        self._read_appearances()

    def _read_appearances(self) -> None:
        """They come from the disk, so no list waits for them: it is made again once they have."""
        if self._appearances is None or self._reading is not None:
            return
        read = partial(self._appearances.read, self._style.cutoff, self.lists.findings)
        self._reading = job = self._reader.submit(lambda job: read(job.report))
        take = partial(self._take_read, job, self.lists)
        job.add_done_callback(lambda _: self._state.runner.post(take))

    def _take_read(self, job: Job[bool], read_for: ReviewLists) -> None:
        if job is self._reading and not job.exception():
            self._reading = None
            if job.result():
                self._timer.start(_AFTER_EDIT_SECONDS)
            elif self.lists is not read_for:
                self._read_appearances()

    def _reset(self) -> None:
        current, self._reading = self._state.current, None
        self._reader.interrupt()
        in_time = current and current.summary is not None and not current.row.stills
        self._appearances = Appearances(current.analysed) if current and in_time else None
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


def _resemblances(
    findings: Sequence[Finding],
    appearances: Mapping[int, Appearance],
    policy: FramePolicy,
    masked: Mapping[str, Sequence[int]],
) -> tuple[dict[Finding, str], dict[Finding, list[str]]]:
    """`ReviewLists.same_lesion` and `like_rejected`. ``masked`` has each lesion's frames."""
    lesions, rejected, absent = {}, {}, policy.in_states(State.NO_POLYP, State.UNUSABLE)
    for key, frames in masked.items() if appearances else ():
        marked = (i for m in policy.marks if m.lesion == key for i in range(m.first, m.last + 1))
        lesions[key] = views_of(appearances, sorted(i for i in {*frames, *marked} if not absent[i]))
    for mark in policy.marks if appearances else ():
        if mark.kind == REJECTED:
            frames = (mark.first + np.flatnonzero(policy.rejected[mark.frames])).tolist()
            rejected[mark.uuid] = views_of(appearances, frames)
    same_lesion: dict[Finding, str] = {}
    like_rejected: dict[Finding, list[str]] = {}
    for one in findings if lesions or rejected else ():
        views = views_of(appearances, range(one.first, one.last + 1))
        lesion, alike = resembles(views, lesions, rejected)
        # The user has told these two apart, by rejecting one part and leaving the other.
        beside = (
            m for end in (one.first - 1, one.last + 1) for m in policy.marks_at(end, REJECTED)
        )
        told_apart = {mark.uuid for mark in beside} if alike else set()
        alike = [key for key in alike if key not in told_apart]
        same_lesion |= {one: lesion} if lesion else {}
        like_rejected |= {one: alike} if alike else {}
    return same_lesion, like_rejected

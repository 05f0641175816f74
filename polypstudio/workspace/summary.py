"""The findings, poor stretches and review queue of the procedure in view, kept up to date."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import NamedTuple, TypeAlias

import numpy as np
from psygnal import Signal

from polypengine.arrays import Mask
from polypengine.review.appearance import Appearance, Views, resembles, views_of
from polypengine.review.findings import Finding
from polypengine.review.poor_frames import Stretch, poor_stretches
from polypengine.review.queue import Suggestion, rank
from polypstudio.jobs.appearances import Appearances, read_turn
from polypstudio.jobs.unfamiliar import UnfamiliarFrames
from polypstudio.jobs.worker import Job, Worker
from polypstudio.log import explain
from polypstudio.project.policy import FramePolicy
from polypstudio.project.progress import review_state, waiting_findings
from polypstudio.project.rows import REJECTED, State
from polypstudio.workspace.interfaces import Timer
from polypstudio.workspace.opened import OpenRecording, ProcedureFile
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


_Lists: TypeAlias = dict[ProcedureFile, ReviewLists]


class _Inputs(NamedTuple):
    """What one file's lists are made from, in a form that another thread may read."""

    file: OpenRecording
    policy: FramePolicy
    appearances: Mapping[int, Appearance]
    masked: Mapping[str, Sequence[int]]
    """Each lesion's frames."""
    unfamiliar: UnfamiliarFrames | None


class ReviewSummary:
    """Keeps each file's `ReviewLists` current, at most once a second while analysis runs."""

    changed = Signal()

    def __init__(self, state: WorkspaceState) -> None:
        self._state = state
        self._lists: _Lists = {}
        self._worker = Worker("summary", self._failed)
        self._timer = Timer(state.runner, self._start)
        self._job: Job[_Lists] | None = None
        self._made: dict[ProcedureFile, tuple[object, ReviewLists]] = {}
        """Each file's last lists with their inputs' versions, since most changes touch one file."""
        self._reader = Worker("appearances", self._failed)
        self._appearances: dict[ProcedureFile, Appearances] = {}
        self._reading: Job[bool] | None = None
        self._outdated, self._style = False, state.settings.overlay
        for signal in (state.playback.result_arrived, state.playback.unfamiliar_changed):
            signal.connect(lambda: self._timer.start(_DURING_ANALYSIS_SECONDS))
        state.changed.connect(self._outdate)
        state.settings.overlay_changed.connect(self._follow_style)
        for signal in (state.procedure_changed, state.project_changed):
            signal.connect(self._reset)
        state.recording_changed.connect(self.changed.emit)

    @property
    def lists(self) -> ReviewLists:
        """Those of the file in view."""
        return self.lists_of(self._state.current)

    def lists_of(self, file: ProcedureFile | None) -> ReviewLists:
        return (file and self._lists.get(file)) or ReviewLists()

    async def fresh(self) -> ReviewLists:
        """`lists`, once every file's have taken every edit so far into account."""
        if self._outdated and (work := self._work()):
            self._job = None
            self._set(await self._state.run("Ranking the frames", work))
        return self.lists

    def shut_down(self) -> None:
        self._timer.stop()
        self._worker.stop()
        self._reader.stop()

    def _work(self) -> Callable[[object], _Lists] | None:
        state, made, cutoff = self._state, self._made, self._state.settings.overlay.cutoff
        if state.procedure is None or state.require_recording().summary is None:
            return None
        files = [
            _Inputs(
                file,
                file.policy,
                self._appearances[file].known if file in self._appearances else {},
                {key: [*file.overview.frames_of(key)] for key in file.overview.lesions},
                state.unfamiliar if file is state.current else None,
            )
            for file in state.procedure.readable
        ]
        current = state.current

        def lists(one: _Inputs) -> ReviewLists:
            analysis = int(one.file.analysed.cache.stages.sum())
            version = one.policy, cutoff, analysis, len(one.appearances), one.unfamiliar
            last = made.get(one.file)
            if last is None or last[0] != version or one.file is current:
                last = made[one.file] = version, _lists(one, cutoff)
            return last[1]

        def work(_: object) -> _Lists:
            lesions, rejected = _known_views(files)
            return {one.file: _compared(lists(one), one, lesions, rejected) for one in files}

        return work

    def _set(self, lists: _Lists) -> None:
        self._outdated, self._lists = False, lists
        self.changed.emit()
        self._read_appearances()

    def _read_appearances(self) -> None:
        """Reading appearances is slow, so the lists are made first, and again afterwards."""
        if not self._appearances or self._reading is not None:
            return
        files = sorted(self._appearances, key=lambda file: file is not self._state.current)
        findings = {self._appearances[file]: self.lists_of(file).findings for file in files}
        read = partial(read_turn, findings, self._style.cutoff)
        self._reading = job = self._reader.submit(lambda job: read(job.report))
        take = partial(self._take_read, job, self._lists)
        job.add_done_callback(lambda _: self._state.runner.post(take))

    def _take_read(self, job: Job[bool], read_for: _Lists) -> None:
        if job is self._reading and not job.exception():
            self._reading = None
            if job.result():
                self._timer.start(_AFTER_EDIT_SECONDS)
            elif self._lists is not read_for:
                self._read_appearances()

    def _reset(self) -> None:
        procedure, self._reading, self._made = self._state.procedure, None, {}
        self._reader.interrupt()
        self._appearances = {
            file: Appearances(file.analysed)
            for file in (procedure.readable if procedure else ())
            if file.summary is not None and not file.row.stills
        }
        self._set({})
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

    def _take(self, job: Job[_Lists]) -> None:
        if job is self._job:
            self._job = None
            if not job.exception():
                self._set(job.result())

    def _failed(self, error: Exception) -> None:
        lists, text = self._lists, f"The findings could not be listed: {explain(error)}"
        self._state.post_notice(text, lambda: self._lists is lists)


def _lists(inputs: _Inputs, cutoff: float) -> ReviewLists:
    """A file's lists, except for those that compare findings by their appearance."""
    file, policy, appearances, _, unfamiliar = inputs
    summary, times, stills = file.analysed.cache.summary, file.times, bool(file.row.stills)
    detected = np.zeros(len(times), np.bool_)
    for stretch in (poor := [] if stills else poor_stretches(summary, times)):
        detected[stretch.first : stretch.last + 1] = True
    found = waiting_findings(policy, summary, times, cutoff, stills=stills, appearances=appearances)
    boxes = file.project.propagated_boxes(file.row)
    state = review_state(policy, boxes, detected, unfamiliar.shares() if unfamiliar else None)
    spaced = _STILLS_APART_SECONDS * np.arange(len(times)) if stills else times
    queue = rank(summary, spaced, cutoff, state)
    return ReviewLists(tuple(found), tuple(poor), tuple(queue), policy.skippable(detected))


def _known_views(files: Sequence[_Inputs]) -> tuple[dict[str, Views], dict[str, Views]]:
    """What each of the procedure's lesions looks like, and each of its rejected findings."""
    lesions: dict[str, list[Views]] = {}
    rejected = {}
    for _, policy, appearances, masked, _ in (one for one in files if one.appearances):
        absent = policy.in_states(State.NO_POLYP, State.UNUSABLE)
        for key, masks in masked.items():
            frames = sorted({*masks, *np.flatnonzero(policy.passage_of(key)).tolist()})
            views = views_of(appearances, (index for index in frames if not absent[index]))
            lesions.setdefault(key, []).append(views)
        for mark in policy.marks:
            if mark.kind == REJECTED:
                frames = (mark.first + np.flatnonzero(policy.rejected[mark.frames])).tolist()
                rejected[mark.uuid] = views_of(appearances, frames)
    return {key: np.concatenate(views) for key, views in lesions.items()}, rejected


def _compared(
    lists: ReviewLists, inputs: _Inputs, lesions: Mapping[str, Views], rejected: Mapping[str, Views]
) -> ReviewLists:
    """The lists, with their `same_lesion` and `like_rejected`."""
    same_lesion: dict[Finding, str] = {}
    like_rejected: dict[Finding, list[str]] = {}
    for one in lists.findings if lesions or rejected else ():
        views = views_of(inputs.appearances, range(one.first, one.last + 1))
        lesion, alike = resembles(views, lesions, rejected)
        # The user has told these two apart, by rejecting one part and leaving the other.
        ends = one.first - 1, one.last + 1
        beside = (mark for end in ends for mark in inputs.policy.marks_at(end, REJECTED))
        told_apart = {mark.uuid for mark in beside} if alike else set()
        alike = [key for key in alike if key not in told_apart]
        same_lesion |= {one: lesion} if lesion else {}
        like_rejected |= {one: alike} if alike else {}
    return replace(lists, same_lesion=same_lesion, like_rejected=like_rejected)

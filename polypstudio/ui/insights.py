"""Findings, poor stretches and the review queue of the current recording, kept up to date."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
from PySide6.QtCore import QObject, Qt, QTimer, Signal

from polypengine.arrays import Mask
from polypengine.progress import OnProgress
from polypengine.review.findings import Finding, group_findings
from polypengine.review.poor_frames import Stretch, poor_stretches
from polypengine.review.queue import Suggestion, rank
from polypstudio.jobs.task import Task
from polypstudio.jobs.unfamiliar import Unfamiliar
from polypstudio.predictions.analysed import AnalysedRecording
from polypstudio.project.policy import FramePolicy
from polypstudio.project.progress import review_state
from polypstudio.project.rows import RecordingRow
from polypstudio.project.store import Project
from polypstudio.ui.dialogs import reporting, run_task
from polypstudio.ui.workspace import Workspace


@dataclass(frozen=True)
class Insight:
    findings: tuple[Finding, ...] = ()
    """Those that await a verdict."""
    poor: tuple[Stretch, ...] = ()
    queue: tuple[Suggestion, ...] = ()
    skippable: Mask | None = None
    """Poor frames, detected or marked, where nobody has seen a lesion."""


def _work_out(
    project: Project,
    row: RecordingRow,
    analysed: AnalysedRecording,
    cutoff: float,
    unfamiliar: Unfamiliar | None,
    _: OnProgress,
) -> Insight:
    summary, times, stills = analysed.cache.summary, analysed.recording.times, bool(row.stills)
    policy, poor = FramePolicy.of(project, row), [] if stills else poor_stretches(summary, times)
    detected = np.zeros(len(times), np.bool_)
    for stretch in poor:
        detected[stretch.first : stretch.last + 1] = True
    unknown = unfamiliar.shares() if unfamiliar and unfamiliar.analysed is analysed else None
    state = review_state(policy, project.propagated_boxes(row), detected, unknown)
    skippable, settled = policy.skippable(detected), policy.settled(times, stills=stills)
    findings = group_findings(summary, times, cutoff, settled, stills=stills)
    # Stills are not near one another in time, whatever their order.
    queue = rank(summary, 60.0 * np.arange(len(times)) if stills else times, cutoff, state)
    return Insight(tuple(findings), tuple(poor), tuple(queue), skippable)


class Insights(QObject):
    """They are worked out on another thread, at most once a second while analysis runs."""

    changed = Signal()
    _ended = Signal()

    def __init__(self, workspace: Workspace) -> None:
        super().__init__(workspace)
        self.now = Insight()
        self._space = workspace
        self._task: Task[Insight] | None = None
        self._outdated_task: Task[Insight] | None = None
        self._edited = False
        self._soon = QTimer(self, singleShot=True)
        self._soon.timeout.connect(self._start)
        self._ended.connect(self._take, Qt.ConnectionType.QueuedConnection)
        for signal in (workspace.playback.result_arrived, workspace.playback.unfamiliar_changed):
            signal.connect(self._start_later)
        workspace.changed.connect(self._outdate)
        self._look = workspace.preferences.look
        workspace.preferences.look_changed.connect(self._follow_look)
        for signal in (workspace.playback.subject_changed, workspace.project_changed):
            signal.connect(self._reset)

    def fresh(self) -> Insight:
        """With every edit so far taken into account."""
        if self._edited and (work := self._work()):
            self._drop_task()
            self._edited, self.now = False, run_task(self._space.window, "Ranking the frames", work)
            self.changed.emit()
        return self.now

    def _work(self) -> Callable[[OnProgress], Insight] | None:
        space, analysed = self._space, self._space.playback.analysed
        if space.project is None or space.row is None or analysed is None or space.blind:
            return None
        return partial(
            _work_out,
            space.project,
            space.row,
            analysed,
            space.preferences.look.cutoff,
            space.playback.unfamiliar,
        )

    def _drop_task(self) -> None:
        if self._task is not None:
            self._task.wait()  # it reads the project, which may be about to close
            self._task = None

    def _reset(self) -> None:
        self._drop_task()
        self.now = Insight()
        self.changed.emit()
        self._outdate()

    def _outdate(self) -> None:
        self._edited, self._outdated_task = True, self._task
        self._soon.start(150)

    def _follow_look(self) -> None:
        before, look = self._look, self._space.preferences.look
        self._look = look
        if (look.cutoff, look.unfamiliar) != (before.cutoff, before.unfamiliar):
            self._outdate()

    def _start_later(self) -> None:
        if not self._soon.isActive():
            self._soon.start(1000)

    def _start(self) -> None:
        if self._task is not None:
            self._soon.start(150)
        elif work := self._work():
            self._task = Task(work, self._ended.emit)

    def _take(self) -> None:
        task, self._task = self._task, None
        if task is not None:
            with reporting(self._space.window):
                result = task.result()
                if task is not self._outdated_task:
                    self._edited, self.now = False, result
                    self.changed.emit()

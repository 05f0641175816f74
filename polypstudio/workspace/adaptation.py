"""Starting an adaptation, following it, and acting on its result."""

from enum import Enum, auto
from pathlib import Path
from typing import NamedTuple

from psygnal import Signal

from polypengine.adaptation.gallery import frames_to_check
from polypengine.adaptation.plan import SUGGESTED_FRAMES, Plan, default_plan
from polypstudio.jobs.adaptation import (
    AdaptationJob,
    AdaptRequest,
    discard,
    interrupted,
    new_model_path,
)
from polypstudio.project.policy import FramePolicy
from polypstudio.project.training_data import usable_recordings
from polypstudio.workspace.frame_checks import FrameChecks
from polypstudio.workspace.interfaces import Question, Timer
from polypstudio.workspace.state import WorkspaceState

_POLL_SECONDS = 0.25


class Phase(Enum):
    """Where an adaptation stands."""

    READY = auto()
    RUNNING = auto()
    FAILED = auto()
    DONE = auto()


class TrainingCounts(NamedTuple):
    """What the open project offers to learn from."""

    recordings: int
    test_recordings: int
    """Those that are left out, because they or their patients are in the test split."""
    checked_frames: int
    other_frames: int


class Adaptation:
    """The adaptation that is running, or the last one until its outcome has been seen."""

    changed = Signal()
    ended = Signal()
    suggested = Signal()
    """The frames to check have been chosen, and wait in `checks`."""

    def __init__(self, state: WorkspaceState, checks: FrameChecks) -> None:
        self._state, self.checks = state, checks
        self.job: AdaptationJob | None = None
        self._timer = Timer(state.runner, self._poll)
        state.model_changed.connect(self._announce)

    @property
    def phase(self) -> Phase:
        if self.job is None:
            return Phase.READY
        return (
            Phase.RUNNING if not self.job.ended else Phase.FAILED if self.job.error else Phase.DONE
        )

    @property
    def plan(self) -> Plan:
        return default_plan(self._state.playback.status.on_gpu).sized(*self._size())

    def counts(self) -> TrainingCounts:
        project = self._state.require_project().project
        rows = usable_recordings(project)
        policies = (FramePolicy.of(project, row) for row in rows)
        checked = sum(int((one.teaches_mask | one.teaches_no_polyp).sum()) for one in policies)
        others = sum(row.frame_count for row in rows) - checked
        return TrainingCounts(len(rows), len(project.recordings()) - len(rows), checked, others)

    def start(self, replacing: Path | None = None) -> None:
        """``replacing`` is an interrupted run, whose checkpoints are thrown away."""
        project = self._state.require_project().project.path
        if replacing is not None:
            discard(replacing)
        self._launch(project, new_model_path())

    def suggest(self) -> None:
        self._launch(self._state.require_project().project.path, new_model_path(), SUGGESTED_FRAMES)

    async def check_changed_frames(self) -> None:
        """Leave the new model unused, and check the frames on which it differs most."""
        if (job := self.job) is not None:
            self.checks.offer(frames_to_check(job.request.out))
            self.forget()
            await self.checks.go_on()

    def resume(self) -> None:
        if unfinished := interrupted():
            self._launch(None, unfinished)

    async def cancel(self) -> None:
        question = Question(
            "Stop adapting, and lose what has been done?", {True: "Stop"}, "Carry on"
        )
        loses_work = self.job is not None and not self.job.request.suggest
        agreed = not loses_work or await self._state.ask(question)
        if agreed and (job := self.job) and not job.ended:
            self._timer.stop()
            await self._state.run("Stopping", lambda _: job.abandon())
            self.forget()

    def forget(self) -> None:
        self.job = None
        self._timer.stop()
        self._announce()

    def shut_down(self) -> None:
        """The next start of the program offers to resume."""
        self._timer.stop()
        if self.job is not None and not self.job.ended:
            self.job.process.kill()

    def _size(self) -> tuple[int | None, int | None]:
        settings = self._state.settings.values
        return settings.adapt_frames or None, settings.adapt_steps or None

    def _launch(self, project: Path | None, out: Path, suggest: int = 0) -> None:
        model = self._state.model
        request = AdaptRequest(project, model.path, out, model.device, *self._size(), suggest)
        self.job = AdaptationJob(request, self._state.playback.status.on_gpu)
        self._timer.restart(_POLL_SECONDS)
        self._announce()

    def _poll(self) -> None:
        assert self.job is not None
        self.job.poll()
        if self.job.ended and self.job.suggested:
            self.checks.offer(self.job.suggested)
            self.forget()
            self.suggested.emit()
            return
        self._announce()
        if self.phase == Phase.RUNNING:
            self._timer.restart(_POLL_SECONDS)
        else:
            self.ended.emit()

    def _announce(self) -> None:
        self._state.service.set_adapting(self.phase == Phase.RUNNING)
        self.changed.emit()

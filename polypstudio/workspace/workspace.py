"""The whole application, less its window."""

from psygnal import Signal

from polypengine.errors import describe
from polypstudio.jobs.awake import KeepAwake
from polypstudio.predictions.model_choice import ModelChoice
from polypstudio.settings import SettingsFile
from polypstudio.workspace.adaptation import Adaptation, Phase
from polypstudio.workspace.analysis import ProjectAnalysis
from polypstudio.workspace.clicks import Clicks
from polypstudio.workspace.findings.look_alikes import LookAlikes
from polypstudio.workspace.findings.repairs import FindingRepairs
from polypstudio.workspace.findings.review import FindingReview
from polypstudio.workspace.findings.verdicts import Verdicts
from polypstudio.workspace.frame_checks import FrameChecks
from polypstudio.workspace.guidance.next_step import NextStep
from polypstudio.workspace.guidance.notices import Notices
from polypstudio.workspace.guidance.tour import Tour
from polypstudio.workspace.interfaces import Asker, Runner, Timer
from polypstudio.workspace.lesions import LesionCommands
from polypstudio.workspace.marks import MarkCommands
from polypstudio.workspace.models import ModelCommands
from polypstudio.workspace.opening import Opening
from polypstudio.workspace.outlining.background import Outlining
from polypstudio.workspace.outlining.commands import SheetCommands
from polypstudio.workspace.procedure.navigation import Navigation
from polypstudio.workspace.review import FrameReview
from polypstudio.workspace.selection import Selection
from polypstudio.workspace.state import WorkspaceState
from polypstudio.workspace.study.study import Study
from polypstudio.workspace.summary import ReviewSummary

_SAVE_SETTINGS_SECONDS = 0.5
_KEEP_AWAKE_SECONDS = 15


class Workspace(WorkspaceState):
    """Everything that the window shows and does. Widgets draw it and forward input to it."""

    shutting_down = Signal()

    def __init__(
        self, model: ModelChoice, settings: SettingsFile, asker: Asker, runner: Runner
    ) -> None:
        super().__init__(model, settings, asker, runner)
        self.notices = Notices(self)
        self.navigation = Navigation(self)
        self.selection = Selection(self)
        self.outlining = Outlining(self, self.selection)
        self.sheets = SheetCommands(self, self.selection, self.outlining, self._go_on)
        self.review = FrameReview(self, self.selection, self.sheets, self.navigation)
        self.study = Study(self, self.selection, self.review)
        self.opening = Opening(self, self.study.worklist.propose)
        self.clicks = Clicks(self, self.review)
        self.lesions = LesionCommands(self, self.selection, self.navigation)
        self.summary = ReviewSummary(self)
        self.findings = FindingReview(self, self.selection, self.summary, self.navigation)
        self.verdicts = Verdicts(self, self.selection, self.findings, self.sheets.open_lesion)
        self.repairs = FindingRepairs(self, self.selection, self.summary, self.findings)
        self.look_alikes = LookAlikes(self, self.summary, self.findings, self.verdicts)
        self.marks = MarkCommands(self, self.selection, self.summary)
        self.analysis = ProjectAnalysis(self)
        self.models = ModelCommands(self)
        self.adaptation = Adaptation(self, FrameChecks(self, self.sheets))
        self.next_step = NextStep(self, self.selection, self.sheets, self.findings, self.study)
        self.tour = Tour(self, self.opening, self.sheets)
        self.is_shut_down = False
        self._saving = Timer(runner, self._save_settings)
        settings.changed.connect(lambda: self._saving.start(_SAVE_SETTINGS_SECONDS))
        if settings.notice:
            self.post_notice(settings.notice)
        self._awake, self._watching = KeepAwake(), Timer(runner, self._keep_awake)
        self._watching.start(_KEEP_AWAKE_SECONDS)

    @property
    def has_long_work(self) -> bool:
        """Whether something is under way that goes on without the user."""
        analysing = self.playback.status.rate > 0
        adapting = self.adaptation.phase == Phase.RUNNING
        return self.is_working or analysing or adapting or self.outlining.lesion is not None

    def propagate(self, step: int = 0) -> None:
        """Approving moves on by a frame, so straight after that it starts from the approved one."""
        approved, policy = self.review.approved_frame_just_left, self.require_recording().policy
        if approved is not None and not policy.checked[self.playback.index]:
            self.playback.seek(approved)
        self.outlining.propagate(step)

    async def next_to_review(self) -> None:
        """Within the lesion in view until that is done, and then by the recording's queue."""
        if not self.sheets.next_in_lesion():
            await self.findings.next_in_queue()

    async def set_reviewer(self, name: str) -> None:
        before = self.reader
        self.settings.update(reviewer=name)
        if self.reader != before:
            await self.refresh_overview(self.reader)
            self.project_changed.emit()

    async def shut_down(self) -> None:
        """Close the project and tell every worker to stop. `wait_for_workers` sees them end."""
        try:
            await self.set_project(None)
        finally:
            self.outlining.shut_down()
            self.study.worklist.shut_down()
            for part in (self.clicks, self.summary, self.analysis, self.adaptation, self.playback):
                part.shut_down()
            self.shutting_down.emit()
            self._watching.stop()
            self._awake.shut_down()
            self._saving.stop()
            self._save_settings()
            self.is_shut_down = True

    async def _go_on(self) -> None:
        await self.verdicts.go_on()

    def _keep_awake(self) -> None:
        self._awake.set(self.has_long_work)
        self._watching.start(_KEEP_AWAKE_SECONDS)

    def _save_settings(self) -> None:
        try:
            self.settings.save()
        except OSError as error:
            text = f"The settings could not be saved: {describe(error)}"
            self.notice.emit(text, lambda: not self.settings.is_saved)

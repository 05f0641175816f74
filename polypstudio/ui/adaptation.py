"""The window's hold on an adaptation: starting it, following it, and what it left."""

from pathlib import Path

from PySide6.QtCore import QObject, QTimer, Signal

from polypengine.adaptation.plan import Plan, default_plan
from polypstudio.jobs.adaptation import AdaptationJob, AdaptRequest, discard, new_model_path
from polypstudio.ui.workspace import Workspace


class Adaptation(QObject):
    changed = Signal()
    ended = Signal()

    def __init__(self, workspace: Workspace) -> None:
        super().__init__(workspace)
        self.workspace = workspace
        self.job: AdaptationJob | None = None
        """The one that runs, or the last until its outcome has been seen."""
        self._timer = QTimer(self, interval=250)
        self._timer.timeout.connect(self._poll)
        workspace.playback.model_changed.connect(self._share_machine)

    @property
    def running(self) -> bool:
        return self.job is not None and not self.job.ended

    @property
    def on_gpu(self) -> bool:
        return self.workspace.playback.status.device not in (None, "CPU")

    @property
    def plan(self) -> Plan:
        return default_plan(self.on_gpu).sized(*self.workspace.preferences.adaptation_size)

    def start(self, unfinished: Path | None = None) -> None:
        space, model = self.workspace, self.workspace.playback.model
        project = None if unfinished or space.project is None else space.project.path
        size = space.preferences.adaptation_size
        request = AdaptRequest(
            project, model.path, unfinished or new_model_path(), model.device, *size
        )
        self.job = AdaptationJob(request, self.on_gpu)
        self._timer.start()
        self._share_machine()

    def cancel(self) -> None:
        if self.job is not None and self.running:
            self.job.stop()
            discard(self.job.request.out)
        self.forget()

    def forget(self) -> None:
        self.job = None
        self._timer.stop()
        self._share_machine()

    def shut_down(self) -> None:
        """The next start of the program offers to resume."""
        self._timer.stop()
        if self.job is not None and self.running:
            self.job.stop()

    def _poll(self) -> None:
        assert self.job is not None
        self.job.poll()
        self._share_machine()
        if self.job is not None and self.job.ended:
            self._timer.stop()
            self.ended.emit()

    def _share_machine(self) -> None:
        self.workspace.playback.analyser.give_way(self.running)
        self.changed.emit()

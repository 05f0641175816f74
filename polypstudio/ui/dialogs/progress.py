"""The dialog that shows long work."""

from typing import Any

from PySide6.QtCore import QTimer
from PySide6.QtWidgets import QDialog, QDialogButtonBox, QProgressBar, QVBoxLayout, QWidget

from polypstudio.jobs.worker import Job
from polypstudio.ui.dialogs.messages import topmost
from polypstudio.ui.widgets import label


class ProgressDialog(QDialog):
    """A job's progress, with Cancel."""

    def __init__(self, window: QWidget, title: str, job: Job[Any]) -> None:
        super().__init__(topmost(window))
        self.setWindowTitle("PolypStudio")
        self.setMinimumWidth(420)
        self.setProperty("transient", True)
        self.job, self._stage, self._bar = job, label(role="muted"), QProgressBar(maximum=0)
        buttons = QDialogButtonBox(QDialogButtonBox.StandardButton.Cancel)
        buttons.rejected.connect(self.reject)
        layout = QVBoxLayout(self)
        for widget in (label(title, wrap=True), self._bar, self._stage, buttons):
            layout.addWidget(widget)
        ticker = QTimer(self, interval=100)
        ticker.timeout.connect(self._refresh)
        ticker.start()

    def finish(self) -> None:
        self.accept()
        self.deleteLater()

    def reject(self) -> None:
        """Cancel asks the work to stop, and the dialog goes when it has."""
        self.job.interrupted.set()
        self._stage.setText("Cancelling…")

    def _refresh(self) -> None:
        if (progress := self.job.progress) and not self.job.interrupted.is_set():
            self._stage.setText(progress.stage)
            self._bar.setMaximum(1000 if progress.total > 0 else 0)
            self._bar.setValue(1000 * progress.done // max(1, progress.total))

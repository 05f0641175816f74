"""The commands about models and their cache, each with its dialog."""

from pathlib import Path
from typing import TYPE_CHECKING

from PySide6.QtCore import QObject, Qt, QTimer
from PySide6.QtWidgets import QDialog, QFileDialog

from polypstudio.jobs.task import Task
from polypstudio.predictions.cache_limit import import_predictions, trim_cache
from polypstudio.ui.adaptation import Adaptation
from polypstudio.ui.dialogs import run_task

if TYPE_CHECKING:
    from polypstudio.ui.adapt_dialog import AdaptDialog

_TRIM_MINUTES = 2


class ModelCommands(QObject):
    def __init__(self, adaptation: Adaptation) -> None:
        super().__init__(adaptation)
        self._adaptation, self._space = adaptation, adaptation.workspace
        self.dialog: AdaptDialog | None = None
        adaptation.ended.connect(self._announce)
        self._trimming = QTimer(self, interval=60_000 * _TRIM_MINUTES)
        self._trimming.timeout.connect(self.trim)
        self._trimming.start()

    def adapt(self) -> None:
        from polypstudio.ui.adapt_dialog import AdaptDialog

        self.dialog = self.dialog or AdaptDialog(self._adaptation)
        self.dialog.present()

    def models(self) -> None:
        from polypstudio.ui.models_dialog import ModelsDialog

        _open(ModelsDialog(self._space))

    def settings(self) -> None:
        from polypstudio.ui.settings_dialog import SettingsDialog

        _open(SettingsDialog(self._space))

    def import_predictions(self) -> None:
        window, title = self._space.window, "The folder that polypstudio segment --cache wrote"
        if name := QFileDialog.getExistingDirectory(window, title):
            count = run_task(window, "Copying", lambda _: import_predictions(Path(name)))
            self._space.reload()
            self._space.playback.notice.emit(f"Recordings whose analysis was taken in: {count:,}")

    def trim(self) -> Task[None]:
        limit = self._space.preferences.cache_gigabytes * 10**9
        return Task(lambda _: trim_cache(limit), lambda: None)

    def _announce(self) -> None:
        """No dialog comes up unasked, since it would take the keys from someone who is drawing."""
        if self.dialog is None or not self.dialog.isVisible():
            self._space.playback.notice.emit("Adapting has ended. Press Adapt to see the result.")


def _open(dialog: QDialog) -> None:
    dialog.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
    dialog.open()

"""The settings: the reviewer's name, the device, the colours and the cache."""

from PySide6.QtWidgets import (
    QComboBox,
    QDialog,
    QFormLayout,
    QHBoxLayout,
    QLineEdit,
    QPushButton,
    QSpinBox,
)

from polypstudio.predictions.cache_limit import cache_bytes, clear_cache
from polypstudio.ui.dialogs import confirm_buttons, reporting, run_task
from polypstudio.ui.theme import label, swatch
from polypstudio.ui.workspace import Workspace

_DEVICES = {"auto": "The GPU, if there is one", "cpu": "The CPU", "cuda": "The GPU"}
_COLOURS = {
    "Cyan": "#00e5ff",
    "Green": "#39ff6a",
    "Blue": "#3d7bff",
    "Yellow": "#fff23d",
    "White": "#ffffff",
}


class SettingsDialog(QDialog):
    def __init__(self, workspace: Workspace) -> None:
        super().__init__(workspace.window)
        self.setWindowTitle("Settings")
        self._space, preferences = workspace, workspace.preferences
        self.reviewer = QLineEdit(preferences.reviewer)
        self.device, self.colour = QComboBox(), QComboBox()
        device = workspace.playback.model.device
        for name, text in ({device: device} | _DEVICES).items():
            self.device.addItem(text, name)
        for text, colour in _COLOURS.items():
            self.colour.addItem(swatch(colour), text, colour)
        self.colour.setCurrentIndex(max(0, self.colour.findData(preferences.look.mask_colour)))
        self.limit = QSpinBox(minimum=1, maximum=10_000, suffix=" GB")
        self.limit.setValue(preferences.cache_gigabytes)
        self.used, self.clear = (
            label(role="muted"),
            QPushButton("Clear the cache", autoDefault=False),
        )
        self.clear.clicked.connect(self._clear)
        usage = QHBoxLayout()
        usage.addWidget(self.used, 1)
        usage.addWidget(self.clear)
        form = QFormLayout(self)
        form.addRow("Reviewer's name", self.reviewer)
        form.addRow("Run the model on", self.device)
        form.addRow("Colour of the model's mask", self.colour)
        form.addRow("Cache size limit", self.limit)
        form.addRow(usage)
        form.addRow(label("The cache holds the model's results, never your masks.", "muted"))
        form.addRow(confirm_buttons(self, "Save"))
        self._measure()

    def accept(self) -> None:
        space, preferences = self._space, self._space.preferences
        preferences.set_reviewer(self.reviewer.text())
        preferences.set_look("mask_colour", self.colour.currentData())
        preferences.store.setValue("cache_gigabytes", self.limit.value())
        super().accept()
        if self.device.currentData() != space.playback.model.device:
            preferences.store.setValue("device", self.device.currentData())
            with reporting(space.window):
                space.use_model(space.playback.model.path, self.device.currentData())

    def _measure(self) -> None:
        used = run_task(self._space.window, "Measuring the cache", lambda _: cache_bytes())
        self.used.setText(f"{used / 1e6:,.0f} MB in use")

    def _clear(self) -> None:
        with reporting(self), self._space.playback.analyser.resting():
            run_task(self, "Clearing the cache", lambda _: clear_cache())
            self._space.reload()
            self._measure()

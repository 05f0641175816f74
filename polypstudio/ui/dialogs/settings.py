"""The settings: the reviewer's name, the device and mode, the colours and the cache."""

from PySide6.QtWidgets import (
    QComboBox,
    QDialog,
    QFormLayout,
    QHBoxLayout,
    QLineEdit,
    QPushButton,
    QSpinBox,
    QWidget,
)

from polypengine.inference.modes import Mode
from polypstudio.predictions.cache_limit import cache_bytes
from polypstudio.ui.dialogs.messages import confirm_buttons
from polypstudio.ui.theme import swatch
from polypstudio.ui.widgets import label
from polypstudio.workspace.workspace import Workspace

_DEVICES = {"auto": "The GPU, if there is one", "cpu": "The CPU", "cuda": "The GPU"}
_MODES: dict[Mode | None, str] = {
    None: "Careful on a GPU, and standard on a CPU",
    "fast": "Fast: the full model only where a quick look finds something",
    "standard": "Standard: the full model on every frame",
    "careful": "Careful: extra looks at anything doubtful",
}
_COLOURS = {
    "Cyan": "#00e5ff",
    "Green": "#39ff6a",
    "Blue": "#3d7bff",
    "Yellow": "#fff23d",
    "White": "#ffffff",
}


class SettingsDialog(QDialog):
    """The form for the settings that are not in the overlay panel."""

    def __init__(self, window: QWidget, space: Workspace) -> None:
        super().__init__(window)
        self.setWindowTitle("Settings")
        self._space, settings = space, space.settings
        self.reviewer = QLineEdit(space.reader.name)
        self.device, self.mode, self.colour = QComboBox(), QComboBox(), QComboBox()
        for mode, text in _MODES.items():
            self.mode.addItem(text, mode)
        self.mode.setCurrentIndex([*_MODES].index(space.model.mode))
        device = space.model.device
        for name, text in ({device: device} | _DEVICES).items():
            self.device.addItem(text, name)
        for text, colour in _COLOURS.items():
            self.colour.addItem(swatch(colour), text, colour)
        self.colour.setCurrentIndex(max(0, self.colour.findData(settings.overlay.mask_colour)))
        self.limit = QSpinBox(minimum=1, maximum=10_000, suffix=" GB")
        self.limit.setValue(settings.values.cache_gigabytes)
        self.used, self.clear = (
            label(role="muted"),
            QPushButton("Clear the cache", autoDefault=False),
        )
        self.clear.clicked.connect(lambda: space.act(self._clear))
        usage = QHBoxLayout()
        usage.addWidget(self.used, 1)
        usage.addWidget(self.clear)
        form = QFormLayout(self)
        form.addRow("Reviewer's name", self.reviewer)
        form.addRow("Run the model on", self.device)
        form.addRow("Mode", self.mode)
        form.addRow("Colour of the model's mask", self.colour)
        form.addRow("Cache size limit", self.limit)
        form.addRow(usage)
        form.addRow(label("The cache holds the model's results, never your masks.", "muted"))
        form.addRow(confirm_buttons(self, "Save"))
        self.accepted.connect(lambda: space.act(self._save))
        space.act(self._measure)

    async def _save(self) -> None:
        space = self._space
        space.settings.update_overlay(mask_colour=self.colour.currentData())
        space.settings.update(cache_gigabytes=self.limit.value())
        await space.set_reviewer(self.reviewer.text())
        await space.models.run_as(self.device.currentData(), self.mode.currentData())

    async def _measure(self) -> None:
        used = await self._space.run("Measuring the cache", lambda _: cache_bytes())
        self.used.setText(f"{used / 1e6:,.0f} MB in use")

    async def _clear(self) -> None:
        await self._space.analysis.clear_cache()
        await self._measure()

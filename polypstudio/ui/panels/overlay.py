"""The controls for how the picture, masks and heatmaps are drawn."""

from collections.abc import Callable, Mapping

from PySide6.QtCore import QSignalBlocker, Qt
from PySide6.QtGui import QAction
from PySide6.QtWidgets import (
    QCheckBox,
    QComboBox,
    QFormLayout,
    QHBoxLayout,
    QSlider,
    QToolButton,
    QWidget,
)

from polypengine.masks.drawing import HEAT_CEILING
from polypstudio.ui.theme import icon
from polypstudio.ui.widgets import aside, button, label, named
from polypstudio.workspace.workspace import Workspace

_KINDS = {
    "mixture": "Mixture of both",
    "self": "Self: within this frame",
    "mutual": "Mutual: from the reference",
}
_SCALE = f"The scale runs from 1 to {HEAT_CEILING:.0f} times uniform attention."
_EXPLANATIONS = {
    "fill": "How strongly a mask tints what it covers",
    "cutoff": "How sure the model must be of a pixel. A higher cut-off gives a smaller mask.",
    "heatmap": "Dots show what the model attends to, and not whether it is right (T)",
    "unfamiliar": "Marks in violet what is unlike anything that the model learnt from (Shift+T)",
}


class OverlayPanel(QWidget):
    """The panel that edits the overlay's style."""

    def __init__(self, space: Workspace, actions: Mapping[str, QAction]) -> None:
        super().__init__()
        self._space, self._settings = space, space.settings
        self._updates: list[Callable[[], object]] = []
        self.controls: dict[str, QWidget] = {}

        form = QFormLayout(self)
        form.setVerticalSpacing(5)
        form.addRow(label("Overlay", "heading"))
        form.addRow(self._switch("outline", "Outline"))
        form.addRow("Fill", self._slider("fill", "Fill opacity", 0, 100))
        form.addRow("Cut-off", self._slider("cutoff", "Cut-off", 5, 95))
        form.addRow(self._switch("heatmap", "Where the model looks"))
        form.addRow(self._switch("unfamiliar", "Unfamiliar content"))

        advanced = QWidget(visible=False)
        toggle = self.advanced = aside(QToolButton())
        toggle.setText("Advanced")
        toggle.setIcon(icon("chevron-right"))
        toggle.setCheckable(True)
        toggle.setToolButtonStyle(Qt.ToolButtonStyle.ToolButtonTextBesideIcon)
        toggle.toggled.connect(advanced.setVisible)
        toggle.toggled.connect(
            lambda on: toggle.setIcon(icon("chevron-down" if on else "chevron-right"))
        )
        toggle.clicked.connect(lambda on: self._settings.update(layout_advanced=on))
        toggle.setChecked(self._settings.values.layout_advanced)
        form.addRow(toggle)
        form.addRow(advanced)
        inner = QFormLayout(advanced)
        inner.setContentsMargins(0, 0, 0, 0)
        inner.setVerticalSpacing(5)
        kind = self.controls["heatmap_kind"] = aside(named(QComboBox(), "Kind of attention"))
        kind.addItems(list(_KINDS.values()))
        kind.activated.connect(lambda place: self._set("heatmap_kind", list(_KINDS)[place]))
        self._updates.append(
            lambda: kind.setCurrentIndex([*_KINDS].index(self._settings.overlay.heatmap_kind))
        )
        inner.addRow("Attention", kind)
        inner.addRow("Opacity", self._slider("heatmap_opacity", "Heatmap opacity", 10, 100))
        inner.addRow(label(_SCALE, "muted", wrap=True))
        inner.addRow(self._switch("heatmap_wash", "Draw it as a colour wash"))
        inner.addRow(self._switch("inset", "Show the reference frame"))
        inner.addRow(self._switch("follow_cursor", "Follow the cursor when paused"))

        heading = QHBoxLayout()
        heading.addWidget(label("Picture, for viewing only", "heading"), 1)
        heading.addWidget(button(actions["reset_tones"]))
        form.addRow(heading)
        form.addRow("Brightness", self._slider("brightness", "Brightness", -100, 100))
        form.addRow("Contrast", self._slider("contrast", "Contrast", -100, 100))

        for name, text in _EXPLANATIONS.items():
            self.controls[name].setToolTip(text)

        self._settings.overlay_changed.connect(self._refresh)
        space.model_changed.connect(self._refresh)
        space.project_changed.connect(self._refresh)
        self._refresh()

    def _set(self, name: str, value: object) -> None:
        self._settings.update_overlay(**{name: value})

    def _switch(self, name: str, text: str) -> QWidget:
        box = self.controls[name] = aside(QCheckBox(text))
        box.clicked.connect(lambda on: self._set(name, on))
        self._updates.append(lambda: box.setChecked(getattr(self._settings.overlay, name)))
        return box

    def _slider(self, name: str, text: str, low: int, high: int) -> QHBoxLayout:
        slider = self.controls[name] = aside(named(QSlider(Qt.Orientation.Horizontal), text))
        slider.setRange(low, high)
        slider.valueChanged.connect(lambda value: self._set(name, value / 100))
        figure = label(role="muted")
        figure.setMinimumWidth(self.fontMetrics().horizontalAdvance("+100 %"))

        def update() -> None:
            with QSignalBlocker(slider):
                slider.setValue(round(100 * getattr(self._settings.overlay, name)))
            value = slider.value()
            figure.setText(f"{value} %" if low >= 0 else f"{value:+} %" if value else "0 %")

        self._updates.append(update)
        row = QHBoxLayout()
        row.addWidget(slider)
        row.addWidget(figure)
        return row

    def _refresh(self) -> None:
        for update in self._updates:
            update()
        sighted = self._space.reader.sees_model
        attends = sighted and self._space.model.header.settings.attention
        for name in ("cutoff", "unfamiliar"):
            self.controls[name].setEnabled(sighted)
        for name in ("heatmap", "inset"):
            self.controls[name].setEnabled(attends)
        for name in ("heatmap_kind", "heatmap_opacity", "heatmap_wash", "follow_cursor"):
            self.controls[name].setEnabled(attends and self._settings.overlay.heatmap)

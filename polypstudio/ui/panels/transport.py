"""The bar under the picture: play, step, speed, frame and time, and the timeline's key."""

from collections.abc import Mapping

from PySide6.QtCore import Qt
from PySide6.QtGui import QAction
from PySide6.QtWidgets import QComboBox, QHBoxLayout, QWidget

from polypstudio.formatting import clock
from polypstudio.project.rows import TAGS, State
from polypstudio.ui.theme import STATE_COLOURS, icon, swatch
from polypstudio.ui.widgets import aside, button, label, named
from polypstudio.workspace.opened import ProcedureFile
from polypstudio.workspace.playback import SPEEDS
from polypstudio.workspace.workspace import Workspace


class Transport(QWidget):
    """The controls for playing, with the position and the key to the timeline's colours."""

    def __init__(self, space: Workspace, actions: Mapping[str, QAction]) -> None:
        super().__init__()
        self._space, self._selection, self._playback = space, space.selection, space.playback
        self._play = actions["play"]
        self._speed = aside(named(QComboBox(), "Speed"))
        self._speed.addItems([f"Speed {speed:g}×" for speed in SPEEDS])
        self._speed.activated.connect(lambda place: self._playback.set_speed(SPEEDS[place]))
        self.place, self._stretch = label(), label(role="warning")
        self._key = QWidget()
        key = QHBoxLayout(self._key)
        key.setContentsMargins(0, 0, 0, 0)
        key.setSpacing(4)
        key.addWidget(label("Review:", "muted"))
        for state in (
            State.APPROVED,
            State.CORRECTED,
            State.PROPAGATED,
            State.NO_POLYP,
            State.UNUSABLE,
        ):
            chip = label()
            chip.setPixmap(swatch(STATE_COLOURS[state]).pixmap(9, 9))
            key.addSpacing(8)
            key.addWidget(chip)
            key.addWidget(label(state.label, "muted"))
        self._tags = QWidget()
        tags = QHBoxLayout(self._tags)
        tags.setContentsMargins(8, 0, 0, 0)
        tags.setSpacing(2)
        tags.addWidget(label("Tag:", "muted"))
        self.tags = {kind: aside(button(actions[f"tag_{kind}"])) for kind in TAGS}
        for one in self.tags.values():
            one.setToolButtonStyle(Qt.ToolButtonStyle.ToolButtonTextOnly)
            tags.addWidget(one)

        layout = QHBoxLayout(self)
        layout.setContentsMargins(6, 3, 10, 3)
        for name in ("back", "play", "forward"):
            layout.addWidget(button(actions[name]))
        layout.addWidget(self._speed)
        layout.addSpacing(6)
        layout.addWidget(self.place)
        layout.addStretch()
        layout.addWidget(self._stretch)
        layout.addWidget(self._tags)
        layout.addWidget(self._key)
        # On a narrow screen the key is cut, rather than the window widened.
        self.setMinimumWidth(400)
        space.procedure_changed.connect(self._fit_place)
        self._playback.frame_changed.connect(self._show_place)
        self._playback.playing_changed.connect(self._show_playing)
        space.selection.stretch_changed.connect(self._show_stretch)
        self._show_playing()
        self._show_stretch()

    def _place_text(self, file: ProcedureFile, index: int) -> str:
        """The time is the procedure's. Frames count within their file, as they do in exports."""
        procedure = self._space.require_procedure()
        time = (
            f"Time {clock(procedure.times[file.start + index], 2)} of {clock(procedure.seconds, 2)}"
        )
        frame = f"Frame {index:,} of {file.row.frame_count - 1:,}"
        if len(procedure.files) > 1:
            frame += f" in file {procedure.files.index(file) + 1}"
        return f"{time}    {frame}"

    def _fit_place(self) -> None:
        """A width of its own, so that counting frames does not lay the window out again."""
        files = self._space.procedure.files if self._space.procedure else ()
        texts = (self._place_text(file, file.row.frame_count - 1) for file in files)
        widest = max(map(self.fontMetrics().horizontalAdvance, texts), default=0)
        self.place.setFixedWidth(widest + 16)

    def _show_place(self) -> None:
        current, shown = self._space.current, self._playback.shown
        index = shown.index if shown else self._playback.index
        self.place.setText(self._place_text(current, index) if current else "")

    def _show_playing(self) -> None:
        self._play.setIcon(icon("pause" if self._playback.playing else "play"))
        self._speed.setCurrentIndex(SPEEDS.index(self._playback.speed))

    def _show_stretch(self) -> None:
        stretch = self._selection.stretch
        self._key.setVisible(stretch is None)
        self._tags.setVisible(stretch is not None)
        self._stretch.setText(f"Selected: frames {stretch[0]:,}–{stretch[-1]:,}" if stretch else "")

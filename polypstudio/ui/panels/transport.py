"""The bar under the picture: play, step, speed, frame and time, and the timeline's key."""

from collections.abc import Mapping

from PySide6.QtGui import QAction
from PySide6.QtWidgets import QComboBox, QHBoxLayout, QWidget

from polypstudio.formatting import clock
from polypstudio.project.rows import State
from polypstudio.ui.actions import button
from polypstudio.ui.theme import STATE_COLOURS, aside, icon, label, named, swatch
from polypstudio.workspace.playback import SPEEDS
from polypstudio.workspace.workspace import Workspace


class Transport(QWidget):
    """The controls for playing, with the position and the key to the timeline's colours."""

    def __init__(self, space: Workspace, actions: Mapping[str, QAction]) -> None:
        super().__init__()
        self._selection, self._playback = space.selection, space.playback
        self._play = actions["play"]
        self._speed = aside(named(QComboBox(), "Speed"))
        self._speed.addItems([f"{speed:g}×" for speed in SPEEDS])
        self._speed.activated.connect(lambda place: self._playback.set_speed(SPEEDS[place]))
        self._place, self._stretch = label(), label(role="warning")
        # A width of its own, so that counting frames does not lay the window out again.
        self._place.setFixedWidth(
            self.fontMetrics().horizontalAdvance("Frame 000,000 of 000,000    000:00.00 / 000:00")
        )
        self._key = QWidget()
        key = QHBoxLayout(self._key)
        key.setContentsMargins(0, 0, 0, 0)
        key.setSpacing(4)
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

        layout = QHBoxLayout(self)
        layout.setContentsMargins(6, 3, 10, 3)
        for name in ("back", "play", "forward"):
            layout.addWidget(button(actions[name]))
        layout.addWidget(self._speed)
        layout.addSpacing(6)
        layout.addWidget(self._place)
        layout.addStretch()
        layout.addWidget(self._stretch)
        layout.addWidget(self._key)
        self.setMinimumWidth(
            400
        )  # on a narrow screen the key is cut, rather than the window widened
        self._playback.frame_changed.connect(self._show_place)
        self._playback.playing_changed.connect(self._show_playing)
        space.selection.stretch_changed.connect(self._show_stretch)
        self._show_playing()

    def _show_place(self) -> None:
        shown = self._playback.shown
        if shown is None:
            self._place.clear()
            return
        times = shown.request.analysed.recording.times
        time = f"{clock(times[shown.index], 2)} / {clock(times[-1])}"
        self._place.setText(f"Frame {shown.index:,} of {len(times) - 1:,}    {time}")

    def _show_playing(self) -> None:
        self._play.setIcon(icon("pause" if self._playback.playing else "play"))
        self._speed.setCurrentIndex(SPEEDS.index(self._playback.speed))

    def _show_stretch(self) -> None:
        stretch = self._selection.stretch
        self._key.setVisible(stretch is None)
        text = (
            ""
            if stretch is None
            else f"Enter, N, U and Del act on frames {stretch[0]:,}–{stretch[-1]:,}. Esc clears"
        )
        self._stretch.setText(text)

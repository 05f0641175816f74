"""The line over the picture that says what to do next, and that leads the tour."""

from collections.abc import Mapping
from functools import partial

from PySide6.QtCore import QEvent, QObject, Qt
from PySide6.QtGui import QAction, QRegion
from PySide6.QtWidgets import QFrame, QHBoxLayout, QToolButton, QWidget

from polypstudio.ui.tools.toolbox import Toolbox
from polypstudio.ui.widgets import aside, label
from polypstudio.workspace.guidance.next_step import Advice
from polypstudio.workspace.guidance.tour import STOPS, Part
from polypstudio.workspace.interfaces import Timer
from polypstudio.workspace.workspace import Workspace

_REFRESH_SECONDS = 0.12
_HIGHLIGHT_PIXELS = 3


class GuideBar(QFrame):
    """Shows the workspace's next step, or the tour's stop."""

    def __init__(
        self,
        space: Workspace,
        toolbox: Toolbox,
        actions: Mapping[str, QAction],
        parts: Mapping[Part, QWidget],
    ) -> None:
        super().__init__()
        self.setProperty("role", "guide")
        self._space, self._toolbox, self._actions, self._parts = space, toolbox, actions, parts
        self._advice, self.highlight = Advice(""), Highlight(self)
        self.heading, self.text = label(role="heading"), label(wrap=True)
        self.button, self.skip = aside(QToolButton()), aside(QToolButton())
        self.button.setProperty("role", "primary")
        self.skip.setText("Skip the tour")
        row = QHBoxLayout(self)
        row.setContentsMargins(10, 2, 4, 2)
        row.addWidget(self.heading)
        row.addWidget(self.text, 1)
        row.addWidget(self.button)
        row.addWidget(self.skip)
        # The picture must not change its size as the buttons come and go.
        row.addStrut(self.fontMetrics().height() + 14)

        self.button.clicked.connect(self._press)
        self.skip.clicked.connect(lambda: space.act(space.tour.end, mid_edit=True))
        self._soon = Timer(space.runner, self._refresh)
        for signal in (
            space.acted,
            space.playback.frame_changed,
            space.playback.status_changed,
            space.summary.changed,
            space.sheets.changed,
            space.study.adjudication.changed,
            space.study.worklist.statuses_changed,
            space.selection.stretch_changed,
            toolbox.options.changed,
        ):
            signal.connect(lambda: self._soon.start(_REFRESH_SECONDS))
        for signal in (
            space.tour.changed,
            space.worklist_toggled,
            space.recording_changed,
            space.project_changed,
        ):
            signal.connect(self._refresh)

    def _refresh(self) -> None:
        tour = self._space.tour
        if (stop := tour.stop) is not None:
            number = STOPS.index(stop) + 1
            self.heading.setText(f"Tour, {number} of {len(STOPS)}:")
            self._advice = Advice(stop.text, "Next" if number < len(STOPS) else "Finish")
        else:
            self.heading.setText("Next:")
            self._advice = self._advice_for_tool()
        self.text.setText(self._advice.text)
        self.button.setText(self._advice.button or "Next")
        self.button.setVisible(bool(self._advice.button))
        self.skip.setVisible(stop is not None and stop is not STOPS[-1])
        self.highlight.surround(self._parts[stop.part] if stop else None)

    def _advice_for_tool(self) -> Advice:
        in_view = not (self._space.playback.covered or self._space.on_worklist)
        if self._toolbox.tool.needs_whole_picture and in_view:
            return Advice(f"{self._toolbox.tool.help}. V puts the tool down.")
        return self._space.next_step.advice(self._toolbox.name)

    def _press(self) -> None:
        space, advice = self._space, self._advice
        if not advice.action:
            space.act(space.tour.go_on)
            return
        if advice.lesion is not None:
            space.act(partial(space.selection.select, advice.lesion))
        self._actions[advice.action].trigger()


class Highlight(QFrame):
    """A border round one part of the window, which keeps to its size and takes no clicks."""

    def __init__(self, owner: QWidget) -> None:
        super().__init__(owner)
        self.hide()
        self.setProperty("role", "highlight")
        self.setAttribute(Qt.WidgetAttribute.WA_TransparentForMouseEvents)
        self._owner = owner

    def surround(self, part: QWidget | None) -> None:
        if (before := self.parentWidget()) is not (parent := part or self._owner):
            if before is not None:
                before.removeEventFilter(self)
            self.setParent(parent)
            parent.installEventFilter(self)
            self._fit(parent)
        self.setVisible(part is not None)

    def eventFilter(self, watched: QObject, event: QEvent) -> bool:
        if event.type() == QEvent.Type.Resize and isinstance(watched, QWidget):
            self._fit(watched)
        return False

    def _fit(self, part: QWidget) -> None:
        whole, width = part.rect(), _HIGHLIGHT_PIXELS
        self.setGeometry(whole)
        self.setMask(QRegion(whole) - QRegion(whole.adjusted(width, width, -width, -width)))

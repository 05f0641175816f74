"""The sheet, with its heading and its buttons."""

from collections.abc import Callable, Mapping
from functools import partial

from PySide6.QtCore import QTimer
from PySide6.QtGui import QAction
from PySide6.QtWidgets import (
    QComboBox,
    QHBoxLayout,
    QSizePolicy,
    QVBoxLayout,
    QWidget,
)

from polypstudio.formatting import counted
from polypstudio.ui.panels.sheet_grid import SheetGrid
from polypstudio.ui.widgets import (
    aside,
    label,
    labelled_button,
    named,
    reading_milliseconds,
)
from polypstudio.workspace.interfaces import Timer
from polypstudio.workspace.outlining.contents import RATES
from polypstudio.workspace.outlining.sheet import Sheet
from polypstudio.workspace.workspace import Workspace


def _rate_name(rate: float | None) -> str:
    if rate is None:
        return "Check every frame"
    return (
        f"Check {counted(round(rate), 'frame')} a second"
        if rate >= 1
        else f"Check 1 frame in {counted(round(1 / rate), 'second')}"
    )


class SheetPanel(QWidget):
    """Stands in the place of the picture and its side panels while the sheet is showing."""

    def __init__(self, space: Workspace, grid: SheetGrid, actions: Mapping[str, QAction]) -> None:
        super().__init__()
        self._space, self.grid, self._hint = space, grid, ""
        self.title, self.summary = label(role="verdict"), label(role="muted")
        self.hint, self.forecast = label(role="warning"), label()
        self.rate = aside(named(QComboBox(), "How many frames to check"))
        self.rate.addItems([_rate_name(rate) for rate in RATES])
        self.approve = labelled_button(actions["approve_page"])
        self.approve.setProperty("role", "primary")
        for text in (self.summary, self.hint):
            text.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Preferred)
        top, bottom, column = QHBoxLayout(), QHBoxLayout(), QVBoxLayout(self)
        top.addWidget(self.title)
        top.addWidget(self.summary, 1)
        top.addWidget(self.rate)
        for name in ("whole_frames", "strike_empty", "previous_page", "next_page", "close_sheet"):
            top.addWidget(labelled_button(actions[name]))
        bottom.addWidget(self.hint, 1)
        bottom.addWidget(self.forecast)
        bottom.addWidget(self.approve)
        for row in (top, bottom):
            row.setContentsMargins(10, 4, 10, 4)
            row.setSpacing(10)
        column.setContentsMargins(0, 0, 0, 0)
        column.setSpacing(0)
        column.addLayout(top)
        column.addWidget(grid, 1)
        column.addLayout(bottom)
        self.setMinimumWidth(400)  # on a narrow screen text is cut, rather than the window widened

        self._soon = Timer(space.runner, self._describe)
        self._hint_timer = QTimer(self, singleShot=True)
        self._hint_timer.timeout.connect(partial(self._show_hint, ""))
        self.rate.activated.connect(lambda at: self._act(lambda sheet: sheet.set_rate(RATES[at])))
        grid.clicked.connect(partial(self._act_on_cell, actions["correct"]))
        grid.struck.connect(partial(self._act_on_cell, actions["strike"]))
        space.sheets.changed.connect(self._refresh)
        space.playback.covered_changed.connect(self._refresh)
        space.hint.connect(self._show_hint)

    def _act(self, command: Callable[[Sheet], object]) -> None:
        sheets = self._space.sheets
        self._space.act(lambda: sheets.showing and command(sheets.showing))

    def _act_on_cell(self, action: QAction, place: int) -> None:
        self._act(lambda sheet: sheet.highlight(place))
        action.trigger()

    def _refresh(self) -> None:
        self.grid.show_sheet(self._space.sheets.showing)
        self._soon.start(0.03)

    def _show_hint(self, text: str) -> None:
        self._hint = text if self._space.sheets.showing else ""
        if self._hint:
            self._hint_timer.start(reading_milliseconds(text))
        self._describe()

    def _describe(self) -> None:
        if (sheet := self._space.sheets.showing) is None:
            return
        self.title.setText(sheet.contents.title)
        self.summary.setText(sheet.summary())
        self.rate.setCurrentIndex(RATES.index(sheet.contents.rate))
        stills = self._space.require_recording().row.stills
        self.rate.setVisible(sheet.contents.has_rate and not stills)
        self.forecast.setText(sheet.forecast() if sheet.is_complete else "Drawing the page…")
        self.hint.setText(self._hint)

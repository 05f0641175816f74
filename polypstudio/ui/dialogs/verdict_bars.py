"""The paired bars that compare a new model with its parent."""

from collections.abc import Sequence

from PySide6.QtWidgets import QGridLayout, QLabel, QProgressBar, QWidget

from polypengine.adaptation.verdict import Bar, Outcome, Topic
from polypstudio.project.rows import State
from polypstudio.ui.theme import ACCENT, BASE, DISABLED, MUTED, STATE_COLOURS, WARNING
from polypstudio.ui.widgets import label, named

_OUTCOME_COLOURS = {
    Outcome.BETTER: STATE_COLOURS[State.APPROVED],
    Outcome.WORSE: WARNING,
    Outcome.TOO_CLOSE: MUTED,
}
_MODELS = (("Before", DISABLED), ("New", ACCENT))


class BarRow:
    """One topic's widgets, in two lines of the grid."""

    def __init__(self, grid: QGridLayout, line: int) -> None:
        self.title, self.source = label(), label(role="muted")
        self.outcome = label(role="verdict")
        self.values: list[QLabel] = []
        self.bars: list[QProgressBar] = []
        self._widgets: list[QWidget] = [self.title, self.source, self.outcome]
        grid.addWidget(self.title, line, 0)
        grid.addWidget(self.source, line + 1, 0)
        grid.addWidget(self.outcome, line, 4, 2, 1)
        grid.setRowMinimumHeight(line + 2, 6)
        for place, (name, colour) in enumerate(_MODELS):
            bar = named(QProgressBar(maximum=1000, textVisible=False), name)
            bar.setFixedHeight(12)
            bar.setStyleSheet(
                f"QProgressBar {{ background: {BASE}; border: none; }}"
                f"QProgressBar::chunk {{ background: {colour}; }}"
            )
            self.bars.append(bar)
            self.values.append(label())
            for column, widget in enumerate((label(name, "muted"), bar, self.values[-1]), 1):
                grid.addWidget(widget, line + place, column)
                self._widgets.append(widget)

    def show(self, bar: Bar | None) -> None:
        for widget in self._widgets:
            widget.setVisible(bar is not None)
        if bar is None:
            return
        self.title.setText(bar.title)
        self.source.setText(bar.source)
        self.outcome.setText(bar.caption)
        self.outcome.setStyleSheet(f"color: {_OUTCOME_COLOURS[bar.outcome]}")
        for place, share in enumerate((bar.before, bar.after)):
            self.bars[place].setValue(round(1000 * share))
            self.bars[place].setAccessibleName(f"{bar.title}, {_MODELS[place][0]}")
            self.values[place].setText(bar.percentages[place])


class VerdictBars(QWidget):
    """A row for each topic that could be measured."""

    def __init__(self) -> None:
        super().__init__()
        grid = QGridLayout(self)
        grid.setContentsMargins(0, 4, 0, 0)
        grid.setHorizontalSpacing(14)
        grid.setVerticalSpacing(0)
        grid.setColumnStretch(2, 1)
        self.rows = {topic: BarRow(grid, 3 * place) for place, topic in enumerate(Topic)}

    def show_bars(self, bars: Sequence[Bar]) -> None:
        self.setVisible(bool(bars))
        for topic, row in self.rows.items():
            row.show(next((one for one in bars if one.topic == topic), None))

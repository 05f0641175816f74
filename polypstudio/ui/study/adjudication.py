"""The bar over the picture while two readings are adjudicated."""

from collections.abc import Mapping

from PySide6.QtCore import Qt
from PySide6.QtGui import QAction
from PySide6.QtWidgets import QHBoxLayout, QToolButton, QWidget

from polypstudio.formatting import counted
from polypstudio.ui.theme import swatch
from polypstudio.ui.tools.toolbox import Toolbox
from polypstudio.ui.widgets import label
from polypstudio.workspace.study.adjudication import READER_COLOURS
from polypstudio.workspace.workspace import Workspace

_CHOICES = "take_first", "take_second", "take_union", "take_overlap", "draw_anew"


class AdjudicationBar(QWidget):
    """A button for each way to settle the disagreement in hand."""

    def __init__(self, space: Workspace, actions: Mapping[str, QAction], toolbox: Toolbox) -> None:
        super().__init__(visible=False)
        self._adjudication = space.study.adjudication
        self._toolbox, self.left = toolbox, label(role="muted")
        self.buttons: dict[str, QToolButton] = {}
        for name in (*_CHOICES, "skip_disagreement", "stop_adjudicating"):
            button = self.buttons[name] = QToolButton()
            button.setText(actions[name].iconText())
            button.setToolButtonStyle(Qt.ToolButtonStyle.ToolButtonTextBesideIcon)
            button.setFocusPolicy(Qt.FocusPolicy.TabFocus)
            button.setProperty("role", "primary" if name in _CHOICES else "")
            button.clicked.connect(actions[name].trigger)
        self._actions = actions
        layout = QHBoxLayout(self)
        layout.setContentsMargins(10, 4, 4, 4)
        for button in self.buttons.values():
            layout.addWidget(button)
        layout.insertStretch(len(_CHOICES))
        layout.insertWidget(len(_CHOICES) + 1, self.left)
        self._adjudication.changed.connect(self._refresh)

    def _refresh(self) -> None:
        adjudication, one = self._adjudication, self._adjudication.current
        self.setVisible(one is not None)
        if one is None:
            return
        if adjudication.hides_labels and self._toolbox.name != "pan":
            self._toolbox.choose("pan")
        self.left.setText(f"{counted(len(adjudication.waiting), 'disagreement')} left")
        for name, answer, colour in zip(_CHOICES, one.answers, READER_COLOURS, strict=False):
            text = f"{self._actions[name].iconText()}: {answer}"
            self.buttons[name].setText(text.replace("&", "&&"))
            self.buttons[name].setIcon(swatch(colour))
        for name in _CHOICES:
            self.buttons[name].setVisible(self._actions[name].isEnabled())

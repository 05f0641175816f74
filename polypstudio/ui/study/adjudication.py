"""The bar over the picture while two readings are adjudicated."""

from collections.abc import Mapping

from PySide6.QtCore import Qt
from PySide6.QtGui import QAction
from PySide6.QtWidgets import QHBoxLayout, QSizePolicy, QToolButton, QVBoxLayout, QWidget

from polypstudio.formatting import counted
from polypstudio.ui.theme import label, swatch
from polypstudio.workspace.study.adjudication import READER_COLOURS, Stage
from polypstudio.workspace.workspace import Workspace

_CHOICES = "take_first", "take_second", "take_union", "take_overlap", "draw_anew"
_DRAWING = "Draw the outline and press Enter. N is no polyp, and Esc shows both readings again."


class AdjudicationBar(QWidget):
    """Says what the readers disagree on, with a button for each way to settle it."""

    def __init__(self, space: Workspace, actions: Mapping[str, QAction]) -> None:
        super().__init__(visible=False)
        self._adjudication = space.study.adjudication
        self.question, self.left = label(role="verdict"), label(role="muted")
        self.question.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Preferred)
        self.buttons: dict[str, QToolButton] = {}
        for name in (*_CHOICES, "skip_disagreement", "stop_adjudicating"):
            button = self.buttons[name] = QToolButton()
            button.setText(actions[name].iconText())
            button.setToolButtonStyle(Qt.ToolButtonStyle.ToolButtonTextBesideIcon)
            button.setFocusPolicy(Qt.FocusPolicy.TabFocus)
            button.setProperty("role", "primary" if name in _CHOICES else "")
            button.clicked.connect(actions[name].trigger)
        self._actions = actions
        top, bottom = QHBoxLayout(), QHBoxLayout()
        top.addWidget(self.question, 1)
        top.addWidget(self.left)
        for name, button in self.buttons.items():
            (bottom if name in _CHOICES else top).addWidget(button)
        bottom.addStretch()
        layout = QVBoxLayout(self)
        layout.setContentsMargins(10, 4, 4, 6)
        layout.setSpacing(2)
        layout.addLayout(top)
        layout.addLayout(bottom)
        self._adjudication.changed.connect(self._refresh)

    def _refresh(self) -> None:
        adjudication, one = self._adjudication, self._adjudication.current
        self.setVisible(one is not None)
        if one is None:
            return
        drawing = adjudication.stage != Stage.COMPARING
        self.question.setText(_DRAWING if drawing else one.question)
        self.left.setText(f"{counted(len(adjudication.waiting), 'disagreement')} left")
        for name, answer, colour in zip(_CHOICES, one.answers, READER_COLOURS, strict=False):
            text = f"{self._actions[name].iconText()}: {answer}"
            self.buttons[name].setText(text.replace("&", "&&"))
            self.buttons[name].setIcon(swatch(colour))
        for name in _CHOICES:
            self.buttons[name].setVisible(self._actions[name].isEnabled())

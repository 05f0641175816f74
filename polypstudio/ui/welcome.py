"""What the window shows with nothing open."""

from collections.abc import Mapping

from PySide6.QtCore import QSize, Qt, Signal
from PySide6.QtGui import QAction
from PySide6.QtWidgets import (
    QHBoxLayout,
    QListWidget,
    QListWidgetItem,
    QPushButton,
    QVBoxLayout,
    QWidget,
)

from polypstudio.formatting import RESEARCH_NOTICE
from polypstudio.ui.preferences import Preferences
from polypstudio.ui.theme import label, named, tooltip


class Welcome(QWidget):
    chosen = Signal(object)
    """The path of a recent file."""

    def __init__(self, preferences: Preferences, actions: Mapping[str, QAction]) -> None:
        super().__init__()
        self._preferences = preferences
        buttons = QHBoxLayout()
        for name in ("open", "open_folder", "demo"):
            button = QPushButton(actions[name].icon(), f" {actions[name].text()}")
            button.setIconSize(QSize(20, 20))
            button.setMinimumHeight(40)
            button.clicked.connect(actions[name].trigger)
            buttons.addWidget(button)
        self._heading, self.recent = (
            label("Recent", "heading"),
            named(QListWidget(), "Recent"),
        )
        self.recent.setFixedHeight(10 * self.fontMetrics().height() + 50)
        self.recent.setSpacing(2)
        self.recent.setTextElideMode(Qt.TextElideMode.ElideMiddle)
        self.recent.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.recent.itemActivated.connect(
            lambda item: self.chosen.emit(item.data(Qt.ItemDataRole.UserRole))
        )

        middle = QWidget()
        middle.setFixedWidth(600)
        column = QVBoxLayout(middle)
        column.setSpacing(12)
        column.addWidget(label("PolypStudio", "title"))
        column.addWidget(label("Open a recording or a project, or drop one here.", "muted"))
        column.addLayout(buttons)
        column.addWidget(self._heading)
        column.addWidget(self.recent)
        column.addWidget(
            label(f"{RESEARCH_NOTICE} Nothing leaves this computer.", "muted", wrap=True)
        )
        QVBoxLayout(self).addWidget(middle, alignment=Qt.AlignmentFlag.AlignCenter)
        preferences.recent_changed.connect(self._refresh, Qt.ConnectionType.QueuedConnection)
        self._refresh()

    def _refresh(self) -> None:
        self.recent.clear()
        for path in self._preferences.recent():
            item = QListWidgetItem(f"{path.name}   —   {path.parent}", self.recent)
            item.setData(Qt.ItemDataRole.UserRole, path)
            item.setToolTip(tooltip(str(path)))
        for widget in (self._heading, self.recent):
            widget.setVisible(self.recent.count() > 0)

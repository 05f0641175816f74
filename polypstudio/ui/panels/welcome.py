"""What the window shows with nothing open."""

from collections.abc import Mapping
from functools import partial
from pathlib import Path

from PySide6.QtCore import QSize, Qt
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
from polypstudio.ui.theme import label, named, tooltip
from polypstudio.workspace.workspace import Workspace


class Welcome(QWidget):
    """The start page: the ways to open something, and the recent files."""

    def __init__(self, space: Workspace, actions: Mapping[str, QAction]) -> None:
        super().__init__()
        self._space, self._listed = space, tuple[Path, ...]()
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
            lambda item: space.act(partial(space.opening.open, item.data(Qt.ItemDataRole.UserRole)))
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
        space.settings.changed.connect(self._follow_settings)
        self._refresh()

    def _follow_settings(self) -> None:
        if self._listed != self._space.settings.values.recent:
            self._space.runner.post(self._refresh)  # not under the click that is being handled

    def _refresh(self) -> None:
        self._listed = self._space.settings.values.recent
        self.recent.clear()
        for path in self._listed:
            item = QListWidgetItem(f"{path.name}   —   {path.parent}", self.recent)
            item.setData(Qt.ItemDataRole.UserRole, path)
            item.setToolTip(tooltip(str(path)))
        for widget in (self._heading, self.recent):
            widget.setVisible(self.recent.count() > 0)

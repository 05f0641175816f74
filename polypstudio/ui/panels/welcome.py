"""What the window shows with nothing open."""

from collections.abc import Mapping
from functools import partial
from pathlib import Path

from PySide6.QtCore import QSize, Qt
from PySide6.QtGui import QAction
from PySide6.QtWidgets import (
    QHBoxLayout,
    QLineEdit,
    QListWidget,
    QListWidgetItem,
    QPushButton,
    QVBoxLayout,
    QWidget,
)

from polypstudio.formatting import RESEARCH_NOTICE
from polypstudio.ui.widgets import label, named, tooltip
from polypstudio.workspace.workspace import Workspace


class Welcome(QWidget):
    """The start page: the ways to open something, and the recent files."""

    def __init__(self, space: Workspace, actions: Mapping[str, QAction]) -> None:
        super().__init__()
        self._space, self._listed = space, tuple[Path, ...]()
        buttons = QHBoxLayout()
        for name in ("new_project", "open", "open_folder", "demo"):
            button = QPushButton(actions[name].icon(), f" {actions[name].text()}")
            button.setIconSize(QSize(20, 20))
            button.setMinimumHeight(40)
            button.clicked.connect(actions[name].trigger)
            buttons.addWidget(button)
        self._heading, self.recent = label("Recent", "heading"), named(QListWidget(), "Recent")
        self.recent.setFixedHeight(10 * self.fontMetrics().height() + 50)
        self.recent.setSpacing(2)
        self.recent.setTextElideMode(Qt.TextElideMode.ElideMiddle)
        self.recent.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.recent.itemActivated.connect(
            lambda item: space.act(partial(space.opening.open, item.data(Qt.ItemDataRole.UserRole)))
        )

        self.reviewer = named(QLineEdit(space.reader.name), "Who is reviewing")
        # The page itself takes the focus, so that stray keys do not go into the name.
        self.setFocusPolicy(Qt.FocusPolicy.StrongFocus)
        self.reviewer.editingFinished.connect(self._save_reviewer)
        space.about_to_act.connect(self._save_reviewer)
        who = QHBoxLayout()
        who.addWidget(label("Reviewing as"))
        who.addWidget(self.reviewer, 1)
        who.addWidget(label("This name goes on every label that you give.", "muted"), 2)

        middle = QWidget()
        middle.setFixedWidth(700)
        column = QVBoxLayout(middle)
        column.setSpacing(12)
        column.addWidget(label("PolypStudio", "title"))
        column.addWidget(
            label("Begin a study, or open a recording or a project, or drop one here.", "muted")
        )
        column.addLayout(buttons)
        column.addLayout(who)
        column.addWidget(self._heading)
        column.addWidget(self.recent)
        column.addWidget(
            label(f"{RESEARCH_NOTICE} Nothing leaves this computer.", "muted", wrap=True)
        )
        QVBoxLayout(self).addWidget(middle, alignment=Qt.AlignmentFlag.AlignCenter)
        space.settings.changed.connect(self._follow_settings)
        self._refresh()

    def _save_reviewer(self) -> None:
        if self.reviewer.isModified():
            self.reviewer.setModified(False)
            name = " ".join(self.reviewer.text().split())
            self._space.act(partial(self._space.set_reviewer, name), mid_edit=True)

    def _follow_settings(self) -> None:
        if not self.reviewer.isModified():
            self.reviewer.setText(self._space.reader.name)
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

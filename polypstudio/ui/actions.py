"""What an action is, and how a table of them becomes menus, a toolbar and keys."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TypeAlias

from PySide6.QtCore import QSize, Qt
from PySide6.QtGui import QAction, QKeySequence
from PySide6.QtWidgets import QMainWindow, QMenu, QToolBar, QToolButton, QWidget

from polypstudio.ui.theme import icon
from polypstudio.workspace.commands import Command
from polypstudio.workspace.workspace import Workspace

Condition: TypeAlias = Callable[[], object]


@dataclass(frozen=True)
class Action:
    """Everything about one thing that the user can do."""

    name: str
    text: str
    run: Command
    enabled: Condition | None = None
    """None if it always is."""
    keys: str = ""
    """With spaces between them."""
    icon: str = ""
    checked: Condition | None = None
    visible: Condition | None = None
    detail: Callable[[], str | None] | None = None
    """Words that follow the text just now, as in "Undo: brush"."""
    short: str = ""
    """Its label on the toolbar, where it has one."""
    mid_edit: bool = False
    """Whether it may run while something is half drawn. Other actions settle that first."""

    @property
    def key_names(self) -> str:
        native = QKeySequence.SequenceFormat.NativeText
        names = (QKeySequence(key).toString(native) for key in self.keys.split())
        return " or ".join(dict.fromkeys(name.replace("Return", "Enter") for name in names))


Menu: TypeAlias = Sequence[Action | QMenu | None]
"""None is a separator."""


class Actions(dict[str, QAction]):
    """The Qt action for each entry of the menus, by name."""

    def __init__(self, window: QMainWindow, space: Workspace, menus: Mapping[str, Menu]) -> None:
        super().__init__()
        self._window, self._space = window, space
        self.entries: list[Action] = []
        for title, entries in menus.items():
            menu = window.menuBar().addMenu(title)
            for entry in entries:
                if entry is None:
                    menu.addSeparator()
                elif isinstance(entry, QMenu):
                    menu.addMenu(entry)
                else:
                    menu.addAction(self._add(entry))
        for signal in (
            space.acted,
            space.recording_changed,
            space.project_changed,
            space.playback.covered_changed,
            space.selection.stretch_changed,
        ):
            signal.connect(self.refresh)
        self.refresh()

    def refresh(self, *, only: str | None = None) -> None:
        for entry in (one for one in self.entries if only in (None, one.name)):
            action = self[entry.name]
            action.setEnabled(entry.enabled is None or bool(entry.enabled()))
            if entry.checked:
                action.setChecked(bool(entry.checked()))
            if entry.visible:
                action.setVisible(bool(entry.visible()))
            if entry.detail:
                action.setText(": ".join(filter(None, [entry.text, entry.detail()])))

    def add_toolbar(self, groups: Sequence[Sequence[str | QWidget]]) -> QToolBar:
        bar = self._window.addToolBar("Tools")
        bar.setMovable(False)
        bar.setIconSize(QSize(20, 20))
        bar.toggleViewAction().setVisible(False)
        labelled = {entry.name for entry in self.entries if entry.short}
        for group in groups:
            if group is not groups[0]:
                bar.addSeparator()
            for item in group:
                if isinstance(item, QWidget):
                    bar.addWidget(item)
                    continue
                bar.addAction(self[item])
                made = bar.widgetForAction(self[item])
                if isinstance(made, QToolButton) and item in labelled:
                    made.setToolButtonStyle(Qt.ToolButtonStyle.ToolButtonTextBesideIcon)
        # Qt's own icon for the buttons that do not fit is black.
        if more := bar.findChild(QToolButton, "qt_toolbar_ext_button"):
            more.setIcon(icon("chevron-double-right"))
        return bar

    def _add(self, entry: Action) -> QAction:
        action = QAction(entry.text, self._window, checkable=entry.checked is not None)
        action.setObjectName(entry.name)
        action.setShortcuts([QKeySequence(key) for key in entry.keys.split()])
        action.setToolTip(f"{entry.text} ({entry.key_names})" if entry.keys else entry.text)
        action.setIconText(entry.short or entry.text)
        if entry.icon:
            action.setIcon(icon(entry.icon))
        action.triggered.connect(partial(self._trigger, entry))
        self.entries.append(entry)
        self[entry.name] = action
        return action

    def _trigger(self, entry: Action, *_: object) -> None:
        def run() -> object:
            # It may have waited behind another command, and no longer apply.
            return entry.run() if entry.enabled is None or entry.enabled() else None

        self._space.act(run, mid_edit=entry.mid_edit)

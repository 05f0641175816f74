"""The main window, which only assembles the panels."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import cast

from PySide6.QtCore import QByteArray, QSize, Qt, QTimer
from PySide6.QtGui import QCloseEvent, QDragEnterEvent, QDropEvent
from PySide6.QtWidgets import (
    QDialog,
    QFrame,
    QMainWindow,
    QMenu,
    QScrollArea,
    QSpinBox,
    QSplitter,
    QStackedWidget,
    QVBoxLayout,
    QWidget,
)

from polypstudio.predictions.model_choice import ModelChoice
from polypstudio.project.automatic import is_automatic
from polypstudio.project.opening import is_demo
from polypstudio.ui.actions import add_menus, add_toolbar, make_actions
from polypstudio.ui.adaptation import Adaptation
from polypstudio.ui.canvas import Canvas
from polypstudio.ui.commands import Commands
from polypstudio.ui.dialogs import reporting
from polypstudio.ui.findings_panel import FindingsPanel
from polypstudio.ui.focus import KeyGuard
from polypstudio.ui.lesion_panel import LesionPanel
from polypstudio.ui.model_commands import ModelCommands
from polypstudio.ui.opening import Opening
from polypstudio.ui.overlay_panel import OverlayPanel
from polypstudio.ui.playback import Playback
from polypstudio.ui.preferences import Preferences
from polypstudio.ui.recordings_panel import RecordingsPanel
from polypstudio.ui.review import Review
from polypstudio.ui.status import Banner, StatusBar
from polypstudio.ui.timeline import Timeline
from polypstudio.ui.toolbox import MAX_BRUSH, Toolbox
from polypstudio.ui.transport import Transport
from polypstudio.ui.triage import Triage
from polypstudio.ui.welcome import Welcome
from polypstudio.ui.workspace import Workspace


class MainWindow(QMainWindow):
    def __init__(self, model: ModelChoice) -> None:
        super().__init__()
        self.setAcceptDrops(True)
        self.installEventFilter(KeyGuard(self))
        self.preferences = Preferences(self, model.header.cutoff)
        self.playback = Playback(self, model, self.preferences)
        space = self.workspace = Workspace(self, self.playback, self.preferences)
        self.review = Review(space)
        self.toolbox = Toolbox(self.review)
        self.opening, self.triage = Opening(space), Triage(self.review)
        self.adaptation = Adaptation(space)
        self.models = ModelCommands(self.adaptation)
        actions = self.commands = make_actions(self)

        self.canvas = Canvas(self.review, self.toolbox)
        self.timeline = Timeline(self.review, self.triage.insights)
        self.findings = FindingsPanel(self.triage, actions)
        self.banner, self.status = Banner(space), StatusBar(self.adaptation)
        self.recordings = RecordingsPanel(space, actions)
        self.lesions, self.overlay = LesionPanel(self.review, actions), OverlayPanel(space)
        self.welcome = Welcome(self.preferences, actions)
        Commands(
            actions, self.review, self.toolbox, self.canvas, self.opening, self.triage, self.models
        )
        self.status.adapting.clicked.connect(actions["adapt"].trigger)
        self.status.stop.clicked.connect(actions["analyse_all"].trigger)

        self._recent = QMenu("Recent", self)
        self._recent.aboutToShow.connect(self._list_recent)
        add_menus(self, actions, self._recent)
        add_toolbar(self, actions, {"brush_size": self._brush_size()})
        self.setStatusBar(self.status)
        self._pages = QStackedWidget()
        self._pages.addWidget(self.welcome)
        self._pages.addWidget(
            _column(self._panes(), Transport(self.review, actions), self.timeline, grows=0)
        )
        self.setCentralWidget(self._pages)

        self.welcome.chosen.connect(self.open)
        self.lesions.typing_done.connect(self.canvas.setFocus)
        space.about_to_act.connect(self.lesions.save_typing)
        space.preview.connect(self._show_page)
        space.project_changed.connect(self._show_page)
        space.recording_changed.connect(self._show_page)
        self._show_page()
        if not self.restoreGeometry(
            cast(QByteArray, self.preferences.store.value("geometry", QByteArray()))
        ):
            room = self.screen().availableSize()
            self.resize((room - QSize(20, 50)).boundedTo(QSize(1440, 900)))  # less the title bar

    def open(self, path: Path) -> None:
        self._act(partial(self.opening.open, path))

    def dragEnterEvent(self, event: QDragEnterEvent) -> None:
        if any(url.isLocalFile() for url in event.mimeData().urls()):
            event.acceptProposedAction()

    def dropEvent(self, event: QDropEvent) -> None:
        paths = [Path(url.toLocalFile()) for url in event.mimeData().urls() if url.isLocalFile()]
        event.acceptProposedAction()
        # Later, because the program that the files came from waits for this to return.
        QTimer.singleShot(0, self, partial(self._act, partial(self.opening.dropped, paths)))

    def closeEvent(self, event: QCloseEvent) -> None:
        self._act(partial(self.workspace.set_project, None))
        self.preferences.store.setValue("geometry", self.saveGeometry())
        for dialog in self.findChildren(QDialog):
            dialog.hide()
        self.hide()
        self.adaptation.shut_down()
        self.playback.shut_down()

    def _act(self, action: Callable[[], None]) -> None:
        with reporting(self):
            self.workspace.about_to_act.emit()
            action()

    def _panes(self) -> QSplitter:
        side = QScrollArea(widgetResizable=True)
        side.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        side.setFrameShape(QFrame.Shape.NoFrame)
        side.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        side.setMinimumWidth(270)
        side.setWidget(_column(self.lesions, self.overlay, QWidget(), grows=2))
        panes, left = QSplitter(handleWidth=1), QSplitter(Qt.Orientation.Vertical, handleWidth=1)
        for stretch, part in enumerate((self.recordings, self.findings)):
            left.addWidget(part)
            left.setStretchFactor(stretch, stretch)
        left.setSizes([160, 400])
        for pane in (left, _column(self.banner, self.canvas, grows=1), side):
            panes.addWidget(pane)
        panes.setStretchFactor(1, 1)
        panes.setCollapsible(1, False)
        panes.setSizes([250, 760, 280])
        return panes

    def _brush_size(self) -> QSpinBox:
        box = QSpinBox(minimum=1, maximum=MAX_BRUSH, suffix=" px", value=self.toolbox.brush_size)
        box.setKeyboardTracking(False)
        box.setAccessibleName("Brush size")
        box.setToolTip("Brush size ([ and ])")
        box.valueChanged.connect(self.toolbox.set_brush_size)
        box.editingFinished.connect(self.canvas.setFocus)
        self.toolbox.changed.connect(lambda: box.setValue(self.toolbox.brush_size))
        return box

    def _list_recent(self) -> None:
        self._recent.clear()
        for path in self.preferences.recent():
            self._recent.addAction(str(path).replace("&", "&&"), partial(self.open, path))
        self._recent.addSeparator()
        self._recent.addAction("Clear the list", self.preferences.clear_recent)

    def _show_page(self, preview: object = None) -> None:
        project, row = self.workspace.project, self.workspace.row
        self._pages.setCurrentIndex(int(project is not None or preview is not None))
        parts = ["Synthetic demo" if is_demo(row) else row.name] if row else []
        parts += [project.path.name] if project and not is_automatic(project) else []
        # Qt reads "[*]" in a title as a placeholder, and "[*][*]" as the text itself.
        self.setWindowTitle(" – ".join([*parts, "PolypStudio"]).replace("[*]", "[*][*]"))
        if row is not None:
            self.canvas.setFocus()


def _column(*widgets: QWidget, grows: int) -> QWidget:
    column = QWidget()
    layout = QVBoxLayout(column)
    layout.setContentsMargins(0, 0, 0, 0)
    layout.setSpacing(0)
    for place, widget in enumerate(widgets):
        layout.addWidget(widget, int(place == grows))
    return column

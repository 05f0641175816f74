"""The main window, which only assembles the panels."""

from functools import partial
from pathlib import Path

from PySide6.QtCore import QByteArray, QEvent, QSize, Qt, QTimer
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
from polypstudio.settings import SettingsFile
from polypstudio.ui.actions import Actions
from polypstudio.ui.canvas.view import Canvas
from polypstudio.ui.dialogs.launcher import Dialogs
from polypstudio.ui.focus import KeyGuard
from polypstudio.ui.host import QtAsker, QtRunner
from polypstudio.ui.menus import define_menus
from polypstudio.ui.panels.findings import FindingsPanel
from polypstudio.ui.panels.guide import GuideBar
from polypstudio.ui.panels.lesions import LesionPanel
from polypstudio.ui.panels.overlay import OverlayPanel
from polypstudio.ui.panels.recordings import RecordingsPanel
from polypstudio.ui.panels.sheet import SheetPanel
from polypstudio.ui.panels.sheet_grid import SheetGrid
from polypstudio.ui.panels.status import Banner, StatusBar
from polypstudio.ui.panels.timeline import Timeline
from polypstudio.ui.panels.transport import Transport
from polypstudio.ui.panels.welcome import Welcome
from polypstudio.ui.study.adjudication import AdjudicationBar
from polypstudio.ui.study.worklist import WorklistPage
from polypstudio.ui.tools.base import MAX_BRUSH
from polypstudio.ui.tools.toolbox import Toolbox
from polypstudio.workspace.guidance.tour import Part
from polypstudio.workspace.workspace import Workspace

_SIDE_WIDTHS = 250, 280
_ROOM_FOR_SHEET_AND_TIMELINE = 850
"""In a lower window, the sheet takes the timeline's pixels too."""


class MainWindow(QMainWindow):
    """The program's window, with the one workspace that it shows."""

    def __init__(self, model: ModelChoice, settings: SettingsFile) -> None:
        super().__init__()
        self.setAcceptDrops(True)
        self.installEventFilter(KeyGuard(self))
        self._runner, self._quitting = QtRunner(self), False
        self._side_panes: list[QWidget] = []
        space = self.workspace = Workspace(model, settings, QtAsker(self), self._runner)
        self.toolbox, self.dialogs = Toolbox(space), Dialogs(self, space)
        self.canvas, self._recent = Canvas(space, self.toolbox), QMenu("Recent", self)
        self._recent.aboutToShow.connect(self._list_recent)
        grid = SheetGrid()
        menus = define_menus(
            self,
            space,
            self.toolbox,
            self.canvas,
            grid,
            self.dialogs,
            self._recent,
            self._reset_layout,
        )
        actions = self.commands = Actions(self, space, menus)
        drawing = "pan", "click", "reshape", "brush", "eraser", "polygon", "lasso", "cut", "island"
        self.toolbar = actions.add_toolbar(
            [
                ("worklist",),
                (*drawing, self._brush_size()),
                ("fill_holes", "smooth", "revert"),
                ("undo", "redo"),
                ("approve", "no_polyp", "unusable", "propagate", "sheet"),
                ("blind", "export", "adapt"),
            ]
        )
        for signal in (space.settings.overlay_changed, space.analysis.changed):
            signal.connect(actions.refresh)
        for signal in (space.worklist_toggled, space.study.adjudication.changed):
            signal.connect(actions.refresh)
        space.outlining.changed.connect(partial(actions.refresh, only="stop_outlining"))

        self.timeline, self.findings = Timeline(space), FindingsPanel(space, actions)
        self.banner, self.status = Banner(space.notices), StatusBar(space, actions)
        self.recordings = RecordingsPanel(space, actions)
        self.lesions, self.overlay = LesionPanel(space, actions), OverlayPanel(space, actions)
        self.welcome = Welcome(space, actions)
        self.worklist = WorklistPage(space, actions)
        self.adjudication = AdjudicationBar(space, actions, self.toolbox)
        self.sheet = SheetPanel(space, grid, actions)
        toured: dict[Part, QWidget] = {
            "picture": self.canvas,
            "timeline": self.timeline,
            "findings": self.findings,
            "sheet": self.sheet,
            "lesions": self.lesions,
        }
        self.guide = GuideBar(space, self.toolbox, actions, toured)
        self._views = QStackedWidget()
        self._views.setMinimumHeight(160)  # on a low screen the lists are cut, not the window
        self._views.addWidget(self._panes())
        self._views.addWidget(self.sheet)
        self._views.addWidget(self.worklist)
        self.setStatusBar(self.status)
        self._pages = QStackedWidget()
        self._pages.addWidget(self.welcome)
        self.transport = Transport(space, actions)
        self._pages.addWidget(
            _column(
                self.guide, self.adjudication, self._views, self.transport, self.timeline, grows=2
            )
        )
        self.setCentralWidget(_column(self.banner, self._pages, grows=1))

        self.lesions.typing_done.connect(self.canvas.setFocus)
        space.changed.connect(self._show_title)
        space.playback.covered_changed.connect(self._show_view)
        space.worklist_toggled.connect(self._show_view)
        space.preview.connect(self._show_page)
        space.project_changed.connect(self._show_page)
        space.recording_changed.connect(self._show_page)
        self._show_page()
        if not self.restoreGeometry(QByteArray(settings.values.geometry)):
            room = self.screen().availableSize()
            self.resize((room - QSize(20, 50)).boundedTo(QSize(1440, 900)))  # less the title bar
        self.setWindowState(self.windowState() & ~Qt.WindowState.WindowFullScreen)

    def open(self, path: Path) -> None:
        self.workspace.act(partial(self.workspace.opening.open, path))

    def dragEnterEvent(self, event: QDragEnterEvent) -> None:
        if any(url.isLocalFile() for url in event.mimeData().urls()):
            event.acceptProposedAction()

    def dropEvent(self, event: QDropEvent) -> None:
        paths = [Path(url.toLocalFile()) for url in event.mimeData().urls() if url.isLocalFile()]
        event.acceptProposedAction()
        # Later, because the program that the files came from waits for this to return.
        QTimer.singleShot(
            0, self, partial(self.workspace.act, partial(self.workspace.opening.dropped, paths))
        )

    def changeEvent(self, event: QEvent) -> None:
        """Full screen gives the side panes' room to the picture."""
        if event.type() == QEvent.Type.WindowStateChange and self._side_panes:
            for pane in self._side_panes:
                pane.setVisible(not self.isFullScreen())
            self.commands.refresh()
        super().changeEvent(event)

    def closeEvent(self, event: QCloseEvent) -> None:
        """The window stays until the project has closed, which the workspace does in its turn."""
        if not self.workspace.is_shut_down:
            event.ignore()
            if not self._quitting:
                self._quitting = True
                self.workspace.act(self._quit)

    async def _quit(self) -> None:
        self.workspace.settings.update(geometry=bytes(self.saveGeometry().data()))
        try:
            await self.workspace.shut_down()
        finally:
            self._runner.close()
            for dialog in self.findChildren(QDialog):
                dialog.hide()
            QTimer.singleShot(0, self, self.close)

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
        for pane in (left, self.canvas, side):
            panes.addWidget(pane)
        self._side_panes = [left, side]
        panes.setStretchFactor(1, 1)
        panes.setCollapsible(1, False)
        self._splitters = {"layout_panes": panes, "layout_lists": left}
        self._reset_layout()
        for name, splitter in self._splitters.items():
            splitter.restoreState(QByteArray(getattr(self.workspace.settings.values, name)))
            splitter.splitterMoved.connect(self._remember_layout)
        return panes

    def _reset_layout(self) -> None:
        panes, lists = self._splitters.values()
        middle = panes.width() - sum(_SIDE_WIDTHS) if panes.isVisible() else 760
        panes.setSizes([_SIDE_WIDTHS[0], middle, _SIDE_WIDTHS[1]])
        lists.setSizes([160, 400])
        if panes.isVisible():
            self._remember_layout()

    def _remember_layout(self) -> None:
        states = {name: bytes(one.saveState().data()) for name, one in self._splitters.items()}
        self.workspace.settings.update(**states)

    def _brush_size(self) -> QSpinBox:
        options = self.toolbox.options
        box = QSpinBox(
            minimum=1, maximum=MAX_BRUSH, prefix="Size ", suffix=" px", value=options.size
        )
        box.setKeyboardTracking(False)
        box.setAccessibleName("Brush size")
        box.setToolTip("Brush size, or the reach when reshaping ([ and ])")
        box.valueChanged.connect(options.set_size)
        box.lineEdit().returnPressed.connect(self.canvas.setFocus)
        options.changed.connect(lambda: box.setValue(options.size))
        return box

    def _list_recent(self) -> None:
        self._recent.clear()
        for path in self.workspace.settings.values.recent:
            self._recent.addAction(str(path).replace("&", "&&"), partial(self.open, path))
        self._recent.addSeparator()
        self._recent.addAction("Clear the list", lambda: self.workspace.settings.update(recent=()))

    def _show_page(self, preview: object = None) -> None:
        is_open = self.workspace.opened is not None or preview is not None
        self._pages.setCurrentIndex(int(is_open))
        self.toolbar.setVisible(is_open)
        self._show_view()

    def _show_view(self) -> None:
        covered, on_worklist = self.workspace.playback.covered, self.workspace.on_worklist
        has_room = not covered or self.height() >= _ROOM_FOR_SHEET_AND_TIMELINE
        was_on_worklist = self._views.currentWidget() is self.worklist
        self._views.setCurrentIndex(2 if on_worklist else int(covered))
        self.transport.setVisible(not covered and not on_worklist)
        self.timeline.setVisible(has_room and not on_worklist)
        if self._pages.currentWidget() is self.welcome:
            self.welcome.setFocus()
        elif on_worklist and not was_on_worklist:
            self.worklist.setFocus()
        elif not on_worklist and self.workspace.current is not None:
            (self.sheet.grid if covered else self.canvas).setFocus()
        self._show_title()

    def _show_title(self) -> None:
        opened = self.workspace.opened
        current = None if self.workspace.on_worklist else self.workspace.current
        parts = ["Synthetic demo" if is_demo(current.row) else current.row.name] if current else []
        parts += [opened.project.path.name] if opened and not is_automatic(opened.project) else []
        # Qt reads "[*]" in a title as a placeholder, and "[*][*]" as the text itself.
        self.setWindowTitle(" – ".join([*parts, "PolypStudio"]).replace("[*]", "[*][*]"))


def _column(*widgets: QWidget, grows: int) -> QWidget:
    column = QWidget()
    layout = QVBoxLayout(column)
    layout.setContentsMargins(0, 0, 0, 0)
    layout.setSpacing(0)
    for place, widget in enumerate(widgets):
        layout.addWidget(widget, int(place == grows))
    return column

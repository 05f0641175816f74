"""The real window, driven through the window system's mouse and key events."""

import shutil
from contextlib import contextmanager

import numpy as np
import pytest
from PySide6.QtCore import QPoint, QPointF, Qt, QTimer
from PySide6.QtGui import QImage, QKeySequence
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QApplication, QLabel, QMessageBox, QPushButton

from polypengine.shipped import DEMO, DEMO_POLYP_FRAME, MODEL, resource
from polypstudio.predictions.model_choice import ModelChoice
from polypstudio.settings import SettingsFile
from polypstudio.ui.dialogs.progress import ProgressDialog
from polypstudio.ui.main_window import MainWindow
from polypstudio.ui.theme import apply_theme
from polypstudio.workspace.outlining import cells

LEFT, RIGHT = Qt.MouseButton.LeftButton, Qt.MouseButton.RightButton
PLAIN, SHIFT = Qt.KeyboardModifier.NoModifier, Qt.KeyboardModifier.ShiftModifier
POLYP = DEMO_POLYP_FRAME


class User:
    """Each action returns once the workspace has nothing left to do."""

    def __init__(self, qtbot, device="cpu", tour=False):
        self.bot = qtbot
        settings = SettingsFile()
        if not tour:
            settings.update(tour_seen=True)
        self.window = MainWindow(ModelChoice(resource(MODEL), device), settings)
        self.window.resize(1280, 720)
        self.window.show()
        self.activate()
        self.space, self.playback = self.window.workspace, self.window.workspace.playback
        self.canvas = self.window.canvas

    @property
    def project(self):
        return self.space.opened.project

    @property
    def row(self):
        return self.space.current and self.space.current.row

    @property
    def analysed(self):
        return self.space.current and self.space.current.analysed

    def idle(self, seconds=120):
        self.until(lambda: not self.space.busy, seconds)

    def trigger(self, name):
        self.window.commands[name].trigger()
        self.idle()

    def act(self, command, *arguments):
        self.space.act(lambda: command(*arguments))
        self.idle()

    def outlined(self):
        self.until(lambda: self.space.outlining.lesion is None and not self.space.busy, 200)

    def approve_page(self):
        """Look at the sheet's page for a moment, and press Enter."""
        sheet = self.space.sheets.showing
        self.activate()
        self.until(lambda: sheet.is_complete)
        self.window.sheet.grid.repaint()
        self.bot.wait(round(1000 * cells.LOOK_SECONDS) + 50)
        self.until(lambda: sheet.is_complete)  # the cells are drawn again once they are laid out
        self.press("Return")

    def activate(self):
        self.window.activateWindow()
        self.until(self.window.isActiveWindow)

    def until(self, condition, seconds=60):
        self.bot.waitUntil(lambda: bool(condition()), timeout=1000 * seconds)

    def settle(self):
        self.idle()
        self.until(lambda: self.playback.settled or self.playback.covered)
        QApplication.processEvents()

    def open(self, path, *, worklist=False):
        """A study opens on its worklist, which this leaves for the picture unless told to stay."""
        self.window.open(path)
        self.settle()
        if self.space.on_worklist and not worklist:
            self.trigger("worklist")
        self.activate()

    def go(self, index):
        self.playback.seek(index)
        self.settle()

    def press(self, *keys):
        for key in keys:
            combination = QKeySequence(key)[0]
            QTest.keyClick(
                self.window.windowHandle(), combination.key(), combination.keyboardModifiers()
            )
            self.idle()
            if self.analysed and not self.playback.playing:
                self.settle()

    def type(self, text):
        QTest.keyClicks(QApplication.focusWidget(), text)

    def on_canvas(self, x, y):
        return QPointF(*self.canvas.placement().to_surface(x, y)).toPoint()

    def drag_on(self, widget, points, button=LEFT, modifier=PLAIN, release=True):
        handle = self.window.windowHandle()
        places = [widget.mapTo(self.window, point) for point in points]
        QTest.mousePress(handle, button, modifier, places[0])
        for place in places[1:]:
            QTest.mouseMove(handle, place)
        if release:
            QTest.mouseRelease(handle, button, modifier, places[-1])
        self.idle()
        QApplication.processEvents()

    def drag(self, *frame_points, **how):
        self.drag_on(self.canvas, [self.on_canvas(*point) for point in frame_points], **how)

    def hover(self, x, y):
        QTest.mouseMove(
            self.window.windowHandle(), self.canvas.mapTo(self.window, self.on_canvas(x, y))
        )
        QApplication.processEvents()

    def click(self, widget):
        self.drag_on(widget, [QPoint(8, widget.height() // 2)])

    def screen(self):
        """The canvas's device pixels."""
        image = self.canvas.grab().toImage().convertToFormat(QImage.Format.Format_RGBX8888)
        return np.array(image.constBits()).reshape(image.height(), image.width(), 4)[..., :3].copy()

    def screen_of_frame(self):
        """The canvas's colour at the centre of each frame pixel. All must be in view."""
        height, width = self.playback.shown.picture.shape[:2]
        scale, x, y = np.multiply(self.canvas.placement(), self.canvas.devicePixelRatioF())
        rows, columns = (
            y + (np.arange(height) + 0.5) * scale,
            x + (np.arange(width) + 0.5) * scale,
        )
        screen = self.screen()
        return screen[rows.astype(int).clip(max=len(screen) - 1)][
            :, columns.astype(int).clip(max=screen.shape[1] - 1)
        ]

    def frame(self, index=None):
        return self.project.frame(self.row.uuid, self.playback.index if index is None else index)

    def mask(self, index=None):
        """All lesions' stored pixels."""
        frame = self.frame(index)
        return np.any(
            [np.zeros(frame.size[::-1], bool), *self.project.masks(frame).values()], axis=0
        )

    def message(self):
        """The text of the message box that is up, which is then closed."""
        self.until(lambda: isinstance(QApplication.activeModalWidget(), QMessageBox), 10)
        box = QApplication.activeModalWidget()
        text = box.text()
        assert box.textFormat() == Qt.TextFormat.PlainText
        box.close()
        QApplication.processEvents()
        return text

    @contextmanager
    def answering(self, *answers):
        """Answer the next dialogs, each by a button's first words or a function of the dialog."""
        waiting, seen, timer = list(answers), [], QTimer(interval=20)

        def answer():
            dialog = QApplication.activeModalWidget()
            if not waiting or dialog is None or dialog.property("answered"):
                return
            if isinstance(waiting[0], str):
                buttons = dialog.findChildren(QPushButton)
                if button := next((b for b in buttons if b.text().startswith(waiting[0])), None):
                    seen.append("\n".join(one.text() for one in dialog.findChildren(QLabel)))
                    waiting.pop(0)
                    button.click()
            elif not isinstance(dialog, ProgressDialog):
                dialog.setProperty("answered", True)
                waiting.pop(0)(dialog)

        timer.timeout.connect(answer)
        timer.start()
        try:
            yield seen
            self.until(lambda: not waiting, 10)
            self.idle()
        finally:
            timer.stop()
        self.activate()

    def quit(self):
        if self.window is not None:
            left_open = QApplication.activeModalWidget()
            text = left_open.text() if isinstance(left_open, QMessageBox) else left_open
            while dialog := QApplication.activeModalWidget():
                dialog.done(0)
            self.window.close()
            self.until(self.window.isHidden)
            self.window.deleteLater()
            self.window = None
            self.bot.wait(1)
            assert left_open is None, text


@pytest.fixture(scope="session")
def themed(qapp):
    apply_theme(qapp)


@pytest.fixture
def launch(qtbot, themed, home):
    """Starts a window. Its model is not loaded until the test starts the analyser."""
    users = []

    def start(**options):
        users.append(User(qtbot, **options))
        return users[-1]

    yield start
    for user in users:
        user.quit()


@pytest.fixture
def user(launch):
    return launch()


@pytest.fixture
def demo(user, home, demo_cache):
    """The window on the demo's polyp, with the model's mask showing."""
    shutil.copytree(demo_cache, home / "cache")
    user.open(resource(DEMO))
    assert user.playback.index == POLYP
    user.predicted = user.playback.shown.prediction.mask()
    rows, columns = np.nonzero(user.predicted)
    user.centre = round(columns.mean()), round(rows.mean())
    return user

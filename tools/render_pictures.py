"""Drive the window through the demo, and save the README's animation and the manual's pictures.

Usage: python tools/render_pictures.py [--out docs] [--cache FOLDER]

It needs no display, and leaves your own settings and projects alone. The real model runs, which
takes a few minutes on a CPU; --cache keeps its results for the next time.
"""

import argparse
import os
import shutil
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from PIL import Image, ImageQt
from PySide6.QtCore import QPoint, QPointF, Qt
from PySide6.QtGui import QColor, QKeySequence, QPainter, QPixmap
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QApplication, QWidget

from polypengine.inference.summary import EXACT
from polypengine.masks.shapes import bounds
from polypengine.shipped import DEMO, DEMO_POLYP_FRAME, MODEL, resource
from polypstudio.jobs.worker import wait_for_workers
from polypstudio.predictions.model_choice import ModelChoice
from polypstudio.settings import SettingsFile
from polypstudio.ui.dialogs.export import ExportDialog
from polypstudio.ui.display import start_qt
from polypstudio.ui.main_window import MainWindow
from polypstudio.ui.theme import BASE, TEXT, apply_theme
from polypstudio.workspace.outlining.cells import LOOK_SECONDS
from polypstudio.workspace.scene import editable_masks

WINDOW_SIZE = 1366, 768
ANIMATION_WIDTH = 1024
CAPTION_HEIGHT = 52
MOST_ANIMATION_BYTES = 2_000_000
PLAYED_FRAMES = 8
LONGEST_WAIT_SECONDS = 1200
LEFT, PLAIN = Qt.MouseButton.LeftButton, Qt.KeyboardModifier.NoModifier


class Driver:
    """Presses keys and the mouse's buttons in the real window, and waits for what follows."""

    def __init__(self) -> None:
        settings = SettingsFile()
        settings.update(reviewer="Reviewer", tour_seen=True)
        self.window = MainWindow(ModelChoice(resource(MODEL), "cpu"), settings)
        self.space = self.window.workspace
        self.window.resize(*WINDOW_SIZE)
        self.window.show()

    def until(self, condition: Callable[[], object]) -> None:
        deadline = time.monotonic() + LONGEST_WAIT_SECONDS
        while self.space.busy or not condition():
            if time.monotonic() > deadline:
                raise TimeoutError("the window never reached the next step")
            self.wait(0.02)

    def wait(self, seconds: float) -> None:
        """Qt's own wait would keep the interpreter's lock from the workers."""
        end = time.monotonic() + seconds
        while time.monotonic() < end:
            QApplication.processEvents()
            time.sleep(0.01)

    def press(self, key: str) -> None:
        self.window.activateWindow()  # with no window manager, a closed dialog keeps the keys
        self.until(self.window.isActiveWindow)
        keys = QKeySequence(key)[0]  # type: ignore[index]
        QTest.keyClick(self.window.windowHandle(), keys.key(), keys.keyboardModifiers())
        self.until(lambda: True)

    def drag(self, widget: QWidget, start: QPoint, end: QPoint) -> None:
        handle = self.window.windowHandle()
        QTest.mousePress(handle, LEFT, PLAIN, widget.mapTo(self.window, start))
        QTest.mouseMove(handle, widget.mapTo(self.window, end))
        QTest.mouseRelease(handle, LEFT, PLAIN, widget.mapTo(self.window, end))
        self.until(lambda: True)

    def go(self, index: int) -> None:
        self.space.playback.seek(index)
        self.until(lambda: self.space.playback.settled)

    def await_page(self) -> None:
        sheets, outlining = self.space.sheets, self.space.outlining
        self.until(lambda: sheets.showing and sheets.showing.is_complete and not outlining.lesion)

    def grab(self, widget: QWidget | None = None) -> QPixmap:
        self.wait(0.6)  # the labels follow the workspace after a short delay
        return (widget or self.window).grab()

    def quit(self) -> None:
        self.window.close()
        self.until(self.window.isHidden)
        wait_for_workers()


class Animation:
    """Pictures of the window, each with a caption that says what the user does."""

    def __init__(self) -> None:
        self._frames: list[Image.Image] = []
        self._milliseconds: list[int] = []

    def add(self, shot: QPixmap, seconds: float, caption: str) -> None:
        frame = QPixmap(shot.width(), shot.height() + CAPTION_HEIGHT)
        frame.fill(QColor(TEXT))
        with QPainter(frame) as painter:
            painter.drawPixmap(0, 0, shot)
            font = painter.font()
            font.setPixelSize(CAPTION_HEIGHT // 2)
            painter.setFont(font)
            painter.setPen(QColor(BASE))
            strip = frame.rect().adjusted(0, shot.height(), 0, 0)
            painter.drawText(strip, Qt.AlignmentFlag.AlignCenter, caption)
        size = ANIMATION_WIDTH, ANIMATION_WIDTH * frame.height() // frame.width()
        self._frames.append(paletted(as_image(frame).resize(size, Image.Resampling.LANCZOS)))
        self._milliseconds.append(round(1000 * seconds))

    def save(self, path: Path) -> None:
        first, *rest = self._frames
        first.save(path, save_all=True, append_images=rest, duration=self._milliseconds, loop=0)
        if (size := path.stat().st_size) > MOST_ANIMATION_BYTES:
            raise SystemExit(f"{path} has {size:,} bytes, which is too large for the README")


def as_image(shot: QPixmap) -> Image.Image:
    return ImageQt.fromqpixmap(shot).convert("RGB")


def paletted(image: Image.Image) -> Image.Image:
    """This method keeps the thin outlines' colours, which a median cut gives up for the mucosa."""
    return image.quantize(256, Image.Quantize.MAXCOVERAGE, kmeans=2, dither=Image.Dither.NONE)


def save_picture(shot: QPixmap, path: Path) -> None:
    paletted(as_image(shot)).save(path, optimize=True)


def judge_the_finding(driver: Driver, animation: Animation, out: Path) -> None:
    space = driver.space
    driver.window.open(resource(DEMO))
    space.playback.analyser.start()
    driver.until(lambda: space.current and (space.current.analysed.cache.quality == EXACT).all())
    driver.until(lambda: space.playback.status.device and not space.playback.status.rate)
    driver.until(space.findings.listed)
    driver.press("J")
    (finding,) = space.findings.chosen()
    driver.go(DEMO_POLYP_FRAME)
    driver.wait(2)  # for the finding's thumbnail
    save_picture(driver.grab(), out / "window.png")
    for step in reversed(range(PLAYED_FRAMES)):
        driver.go(DEMO_POLYP_FRAME - step * (DEMO_POLYP_FRAME - finding.first) // PLAYED_FRAMES)
        animation.add(driver.grab(), 0.2, "J plays the model's finding")
    animation.add(driver.grab(), 1.8, "Y accepts it as a lesion")
    driver.press("Y")
    driver.await_page()
    save_picture(shot := driver.grab(), out / "sheet.png")
    animation.add(shot, 2.6, "Every frame is outlined. Click one to correct it")


def correct_a_frame(driver: Driver, animation: Animation, out: Path) -> None:
    space, grid, canvas = driver.space, driver.window.sheet.grid, driver.window.canvas
    assert space.sheets.sheet is not None
    cell = grid.cell_rect(len(space.sheets.sheet.page.frames) - 1).center()
    driver.drag(grid, cell, cell)
    driver.until(lambda: space.playback.settled and not space.clicks.waiting)
    driver.wait(0.5)
    x, y, width, height = bounds(editable_masks(space)[0])
    start, end = (
        QPointF(*canvas.placement().to_surface(*corner)).toPoint()
        for corner in ((x - 4, y - 4), (x + width + 4, y + height + 4))
    )
    driver.drag(canvas, start, end)
    driver.until(lambda: not space.clicks.waiting)
    save_picture(shot := driver.grab(), out / "correct.png")
    animation.add(shot, 2.4, "Drag a box, and press Enter. The other frames learn from it")
    driver.press("Return")


def approve_the_lesion(driver: Driver, animation: Animation) -> None:
    while driver.space.sheets.sheet is not None:
        driver.await_page()
        shot = driver.grab()
        driver.wait(LOOK_SECONDS)
        animation.add(shot, 1.3, "Enter approves the page")
        driver.press("Return")
    driver.until(lambda: not driver.space.outlining.lesion)
    driver.go(DEMO_POLYP_FRAME)
    driver.window.canvas.show_hint("")
    driver.press("Q")
    animation.add(driver.grab(), 3, "The lesion is approved, and ready to export")


def show_the_export(driver: Driver, out: Path) -> None:
    driver.press("Ctrl+E")
    dialog = driver.window.findChild(ExportDialog)
    assert dialog is not None
    dialog.resize(WINDOW_SIZE[0] - 166, WINDOW_SIZE[1] - 48)
    dialog.folder.setText("demo-export")
    driver.until(lambda: dialog.preview.searches and dialog.preview.shown)
    save_picture(driver.grab(dialog), out / "export.png")
    dialog.reject()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=Path(__file__).parents[1] / "docs")
    parser.add_argument("--cache", type=Path, help="a folder that keeps the model's results")
    args = parser.parse_args()
    args.out.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as home:
        os.environ.update(POLYPSTUDIO_HOME=home, QT_QPA_PLATFORM="offscreen")
        if args.cache and args.cache.is_dir():
            shutil.copytree(args.cache, Path(home, "cache"))
        apply_theme(start_qt())
        driver, animation = Driver(), Animation()
        judge_the_finding(driver, animation, args.out)
        correct_a_frame(driver, animation, args.out)
        approve_the_lesion(driver, animation)
        show_the_export(driver, args.out)
        driver.quit()
        animation.save(args.out / "demo.gif")
        if args.cache:
            shutil.copytree(Path(home, "cache"), args.cache, dirs_exist_ok=True)


if __name__ == "__main__":
    main()

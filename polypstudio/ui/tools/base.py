"""What every tool has in common, and the options that they share."""

from typing import NamedTuple

from psygnal import Signal
from PySide6.QtCore import QRectF, Qt
from PySide6.QtGui import QColor, QPainter, QPainterPath, QPen

from polypengine.masks.shapes import Point
from polypengine.media.field_of_view import Box
from polypstudio.workspace.workspace import Workspace

REACH = 7
"""How many of the window's pixels count as touching a corner or an edge."""
SLIP = 2
"""A pointer that moves no further than this many of the window's pixels has only clicked."""
MAX_BRUSH = 400
_MIN_REACH = 8


class Pointer(NamedTuple):
    """Where the mouse or the pen is, in frame pixels."""

    point: Point
    opposite: bool
    """Shift, the right button or a pen's other end: take away instead of adding."""
    scale: float
    """The window's pixels to one of the frame's."""


class ToolOptions:
    """The tools' sizes and whether outlines cut, with the signals that the canvas redraws on."""

    changed = Signal()
    painted = Signal(Box)
    """A brush has just changed the draft inside this box."""

    def __init__(self) -> None:
        self.brush_size = 21
        """The diameter, in frame pixels."""
        self.reach = 120
        """The diameter of the circle within which the reshaping tool moves an edge."""
        self.reshaping = False
        """Whether that tool is in hand."""
        self.cutting = False

    @property
    def size(self) -> int:
        """The reach while reshaping, and otherwise the brush's size."""
        return self.reach if self.reshaping else self.brush_size

    def toggle_cutting(self) -> None:
        self.cutting = not self.cutting
        self.changed.emit()

    def set_size(self, size: int) -> None:
        if self.reshaping:
            self.reach = min(max(size, _MIN_REACH), MAX_BRUSH)
        else:
            self.brush_size = min(max(size, 1), MAX_BRUSH)
        self.changed.emit()

    def scale_size(self, step: int) -> None:
        self.set_size(self.size + step * max(1, self.size // 5))


class Tool:
    """The base of all tools. It does nothing itself, which leaves the pointer to pan."""

    cursor = Qt.CursorShape.OpenHandCursor
    needs_whole_picture = False
    """Whether it works outside the field of view too."""

    def __init__(self, space: Workspace, options: ToolOptions) -> None:
        self.space, self.review, self.options = space, space.review, options

    @property
    def help(self) -> str:
        return ""

    @property
    def follows_cursor(self) -> bool:
        """Whether all that `paint` draws changes as the cursor moves."""
        return False

    def cursor_at(self, pointer: Pointer) -> Qt.CursorShape:
        return self.cursor

    def cursor_box(self, point: Point) -> Box | None:
        """The part of the frame that `paint` draws on round the cursor."""
        return None

    def prepare(self) -> None:
        """Called when the tool is picked up, and for each frame that comes into view."""

    def press(self, pointer: Pointer) -> None:
        pass

    def drag(self, pointer: Pointer) -> None:
        pass

    def release(self, pointer: Pointer) -> None:
        pass

    def finish(self) -> bool:
        """Keep what is under way, as Enter does. False if nothing is."""
        return False

    def leave(self) -> bool:
        """The user has gone on to something else. What they drew by hand is kept."""
        return self.finish()

    def cancel(self) -> bool:
        """Drop what is under way. False if nothing is."""
        return False

    def step_back(self) -> bool:
        """Take back the last part of what is under way. False if nothing is."""
        return self.cancel()

    def paint(self, painter: QPainter, cursor: Point | None) -> None:
        pass


def trace(painter: QPainter, path: QPainterPath, colour: str = "#ffffff") -> None:
    """Draw a line that shows on any background, and is as thin at any zoom."""
    for shade, width in ((QColor(0, 0, 0, 170), 3.5), (QColor(colour), 1.5)):
        pen = QPen(shade, width)
        pen.setCosmetic(True)
        painter.strokePath(path, pen)


def trace_box(painter: QPainter, box: Box, colour: str = "#ffffff") -> None:
    path = QPainterPath()
    path.addRect(QRectF(*box))
    trace(painter, path, colour)

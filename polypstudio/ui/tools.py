"""The tools that edit masks with the pointer. They work in frame pixels."""

import math
from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple

from PySide6.QtCore import QPointF, QRectF, Qt
from PySide6.QtGui import QColor, QPainter, QPainterPath, QPen, QPolygonF

from polypengine.masks import shapes
from polypengine.masks.shapes import Patch, Point
from polypengine.media.field_of_view import Box
from polypstudio.editing.draft import Draft
from polypstudio.ui.review import Review
from polypstudio.ui.theme import WARNING

if TYPE_CHECKING:
    from polypstudio.ui.toolbox import Toolbox

REACH = 7
"""How many of the window's pixels count as touching a corner or an edge."""


class Pointer(NamedTuple):
    point: Point
    opposite: bool
    """Shift, the right button or a pen's other end: take away instead of adding."""
    scale: float
    """The window's pixels to one of the frame's."""


def trace(painter: QPainter, path: QPainterPath, colour: str = "#ffffff") -> None:
    """A line that shows on any background, as thin at any zoom."""
    for shade, width in ((QColor(0, 0, 0, 170), 3.5), (QColor(colour), 1.5)):
        pen = QPen(shade, width)
        pen.setCosmetic(True)
        painter.strokePath(path, pen)


def trace_box(painter: QPainter, box: Box, colour: str = "#ffffff") -> None:
    path = QPainterPath()
    path.addRect(QRectF(*box))
    trace(painter, path, colour)


class Tool:
    """This one does nothing, which leaves the pointer to pan."""

    cursor = Qt.CursorShape.OpenHandCursor
    help = ""

    def __init__(self, review: Review, toolbox: "Toolbox") -> None:
        self.review, self.toolbox = review, toolbox

    @property
    def follows_cursor(self) -> bool:
        """Whether all that `paint` draws changes as the cursor moves."""
        return False

    def cursor_box(self, point: Point) -> Box | None:
        """The part of the frame that `paint` draws on round the cursor."""
        return None

    def press(self, pointer: Pointer) -> None:
        pass

    def drag(self, pointer: Pointer) -> None:
        pass

    def release(self, pointer: Pointer) -> None:
        pass

    def finish(self) -> bool:
        """Keep what is under way. False if nothing is."""
        return False

    def cancel(self) -> bool:
        """Drop what is under way. False if nothing is."""
        return False

    def step_back(self) -> bool:
        """Take back the last part of what is under way. False if nothing is."""
        return self.cancel()

    def paint(self, painter: QPainter, cursor: Point | None) -> None:
        pass


class Brush(Tool):
    cursor = Qt.CursorShape.CrossCursor

    def __init__(self, review: Review, toolbox: "Toolbox", erases: bool) -> None:
        super().__init__(review, toolbox)
        self._erases = self._erasing = erases
        self._last: Point | None = None

    def cursor_box(self, point: Point) -> Box:
        reach = self.toolbox.brush_size // 2 + 2
        return Box(
            math.floor(point[0]) - reach, math.floor(point[1]) - reach, 2 * reach + 1, 2 * reach + 1
        )

    def press(self, pointer: Pointer) -> None:
        self.finish()
        if self.review.begin():
            self._erasing, self._last = self._erases or pointer.opposite, pointer.point
            self.drag(pointer)

    def drag(self, pointer: Pointer) -> None:
        if self._last is not None and (draft := self.review.draft):
            patch = shapes.stroke(self._last, pointer.point, self.toolbox.brush_size, draft.size)
            (draft.cut if self._erasing else draft.add)(patch)
            self._last = pointer.point
            self.toolbox.painted.emit(patch.box)

    def release(self, pointer: Pointer) -> None:
        self.drag(pointer)
        self.finish()

    def finish(self) -> bool:
        busy, self._last = self._last is not None, None
        if busy:
            self.review.commit("eraser" if self._erasing else "brush")
        return busy

    def cancel(self) -> bool:
        busy, self._last = self._last is not None, None
        self.review.abandon()
        return busy

    def paint(self, painter: QPainter, cursor: Point | None) -> None:
        if cursor is not None:
            ring, radius = QPainterPath(), self.toolbox.brush_size / 2
            ring.addEllipse(
                QPointF(math.floor(cursor[0]) + 0.5, math.floor(cursor[1]) + 0.5), radius, radius
            )
            trace(painter, ring, WARNING if self._erases else "#ffffff")


class _Outline(Tool):
    """Collects corners, then adds or cuts what they enclose."""

    cursor = Qt.CursorShape.CrossCursor
    name = ""

    def __init__(self, review: Review, toolbox: "Toolbox") -> None:
        super().__init__(review, toolbox)
        self._corners: list[Point] = []
        self._opposite = False

    @property
    def follows_cursor(self) -> bool:
        return bool(self._corners)

    def _start(self, pointer: Pointer) -> None:
        if self.review.begin():
            self._corners, self._opposite = [pointer.point], pointer.opposite

    def finish(self) -> bool:
        corners, self._corners = self._corners, []
        if not corners:
            return False
        cutting = self._opposite or self.toolbox.cutting
        if len(corners) >= 3 and (draft := self.review.draft):
            patch: Patch = shapes.polygon(corners, draft.size)
            (draft.cut if cutting else draft.add)(patch)
        self.review.commit(f"{self.name} cut" if cutting else self.name)
        return True

    def cancel(self) -> bool:
        busy, self._corners = bool(self._corners), []
        self.review.abandon()
        return busy

    def paint(self, painter: QPainter, cursor: Point | None) -> None:
        if self._corners:
            path = QPainterPath()
            path.addPolygon(
                QPolygonF([QPointF(*p) for p in (*self._corners, cursor or self._corners[-1])])
            )
            path.closeSubpath()
            radius = 3 / painter.transform().m11()
            for corner in self._corners if self.name == "polygon" else ():
                path.addEllipse(QPointF(*corner), radius, radius)
            trace(painter, path, WARNING if self._opposite or self.toolbox.cutting else "#ffffff")


class Polygon(_Outline):
    name = "polygon"
    help = "Click each corner; Enter closes. Start with Shift to cut"

    def press(self, pointer: Pointer) -> None:
        if not self._corners:
            self._start(pointer)
        elif (
            len(self._corners) >= 3
            and math.dist(pointer.point, self._corners[0]) * pointer.scale < REACH
        ):
            self.finish()
        else:
            self._corners.append(pointer.point)

    def step_back(self) -> bool:
        if len(self._corners) < 2:
            return self.cancel()
        self._corners.pop()
        return True


class Lasso(_Outline):
    name = "lasso"
    help = "Draw round the area. Hold Shift to cut"

    def press(self, pointer: Pointer) -> None:
        self._start(pointer)

    def drag(self, pointer: Pointer) -> None:
        if self._corners:
            self._corners.append(pointer.point)

    def release(self, pointer: Pointer) -> None:
        self.drag(pointer)
        self.finish()


class Picker(Tool):
    """Acts on the connected piece under one click."""

    cursor = Qt.CursorShape.PointingHandCursor

    def __init__(
        self,
        review: Review,
        toolbox: "Toolbox",
        name: str,
        act: Callable[[Draft, Point], object],
        help: str,
    ) -> None:
        super().__init__(review, toolbox)
        self._name, self._act, self.help = name, act, help

    def press(self, pointer: Pointer) -> None:
        if draft := self.review.begin():
            self._act(draft, pointer.point)
            self.review.commit(self._name)

"""The tools that edit masks by hand: the brush, the polygon, the lasso and the pickers."""

import math
from collections.abc import Callable

from PySide6.QtCore import QPointF, Qt
from PySide6.QtGui import QPainter, QPainterPath, QPolygonF

from polypengine.masks import shapes
from polypengine.masks.shapes import Patch, Point
from polypengine.media.field_of_view import Box
from polypstudio.editing.draft import Draft
from polypstudio.ui.theme import WARNING
from polypstudio.ui.tools.base import REACH, SLIP, Pointer, Tool, ToolOptions, trace
from polypstudio.workspace.workspace import Workspace


class Brush(Tool):
    """Paints or erases with a round tip."""

    cursor = Qt.CursorShape.CrossCursor

    def __init__(self, space: Workspace, options: ToolOptions, erases: bool) -> None:
        super().__init__(space, options)
        self._erases = self._erasing = erases
        self._last: Point | None = None

    @property
    def help(self) -> str:
        how = "Drag to erase" if self._erases else "Drag to paint; the right button erases"
        return f"{how}. [ and ] set the size"

    def cursor_box(self, point: Point) -> Box:
        reach = self.options.brush_size // 2 + 2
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
            patch = shapes.stroke(self._last, pointer.point, self.options.brush_size, draft.size)
            (draft.cut if self._erasing else draft.add)(patch)
            self._last = pointer.point
            self.options.painted.emit(patch.box)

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
            ring, radius = QPainterPath(), self.options.brush_size / 2
            ring.addEllipse(
                QPointF(math.floor(cursor[0]) + 0.5, math.floor(cursor[1]) + 0.5), radius, radius
            )
            trace(painter, ring, WARNING if self._erases else "#ffffff")


class _Outline(Tool):
    """Collects corners, then adds or cuts what they enclose."""

    cursor = Qt.CursorShape.CrossCursor
    name = ""
    shows_corners = False

    def __init__(self, space: Workspace, options: ToolOptions) -> None:
        super().__init__(space, options)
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
        cutting = self._opposite or self.options.cutting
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
            for corner in self._corners if self.shows_corners else ():
                path.addEllipse(QPointF(*corner), radius, radius)
            trace(painter, path, WARNING if self._opposite or self.options.cutting else "#ffffff")


class PolygonTool(_Outline):
    """An outline that is drawn corner by corner."""

    name = "polygon"
    shows_corners = True
    _held: int | None = None
    """The place of the corner that the pointer has pressed, or has just made."""
    _pressed_at: Point | None = None
    """None once the pointer has left it, which makes the press a drag."""
    _is_new = False

    @property
    def help(self) -> str:
        if self._corners:
            return "Drag a corner to move it; Enter closes"
        return "Click each corner; Enter closes. Start with Shift to cut"

    def cursor_at(self, pointer: Pointer) -> Qt.CursorShape:
        on_corner = self._corner_at(pointer.point, pointer.scale) is not None
        return Qt.CursorShape.SizeAllCursor if on_corner else self.cursor

    def press(self, pointer: Pointer) -> None:
        self._held, self._pressed_at = self._corner_at(pointer.point, pointer.scale), pointer.point
        self._is_new = self._held is None
        if self._is_new:
            if self._corners:
                self._corners.append(pointer.point)
            else:
                self._start(pointer)
            self._held = len(self._corners) - 1

    def drag(self, pointer: Pointer) -> None:
        if self._held is None or not 0 <= self._held < len(self._corners):
            return
        pressed = self._pressed_at
        if pressed is None or math.dist(pressed, pointer.point) * pointer.scale > SLIP:
            self._corners[self._held], self._pressed_at = pointer.point, None

    def release(self, pointer: Pointer) -> None:
        """A click on the first corner closes the outline, and one beside the last adds a corner."""
        self.drag(pointer)
        held, self._held = self._held, None
        if held is None or self._is_new or self._pressed_at is None or not self._corners:
            return
        if held == 0 and len(self._corners) >= 3:
            self.finish()
        elif held == len(self._corners) - 1:
            self._corners.append(pointer.point)

    def step_back(self) -> bool:
        if len(self._corners) < 2:
            return self.cancel()
        self._corners.pop()
        return True

    def paint(self, painter: QPainter, cursor: Point | None) -> None:
        """Over a corner, the outline is drawn as it would close, with no line to the cursor."""
        on_corner = cursor and self._corner_at(cursor, painter.transform().m11()) is not None
        super().paint(painter, None if on_corner else cursor)

    def _corner_at(self, point: Point, scale: float) -> int | None:
        distances = [math.dist(point, corner) * scale for corner in self._corners]
        return distances.index(min(distances)) if min(distances, default=REACH) < REACH else None


class Lasso(_Outline):
    """An outline that is drawn freehand."""

    name = "lasso"

    @property
    def help(self) -> str:
        return "Draw round the area. Hold Shift to cut"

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
        space: Workspace,
        options: ToolOptions,
        name: str,
        act: Callable[[Draft, Point], object],
        help: str,
    ) -> None:
        super().__init__(space, options)
        self._name, self._act, self._help = name, act, help

    @property
    def help(self) -> str:
        return self._help

    def press(self, pointer: Pointer) -> None:
        if draft := self.review.begin():
            self._act(draft, pointer.point)
            self.review.commit(self._name)

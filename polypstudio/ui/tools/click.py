"""The click tool, which hands clicks and boxes to the workspace and draws them."""

import math

from PySide6.QtCore import QPointF, QRectF, Qt
from PySide6.QtGui import QColor, QPainter, QPainterPath

from polypengine.assist.grid import PromptKind
from polypengine.masks.shapes import Point
from polypstudio.ui.theme import WARNING
from polypstudio.ui.tools.base import REACH, Pointer, Tool, trace


class ClickTool(Tool):
    """Click to add, right-click to take away, or drag a box. Only Enter keeps the result."""

    cursor = Qt.CursorShape.CrossCursor
    _pressed: Pointer | None = None

    @property
    def help(self) -> str:
        if self.space.clicks.waiting:
            return "Looking at this frame…"
        if self.space.clicks.prompts:
            return "Enter keeps it; Esc or moving on drops it"
        return "Click the polyp or drag a box; right-click takes away"

    @property
    def follows_cursor(self) -> bool:
        return self._pressed is not None

    def prepare(self) -> None:
        self.space.clicks.prepare()

    def press(self, pointer: Pointer) -> None:
        self._pressed = pointer

    def release(self, pointer: Pointer) -> None:
        pressed, self._pressed = self._pressed, None
        if pressed is None:
            return
        if math.dist(pressed.point, pointer.point) * pointer.scale > REACH and not pressed.opposite:
            self.space.clicks.box(pressed.point, pointer.point)
        else:
            self.space.clicks.click(pressed.point, remove=pressed.opposite)

    def finish(self) -> bool:
        return self.space.clicks.keep()

    def leave(self) -> bool:
        return self.cancel()

    def cancel(self) -> bool:
        self._pressed = None
        return self.space.clicks.drop()

    def step_back(self) -> bool:
        return self.space.clicks.step_back()

    def paint(self, painter: QPainter, cursor: Point | None) -> None:
        boxes, radius = QPainterPath(), 4 / painter.transform().m11()
        prompts = self.space.clicks.prompts
        for before, prompt in zip([None, *prompts], prompts, strict=False):
            if prompt.kind == PromptKind.BOX_END and before:
                boxes.addRect(QRectF(QPointF(*before[:2]), QPointF(*prompt[:2])))
            elif prompt.kind != PromptKind.BOX_START:
                dot = QPainterPath()
                dot.addEllipse(QPointF(*prompt[:2]), radius, radius)
                painter.fillPath(
                    dot, QColor("#ffffff" if prompt.kind == PromptKind.ADD else "#000000")
                )
                trace(painter, dot, "#ffffff" if prompt.kind == PromptKind.ADD else WARNING)
        if self._pressed is not None and cursor is not None and not self._pressed.opposite:
            boxes.addRect(QRectF(QPointF(*self._pressed.point), QPointF(*cursor)))
        trace(painter, boxes)

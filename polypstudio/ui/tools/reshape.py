"""The tool that pushes or pulls an outline's edge."""

import math

from PySide6.QtCore import QPointF, Qt
from PySide6.QtGui import QPainter, QPainterPath, QPolygonF

from polypengine.masks.edges import Corners, Grip, edges, grip_at
from polypengine.masks.shapes import Point
from polypstudio.ui.theme import MUTED
from polypstudio.ui.tools.base import SLIP, Pointer, Tool, ToolOptions, trace
from polypstudio.workspace.scene import editable_masks
from polypstudio.workspace.workspace import Workspace


class Reshape(Tool):
    """Takes hold of the nearest edge, which then follows the pointer and takes its sides along."""

    cursor = Qt.CursorShape.CrossCursor

    def __init__(self, space: Workspace, options: ToolOptions) -> None:
        super().__init__(space, options)
        self._edges: list[Corners] | None = None
        """Those on screen. They are found when the cursor first needs them."""
        self._grip: Grip | None = None
        self._pressed_at: Point | None = None
        """None once the pointer has left it, which makes the press a drag."""
        for signal in (
            space.changed,
            space.selection.lesion_changed,
            space.settings.overlay_changed,
        ):
            signal.connect(self.prepare)

    @property
    def help(self) -> str:
        return "Drag the outline to where it belongs; [ and ] set the reach"

    @property
    def follows_cursor(self) -> bool:
        return True

    def prepare(self) -> None:
        self._edges = None

    def press(self, pointer: Pointer) -> None:
        self.finish()
        if draft := self.review.begin():
            self._grip = draft.grip_edge(pointer.point, self.options.reach / 2)
            self._pressed_at = pointer.point
            if self._grip is None:
                self.review.abandon()
                self.space.hint.emit("No outline is within reach. Start closer to its edge")

    def drag(self, pointer: Pointer) -> None:
        if self._grip is None or (draft := self.review.draft) is None:
            return
        pressed = self._pressed_at
        if pressed is None or math.dist(pressed, pointer.point) * pointer.scale > SLIP:
            self._pressed_at = None
            draft.drag_edge(pointer.point)

    def release(self, pointer: Pointer) -> None:
        self.drag(pointer)
        self.finish()

    def finish(self) -> bool:
        busy, self._grip = self._grip is not None, None
        if busy:
            self.review.commit("reshape")
        return busy

    def cancel(self) -> bool:
        busy, self._grip = self._grip is not None, None
        self.review.abandon()
        return busy

    def paint(self, painter: QPainter, cursor: Point | None) -> None:
        """The ring shows the reach, and the white line is the piece of edge that would move."""
        if cursor is None or (self._grip is not None and self._pressed_at is None):
            return
        radius = self.options.reach / 2
        grip = self._grip or grip_at(self._edges_on_screen(), cursor, radius)
        ring, centre = QPainterPath(), QPointF(*(grip.point if grip else cursor))
        ring.addEllipse(centre, radius, radius)
        trace(painter, ring, MUTED)
        if grip is not None:
            piece, dot = QPainterPath(), 4 / painter.transform().m11()
            piece.addPolygon(QPolygonF([QPointF(*corner) for corner in grip.corners.tolist()]))
            piece.addEllipse(centre, dot, dot)
            trace(painter, piece)

    def _edges_on_screen(self) -> list[Corners]:
        if self.space.playback.playing:
            return []
        if self._edges is None:
            self._edges = [edge for mask in editable_masks(self.space) for edge in edges(mask)]
        return self._edges

"""The tools that set rectangles for a whole recording: its field of view, and areas to hide."""

from functools import partial

from PySide6.QtCore import QRectF, Qt
from PySide6.QtGui import QColor, QPainter, QPainterPath

from polypengine.masks.shapes import Point
from polypengine.media.field_of_view import Box
from polypstudio.editing import recordings
from polypstudio.project.rows import Change, RecordingRow
from polypstudio.ui.theme import WARNING
from polypstudio.ui.tools.base import REACH, Pointer, Tool, trace_box


def _shade_outside(painter: QPainter, row: RecordingRow, field: Box) -> None:
    outside = QPainterPath()
    outside.addRect(0, 0, row.width, row.height)
    outside.addRect(QRectF(*field))
    painter.fillPath(outside, QColor(20, 30, 45, 170))
    trace_box(painter, field)


class _Rectangle(Tool):
    cursor = Qt.CursorShape.CrossCursor
    needs_whole_picture = True
    _edges: list[float] | None = None
    """Left, top, right and bottom, while dragging."""
    _moving: tuple[int, ...] = ()

    @property
    def follows_cursor(self) -> bool:
        return self._edges is not None

    def press(self, pointer: Pointer) -> None:
        self._edges, self._moving = [*pointer.point, *pointer.point], (2, 3)

    def drag(self, pointer: Pointer) -> None:
        if self._edges is not None:
            for edge in self._moving:
                self._edges[edge] = pointer.point[edge % 2]

    def release(self, pointer: Pointer) -> None:
        self.drag(pointer)
        box, self._edges = self._box(), None
        if box is not None and (row := self._row):
            self._keep(row, box, is_click=max(box.width, box.height) * pointer.scale < REACH)

    def cancel(self) -> bool:
        busy, self._edges = self._edges is not None, None
        return busy

    @property
    def _row(self) -> RecordingRow | None:
        return self.space.current.row if self.space.current else None

    def _save(self, change: Change) -> None:
        self.space.act(partial(self.space.do, change), mid_edit=True)

    def _box(self) -> Box | None:
        if self._edges is None or (shown := self.space.playback.shown) is None:
            return None
        height, width = shown.picture.shape[:2]
        left, right = sorted(min(max(round(x), 0), width) for x in self._edges[::2])
        top, bottom = sorted(min(max(round(y), 0), height) for y in self._edges[1::2])
        return Box(left, top, right - left, bottom - top)

    def _keep(self, row: RecordingRow, box: Box, is_click: bool) -> None:
        raise NotImplementedError


class FieldOfView(_Rectangle):
    """Sets the part of the frame that the model sees."""

    @property
    def help(self) -> str:
        return "The model sees what is inside. Drag an edge, or draw a new box"

    def press(self, pointer: Pointer) -> None:
        super().press(pointer)
        if (row := self._row) and (field := row.field):
            edges: list[float] = [field.x, field.y, field.x + field.width, field.y + field.height]
            held = tuple(
                i for i in range(4) if abs(edges[i] - pointer.point[i % 2]) * pointer.scale < REACH
            )
            if held:
                self._edges, self._moving = edges, held

    def _keep(self, row: RecordingRow, box: Box, is_click: bool) -> None:
        if not is_click:
            self._save(recordings.set_field_of_view(row, box))

    def paint(self, painter: QPainter, cursor: Point | None) -> None:
        if (row := self._row) and (field := self._box() or row.field):
            _shade_outside(painter, row, field)


class HideAreas(_Rectangle):
    """Adds and removes the areas that a de-identified export blanks."""

    @property
    def help(self) -> str:
        return "Drag over text that a de-identified export must blank. Click a box to remove it"

    def _keep(self, row: RecordingRow, box: Box, is_click: bool) -> None:
        areas = [*row.hidden, box] if box.width and box.height else row.hidden
        if is_click:
            areas = [area for area in row.hidden if not QRectF(*area).contains(box.x, box.y)]
        self._save(recordings.set_hidden_areas(row, areas))

    def paint(self, painter: QPainter, cursor: Point | None) -> None:
        if (row := self._row) is None:
            return
        if row.field:
            _shade_outside(painter, row, row.field)
        for box in filter(None, (*row.hidden, self._box())):
            painter.fillRect(QRectF(*box), QColor(0, 0, 0, 190))
            trace_box(painter, box, WARNING)

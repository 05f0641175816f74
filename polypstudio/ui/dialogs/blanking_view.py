"""A frame as a de-identified export will have it, on which areas are drawn and selected."""

from PySide6.QtCore import QPointF, QRectF, Qt, Signal
from PySide6.QtGui import (
    QColor,
    QKeyEvent,
    QMouseEvent,
    QPainter,
    QPen,
    QPixmap,
    QResizeEvent,
    QWheelEvent,
)
from PySide6.QtWidgets import QGraphicsScene, QGraphicsView

from polypengine.lettering import boxes
from polypengine.masks.shapes import bounds
from polypengine.media.field_of_view import Box
from polypstudio.ui.theme import ACCENT, BACKDROP, MUTED, TEXT, WARNING, as_image
from polypstudio.workspace.blanking.preview import BlankedFrame

_SMALLEST_DRAG_PIXELS = 4
_ZOOM_PER_NOTCH = 1.25
_LARGEST_SCALE = 12


class BlankingView(QGraphicsView):
    """A drag draws an area, a click or Space selects one, and Delete asks for its removal."""

    area_drawn = Signal(object)
    removal_wanted = Signal()
    selection_changed = Signal()

    def __init__(self) -> None:
        super().__init__()
        self._scene = QGraphicsScene(self)
        self.setScene(self._scene)
        self.setAccessibleName("Blanked frame")
        self.setBackgroundBrush(QColor(BACKDROP))
        self.setTransformationAnchor(QGraphicsView.ViewportAnchor.AnchorUnderMouse)
        self.setViewportUpdateMode(QGraphicsView.ViewportUpdateMode.FullViewportUpdate)
        # Scroll bars that came and went would resize the view, and so fit the picture again.
        self.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.setVerticalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.setMinimumSize(560, 320)
        self.viewport().setCursor(Qt.CursorShape.CrossCursor)
        self._picture = self._scene.addPixmap(QPixmap())
        self._picture.setTransformationMode(Qt.TransformationMode.SmoothTransformation)
        self.selected: Box | None = None
        self._shown: BlankedFrame | None = None
        self._message, self._uncovered, self._zoomed = "", False, False
        self._drag: tuple[QPointF, QPointF] | None = None
        self._pointer = QPointF()

    def show_frame(self, shown: BlankedFrame | None, uncovered: bool, message: str) -> None:
        """``uncovered`` shows the blanked parts dimly. ``message`` stands in for a frame."""
        self._message = message
        if shown is not self._shown or uncovered != self._uncovered:
            self._zoomed &= bool(shown and self._shown and shown.recording == self._shown.recording)
            self._shown, self._uncovered = shown, uncovered
            pixmap = QPixmap()
            if shown is not None:
                picture = shown.blanking.apply(shown.picture)
                if uncovered:
                    picture += (shown.picture - picture) // 2
                pixmap = QPixmap.fromImage(as_image(picture).copy())
            self._picture.setPixmap(pixmap)
            self._scene.setSceneRect(self._picture.boundingRect())
            self._select(self.selected if self.selected in self._areas() else None)
            self._fit()
        self.viewport().update()

    def drawForeground(self, painter: QPainter, rect: QRectF) -> None:  # type: ignore[override]
        if self._shown is None:
            painter.resetTransform()
            painter.setPen(QColor(MUTED))
            flags = Qt.AlignmentFlag.AlignCenter | Qt.TextFlag.TextWordWrap
            painter.drawText(self.viewport().rect().adjusted(24, 0, -24, 0), flags, self._message)
            return
        for area in self._areas():
            colour = ACCENT if area in self._shown.blanking.marked else WARNING
            chosen = area == self.selected
            painter.setPen(_pen(TEXT if chosen else colour, 3 if chosen else 1))
            painter.drawRect(QRectF(*area))
        if self._drag is not None:
            painter.setPen(_pen(ACCENT, 2))
            painter.drawRect(QRectF(*self._drag).normalized())

    def mousePressEvent(self, event: QMouseEvent) -> None:
        if self._shown is not None and event.button() == Qt.MouseButton.LeftButton:
            self._drag = self._point(event), self._point(event)
        self._pointer = event.position()

    def mouseMoveEvent(self, event: QMouseEvent) -> None:
        super().mouseMoveEvent(event)  # it notes the place to zoom on
        if self._drag is not None:
            self._drag = self._drag[0], self._point(event)
            self.viewport().update()
        elif event.buttons() & (Qt.MouseButton.RightButton | Qt.MouseButton.MiddleButton):
            moved, self._pointer = (event.position() - self._pointer).toPoint(), event.position()
            self.horizontalScrollBar().setValue(self.horizontalScrollBar().value() - moved.x())
            self.verticalScrollBar().setValue(self.verticalScrollBar().value() - moved.y())

    def mouseReleaseEvent(self, event: QMouseEvent) -> None:
        if self._drag is None or event.button() != Qt.MouseButton.LeftButton:
            return
        start, self._drag = self._drag[0], None
        drawn = QRectF(start, self._point(event)).normalized()
        if min(drawn.width(), drawn.height()) * self.transform().m11() < _SMALLEST_DRAG_PIXELS:
            under = [area for area in self._areas() if QRectF(*area).contains(start)]
            self._select(min(under, key=boxes.area, default=None))
        elif not (inside := (drawn & self.sceneRect()).toAlignedRect()).isEmpty():
            self.area_drawn.emit(Box(inside.x(), inside.y(), inside.width(), inside.height()))
        self.viewport().update()

    def keyPressEvent(self, event: QKeyEvent) -> None:
        if event.key() in (Qt.Key.Key_Delete, Qt.Key.Key_Backspace):
            self.removal_wanted.emit()
        elif event.key() == Qt.Key.Key_Space and (areas := self._areas()):
            place = areas.index(self.selected) + 1 if self.selected in areas else 0
            self._select(areas[place % len(areas)])
        else:
            super().keyPressEvent(event)

    def wheelEvent(self, event: QWheelEvent) -> None:
        if self._shown is not None:
            now, room, frame = self.transform().m11(), self.viewport(), self.sceneRect()
            whole = min(room.width() / frame.width(), room.height() / frame.height())
            wanted = now * _ZOOM_PER_NOTCH ** (event.angleDelta().y() / 120)
            factor = max(whole, min(wanted, _LARGEST_SCALE)) / now
            self._zoomed = True
            self.scale(factor, factor)

    def resizeEvent(self, event: QResizeEvent) -> None:
        super().resizeEvent(event)
        self._fit()

    def _fit(self) -> None:
        """The endoscope's picture fills the view, since all round it is black."""
        if self._shown is not None and not self._zoomed:
            outline = self._shown.blanking.outline
            whole = self._uncovered or not outline.any()
            wanted = self.sceneRect() if whole else QRectF(*bounds(outline))
            self.fitInView(wanted, Qt.AspectRatioMode.KeepAspectRatio)

    def _areas(self) -> list[Box]:
        shown = self._shown
        return [*shown.blanking.lettering, *shown.blanking.marked] if shown else []

    def _select(self, area: Box | None) -> None:
        if area != self.selected:
            self.selected = area
            self.selection_changed.emit()
            self.viewport().update()

    def _point(self, event: QMouseEvent) -> QPointF:
        return self.mapToScene(event.position().toPoint())


def _pen(colour: str, width: int) -> QPen:
    pen = QPen(QColor(colour), width)
    pen.setCosmetic(True)
    return pen

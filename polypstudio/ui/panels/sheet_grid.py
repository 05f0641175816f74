"""The sheet's cells, in a grid that always shows the whole page."""

import math

from PySide6.QtCore import QEvent, QPoint, QRect, QSize, Qt, Signal
from PySide6.QtGui import QColor, QHelpEvent, QMouseEvent, QPainter, QPaintEvent, QPen, QResizeEvent
from PySide6.QtWidgets import QToolTip, QWidget

from polypstudio.ui.theme import (
    ACCENT,
    BACKDROP,
    LINE,
    MUTED,
    PANEL,
    STATE_COLOURS,
    TEXT,
    WARNING,
    as_image,
)
from polypstudio.ui.widgets import tooltip
from polypstudio.workspace.outlining.page import Tile, Tone
from polypstudio.workspace.outlining.sheet import Sheet

_GAP = 6
_LARGEST_SIDE = 520
_NO_MASK = "#ff6b6b"
_TONES = {Tone.PLAIN: LINE, Tone.WAITING: LINE, Tone.DOUBTFUL: WARNING, Tone.NO_MASK: _NO_MASK}


class SheetGrid(QWidget):
    """Draws a page, and reports which cell was clicked. Nothing scrolls, so no cell is hidden."""

    clicked = Signal(int)
    struck = Signal(int)
    """The right button, or the box in a cell's corner."""

    def __init__(self) -> None:
        super().__init__()
        self.setAccessibleName("Sheet of frames")
        self.setMinimumSize(280, 120)
        self.setFocusPolicy(Qt.FocusPolicy.StrongFocus)
        self.setAttribute(Qt.WidgetAttribute.WA_OpaquePaintEvent)
        self.setContextMenuPolicy(Qt.ContextMenuPolicy.PreventContextMenu)
        self.setCursor(Qt.CursorShape.PointingHandCursor)
        font = self.font()
        font.setPointSizeF(font.pointSizeF() * 0.9)
        self.setFont(font)
        self._sheet: Sheet | None = None
        self._tiles: list[Tile] = []
        self._highlighted, self._side, self.columns = 0, 1, 1
        self._caption_height = self.fontMetrics().height() + 4

    def show_sheet(self, sheet: Sheet | None) -> None:
        """Only the cells that have changed are drawn again."""
        before, was_highlighted, is_new = self._tiles, self._highlighted, sheet is not self._sheet
        self._sheet, self._tiles = sheet, sheet.tiles() if sheet else []
        self._highlighted = sheet.place if sheet else 0
        if is_new or len(before) != len(self._tiles):
            self._arrange()
            self.update()
            return
        moved = {was_highlighted} ^ {self._highlighted}
        for place, (old, new) in enumerate(zip(before, self._tiles, strict=True)):
            same = old.picture is new.picture and old._replace(picture=None) == new._replace(
                picture=None
            )
            if place in moved or not same:
                self.update(self._with_border(place))

    def cell_rect(self, place: int) -> QRect:
        """The picture's square. Its caption lies below."""
        row, column = divmod(place, self.columns)
        across, down = self._side + _GAP, self._side + self._caption_height + _GAP
        left = (self.width() - self.columns * across + _GAP) // 2
        top = (self.height() - math.ceil(len(self._tiles) / self.columns) * down + _GAP) // 2
        return QRect(left + column * across, top + row * down, self._side, self._side)

    def strike_rect(self, place: int) -> QRect:
        height = self._caption_height
        corner = self.cell_rect(place).bottomRight() + QPoint(1 - height, 1)
        return QRect(corner, QSize(height, height))

    def resizeEvent(self, event: QResizeEvent) -> None:
        self._arrange()

    def event(self, event: QEvent) -> bool:
        """A note that does not fit under its cell can be read in a tooltip."""
        if event.type() == QEvent.Type.ToolTip and isinstance(event, QHelpEvent):
            for place, tile in enumerate(self._tiles):
                if tile.note and (area := self._with_caption(place)).contains(event.pos()):
                    QToolTip.showText(event.globalPos(), tooltip(tile.note), self, area)
            return True
        return super().event(event)

    def mousePressEvent(self, event: QMouseEvent) -> None:
        point, right = event.position().toPoint(), event.button() == Qt.MouseButton.RightButton
        for place in range(len(self._tiles)):
            if self._with_caption(place).contains(point):
                strikes = right or self.strike_rect(place).contains(point)
                (self.struck if strikes else self.clicked).emit(place)
                return

    def paintEvent(self, event: QPaintEvent) -> None:
        with QPainter(self) as painter:
            painter.fillRect(self.rect(), QColor(BACKDROP))
            painted = []
            for place, tile in enumerate(self._tiles):
                if event.region().intersects(self._with_border(place)):
                    self._paint_tile(painter, place, tile, highlighted=place == self._highlighted)
                    painted.append(tile)
        if self._sheet is not None:
            self._sheet.note_shown(painted)

    def _with_border(self, place: int) -> QRect:
        return self._with_caption(place).adjusted(-4, -4, 4, 4)

    def _with_caption(self, place: int) -> QRect:
        return self.cell_rect(place).adjusted(0, 0, 0, self._caption_height)

    def _arrange(self) -> None:
        """Choose the number of columns that gives the largest cells."""
        if self._sheet is None:
            return
        count = max(1, len(self._tiles))

        def side(columns: int) -> int:
            down = (self.height() - _GAP) // math.ceil(count / columns) - self._caption_height
            return min((self.width() - _GAP) // columns, down) - _GAP

        self.columns = max(range(1, count + 1), key=side)
        self._side = min(max(side(self.columns), 16), _LARGEST_SIDE)
        self._sheet.set_cell_side(round(self._side * self.devicePixelRatioF()))

    def _paint_tile(self, painter: QPainter, place: int, tile: Tile, *, highlighted: bool) -> None:
        square, whole = self.cell_rect(place), self._with_caption(place)
        colour = QColor(STATE_COLOURS[tile.state] if tile.state else _TONES[tile.tone])
        painter.fillRect(whole, QColor(PANEL))
        if tile.picture is not None:
            image = as_image(tile.picture)
            target = QRect(
                QPoint(), image.size().scaled(square.size(), Qt.AspectRatioMode.KeepAspectRatio)
            )
            target.moveCenter(square.center())
            painter.setOpacity(0.55 if tile.tone == Tone.WAITING else 1)
            painter.drawImage(target, image)
            painter.setOpacity(1)
        self._paint_caption(painter, place, tile, colour)
        painter.setPen(QPen(colour, 1 if tile.tone in (Tone.PLAIN, Tone.WAITING) else 2))
        painter.drawRect(whole.adjusted(0, 0, -1, -1))
        if highlighted:
            painter.setPen(QPen(QColor(ACCENT), 3))
            painter.drawRect(whole.adjusted(-2, -2, 1, 1))

    def _paint_caption(self, painter: QPainter, place: int, tile: Tile, colour: QColor) -> None:
        """The frame's number lies on the picture, so that its note has the caption to itself."""
        square, box, metrics = self.cell_rect(place), self.strike_rect(place), self.fontMetrics()
        number = f"Frame {tile.frame:,}"
        corner = QRect(
            square.topLeft(), QSize(metrics.horizontalAdvance(number) + 8, metrics.height())
        )
        painter.fillRect(corner, QColor(0, 0, 0, 130))
        painter.setPen(QColor(TEXT))
        painter.drawText(corner, Qt.AlignmentFlag.AlignCenter, number)
        caption = QRect(
            square.left() + 4, box.top(), square.width() - box.width() - 4, box.height()
        )
        painter.setPen(QColor(MUTED) if tile.tone == Tone.WAITING else colour.lighter(115))
        note = metrics.elidedText(tile.note, Qt.TextElideMode.ElideRight, caption.width())
        painter.drawText(caption, Qt.AlignmentFlag.AlignVCenter, note)
        if tile.tone == Tone.CHECKED or tile.picture is None:
            return
        struck, cross = tile.tone == Tone.STRUCK, box.adjusted(6, 6, -6, -6)
        if struck:
            painter.fillRect(box, colour)
        painter.setPen(QPen(QColor(TEXT if struck else MUTED), 2 if struck else 1))
        painter.drawLine(cross.topLeft(), cross.bottomRight())
        painter.drawLine(cross.topRight(), cross.bottomLeft())

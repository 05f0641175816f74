"""The names on the timeline's bars: inside a bar if there is room, and otherwise beside it."""

from collections.abc import Sequence
from itertools import groupby
from typing import NamedTuple

import pyqtgraph as pg
from PySide6.QtCore import QRectF
from PySide6.QtGui import QColor, QFont, QFontMetricsF
from PySide6.QtWidgets import QGraphicsItem, QGraphicsSimpleTextItem

from polypstudio.ui.panels.timeline_rows import PIXELS_A_UNIT, Row
from polypstudio.ui.theme import BASE, TEXT

_FONT_PIXELS = 11
_MARGIN_PIXELS = 3


class NamedBar(NamedTuple):
    """A run of one lesion, tag or file."""

    positions: range
    lane: Row
    colour: str
    name: str
    short_name: str = ""
    """For where the name has no room."""


class Names(pg.ItemGroup):  # type: ignore[misc]
    """A graphics item that holds the texts, which keep their size at any zoom."""

    def __init__(self) -> None:
        super().__init__()
        self._font = QFont()
        self._font.setPixelSize(_FONT_PIXELS)
        self._metrics = QFontMetricsF(self._font)
        self._items: list[QGraphicsSimpleTextItem] = []

    def texts(self) -> list[str]:
        return [item.text() for item in self._items if item.isVisible()]

    def draw(self, bars: Sequence[NamedBar], view: QRectF, frames_a_pixel: float) -> None:
        """``view`` spans the positions that are on screen."""
        seen = [
            b for b in bars if b.positions.stop > view.left() and b.positions.start < view.right()
        ]
        seen.sort(key=lambda bar: (bar.lane, bar.positions.start))
        placed = [
            one
            for _, lane in groupby(seen, key=lambda bar: bar.lane)
            for one in self._place([*lane], view, frames_a_pixel)
        ]
        while len(self._items) < len(placed):
            self._items.append(item := QGraphicsSimpleTextItem(self))
            item.setFlag(QGraphicsItem.GraphicsItemFlag.ItemIgnoresTransformations)
            item.setFont(self._font)
        for item, (text, x, lane, colour) in zip(self._items, placed, strict=False):
            item.setText(text)
            item.setBrush(QColor(colour))
            item.setPos(x, lane.middle + self._metrics.height() / 2 / PIXELS_A_UNIT)
        for place, item in enumerate(self._items):
            item.setVisible(place < len(placed))

    def _place(
        self, bars: Sequence[NamedBar], view: QRectF, frames_a_pixel: float
    ) -> list[tuple[str, float, Row, str]]:
        """The text, left edge, lane and colour of each name that fits, for one lane's bars."""
        margin, free_from, placed = _MARGIN_PIXELS * frames_a_pixel, view.left(), []
        nexts = [*(bar.positions.start for bar in bars[1:]), view.right()]
        for bar, free_to in zip(bars, nexts, strict=True):
            start, stop = (
                max(bar.positions.start, view.left()),
                min(bar.positions.stop, view.right()),
            )
            for text in filter(None, (bar.name, bar.short_name)):
                width = self._metrics.horizontalAdvance(text) * frames_a_pixel + 2 * margin
                if width + margin <= stop - start:
                    ink = BASE if _is_light(QColor(bar.colour)) else TEXT
                    placed.append((text, start + 2 * margin, bar.lane, ink))
                elif width <= free_to - stop:
                    placed.append((text, stop + margin, bar.lane, TEXT))
                    stop += width
                elif width <= start - free_from:
                    placed.append((text, start - width + margin, bar.lane, TEXT))
                else:
                    continue
                break
            free_from = max(free_from, stop)
        return placed


def _is_light(colour: QColor) -> bool:
    return 0.3 * colour.redF() + 0.59 * colour.greenF() + 0.11 * colour.blueF() > 0.48

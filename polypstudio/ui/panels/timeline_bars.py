"""The timeline's bars for findings and passages: drawing them, and finding what is pointed at."""

from typing import NamedTuple

import pyqtgraph as pg
from PySide6.QtCore import QPointF
from PySide6.QtGui import QColor

from polypstudio.editing.mark_edit import Span
from polypstudio.editing.repairs import is_rejected, lesion_of
from polypstudio.ui.theme import ACCENT, BASE, DISABLED, TEXT
from polypstudio.workspace.workspace import Workspace


class Row(NamedTuple):
    """A band of the timeline, in the units of its vertical axis."""

    bottom: float
    height: float

    @property
    def middle(self) -> float:
        return self.bottom + self.height / 2


FINDINGS_ROW, LESIONS_ROW = Row(-0.42, 0.28), Row(-0.76, 0.28)
LESION_LANES = 3
_ROW_SLACK = 0.03
_GRAB_PIXELS = 6
_NARROWEST_PIXELS = 14
"""A narrower bar has no grips, since a drag would move its end by much of its length at a pixel."""
_GRIP_PIXELS = 3


class _Bar(NamedTuple):
    span: Span
    row: Row
    lane: Row
    colour: str


class Hit(NamedTuple):
    """The span under the pointer."""

    span: Span
    is_first: bool | None
    """Which of its ends is under the pointer, or None if neither is."""
    has_grips: bool


class SpanBars:
    """Two graphics items: the bars, and the grips at their ends."""

    def __init__(self, space: Workspace) -> None:
        self._space = space
        self._bars: list[_Bar] = []
        self._chosen: list[Span] = []
        self._drawn: object = None
        self.items = [pg.BarGraphItem(x0=[], x1=[], y0=[], height=[]) for _ in range(2)]

    def refresh(self) -> None:
        space, self._bars = self._space, []
        if space.current is None:
            return
        lesions, self._chosen = space.current.overview.lesions, space.findings.chosen()
        for span in space.findings.listed():
            lesion = lesions.get(lesion_of(span) or "")
            colour = lesion.colour if lesion else DISABLED if is_rejected(span) else ACCENT
            self._bars.append(_Bar(span, FINDINGS_ROW, FINDINGS_ROW, colour))
        height = LESIONS_ROW.height / LESION_LANES
        for mark in space.findings.passages():
            if lesion := lesions.get(mark.lesion or ""):
                place = LESION_LANES - 1 - (lesion.number - 1) % LESION_LANES
                lane = Row(LESIONS_ROW.bottom + place * height, height)
                self._bars.append(_Bar(mark, LESIONS_ROW, lane, lesion.colour))

    def draw(self, frames_a_pixel: float) -> None:
        """A bar whose end is being dragged is drawn as it would become."""
        dragged, grip = self._space.repairs.extents(), _GRIP_PIXELS * frames_a_pixel
        bars: list[tuple[float, float, float, float, QColor, QColor]] = []
        grips: list[tuple[float, float, float, float, QColor, QColor]] = []
        for span, row, lane, colour in self._bars:
            if not (frames := dragged.get(span, range(span.first, span.last + 1))):
                continue
            fill, stands_out = QColor(colour), span in dragged or span in self._chosen
            fill.setAlpha(200 if lesion_of(span) else 110)
            line = QColor(TEXT if stands_out and row == FINDINGS_ROW else colour)
            if row == FINDINGS_ROW or span in dragged:
                bars.append((frames.start, frames.stop, *lane, fill, line))
            if self._has_grips(len(frames), frames_a_pixel):
                shade = QColor(TEXT if row == FINDINGS_ROW else colour)
                for left in (frames.start, frames.stop - grip):
                    grips.append((left, left + grip, *row, shade, QColor(BASE)))
        if self._drawn == (bars, grips):
            return
        self._drawn = bars, grips
        for item, boxes in zip(self.items, (bars, grips), strict=True):
            item.setVisible(bool(boxes))
            if boxes:
                x0, x1, y0, height, brushes, pens = map(list, zip(*boxes, strict=True))
                item.setOpts(x0=x0, x1=x1, y0=y0, height=height, brushes=brushes, pens=pens)

    def at(self, place: QPointF, frames_a_pixel: float) -> Hit | None:
        """``place`` is in the plot's units. Where ends meet, the side that is pointed at wins."""
        x, y, reach = place.x(), place.y(), _GRAB_PIXELS * frames_a_pixel
        hits = []
        for span, row, lane, _ in self._bars:
            start, stop = span.first, span.last + 1
            outside = max(start - x, x - stop, 0)
            if abs(y - row.middle) <= row.height / 2 + _ROW_SLACK and outside <= reach:
                has_grips = self._has_grips(stop - start, frames_a_pixel)
                to_first, to_last = abs(x - start), abs(x - stop)
                on_end = has_grips and min(to_first, to_last) <= reach
                hit = Hit(span, to_first < to_last if on_end else None, has_grips)
                rank = not on_end and has_grips, outside > 0, abs(y - lane.middle), outside
                hits.append((rank, hit))
        return min(hits, key=lambda pair: pair[0])[1] if hits else None

    def _has_grips(self, frames: int, frames_a_pixel: float) -> bool:
        stills = self._space.require_recording().row.stills
        return not stills and frames >= _NARROWEST_PIXELS * frames_a_pixel

"""The timeline of a whole procedure: which part of it is on screen, and the pointer on it."""

import math

import numpy as np
import pyqtgraph as pg
from PySide6.QtCore import QEvent, QPointF, QRectF, Qt
from PySide6.QtGui import QHelpEvent, QMouseEvent, QWheelEvent
from PySide6.QtWidgets import QGridLayout, QToolTip, QWidget

from polypstudio.formatting import clock
from polypstudio.project.procedure_clock import landmarks
from polypstudio.project.rows import LANDMARKS
from polypstudio.ui.panels.timeline_bands import Bands
from polypstudio.ui.panels.timeline_bars import Bars, Hit
from polypstudio.ui.panels.timeline_rows import PIXELS_A_UNIT, Rows
from polypstudio.ui.theme import BASE, LINE, MUTED, TEXT, WARNING
from polypstudio.ui.widgets import label, tooltip
from polypstudio.workspace.interfaces import Timer
from polypstudio.workspace.workspace import Workspace

_TICK_SECONDS = (0.2, 0.5, 1, 2, 5, 10, 30, 60, 120, 300, 600, 1800, 3600, 18000)
_MOST_TICKS = 12
_FEWEST_FRAMES = 20
_LANDMARK_SCORE = 0.8
"""The height at which a landmark's name is written."""


class Timeline(QWidget):
    """The timeline. Drag to scrub, Shift-drag or right-drag to select, and scroll to zoom.

    The ends of the bars for findings and lesions can be dragged.
    """

    def __init__(self, space: Workspace) -> None:
        super().__init__()
        self.setAccessibleName("Timeline")
        self.setMouseTracking(True)
        self.setContextMenuPolicy(Qt.ContextMenuPolicy.PreventContextMenu)
        self._space, self._playback, self._selection = space, space.playback, space.selection
        self._span = 0.0, 1.0
        """The positions at the left and the right edge."""
        self._anchor: int | None = None
        """The frame of the file in view at which the stretch that is being selected began."""
        self._grabbed_at: float | None = None
        """The position at which the pointer took hold of an end, until its button is let go."""
        self._rows: Rows | None = None
        self.bands, self.bars = Bands(space), Bars(space)

        self._plot = pg.PlotWidget(background=BASE, enableMenu=False)
        self._plot.setAttribute(Qt.WidgetAttribute.WA_TransparentForMouseEvents)
        self._plot.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        self._plot.hideButtons()
        for name in ("left", "bottom"):
            self._plot.getAxis(name).setPen(LINE)
            self._plot.getAxis(name).setTextPen(MUTED)
        self._axis_height = self.fontMetrics().height() + 4
        self._plot.getAxis("bottom").setHeight(self._axis_height)
        self._plot.getAxis("bottom").setStyle(tickLength=2, tickTextOffset=0)
        titles, unit = self._plot.getAxis("left"), label("Time, min:s", "muted")
        titles.setStyle(tickLength=0, tickTextOffset=6)
        titles.setWidth(self.fontMetrics().horizontalAdvance("Polyp score") + 30)
        unit.setContentsMargins(8, 0, 0, 2)
        self.landmarks = {
            kind: pg.InfiniteLine(
                pen=WARNING, label=kind.capitalize(), labelOpts={"color": WARNING}
            )
            for kind in LANDMARKS
        }
        self._stretch = pg.LinearRegionItem(movable=False, brush=(255, 255, 255, 45), pen=TEXT)
        self._playhead = pg.InfiniteLine(pen=pg.mkPen(TEXT, width=2))
        on_top = *self.landmarks.values(), self._stretch, self._playhead
        for item in (*self.bands.items, *self.bars.items, *on_top):
            self._plot.addItem(item, ignoreBounds=True)
        layout = QGridLayout(self)
        layout.setContentsMargins(0, 0, 0, 0)
        layout.addWidget(self._plot, 0, 0)
        layout.addWidget(unit, 0, 0, Qt.AlignmentFlag.AlignLeft | Qt.AlignmentFlag.AlignBottom)

        self._soon = Timer(space.runner, self.redraw)
        for signal in (
            self._playback.result_arrived,
            self._playback.unfamiliar_changed,
            space.summary.changed,
            space.changed,
            space.findings.chosen_changed,
            space.settings.overlay_changed,
        ):
            signal.connect(self._redraw_soon)
        self._plot.getViewBox().sigResized.connect(self._redraw_soon)
        space.repairs.drag_changed.connect(self._draw_bars)
        space.summary.changed.connect(self._show_bars)
        space.project_changed.connect(self.redraw)
        space.procedure_changed.connect(self._show_all)
        self._playback.frame_changed.connect(self._move_playhead)
        space.selection.stretch_changed.connect(self._show_stretch)
        self._show_stretch()
        self._show_bars()

    def position_at(self, x: float) -> int:
        return math.floor(self._place(QPointF(x, 0)).x())

    def redraw(self) -> None:
        self._show_bars()
        procedure = self._space.procedure
        self._playhead.setVisible(procedure is not None)
        positions = range(int(self._span[0]), math.ceil(self._span[1]))
        self.bands.draw(positions, int(self._plot.getViewBox().width()), self.bars.rows.review)
        starts = {
            m: f.start for f in (procedure.files if procedure else ()) for m in f.policy.marks
        }
        marks = landmarks(starts)
        for kind, line in self.landmarks.items():
            line.setVisible(kind in marks)
            if mark := marks.get(kind):
                line.setPos(starts[mark] + mark.first + 0.5)

    def _place(self, point: QPointF) -> QPointF:
        """From the widget's pixels to positions, and to the units of the rows."""
        box: QRectF = self._plot.getViewBox().sceneBoundingRect()
        position = self._span[0] + (point.x() - box.left()) * self._frames_a_pixel
        return QPointF(position, self._plot.getViewBox().mapSceneToView(point).y())

    @property
    def _frames_a_pixel(self) -> float:
        width: float = self._plot.getViewBox().sceneBoundingRect().width()
        return (self._span[1] - self._span[0]) / max(width, 1)

    @property
    def _start(self) -> int:
        """The position at which the file in view starts."""
        return self._space.current.start if self._space.current else 0

    def _hit(self, point: QPointF) -> Hit | None:
        return self.bars.at(self._place(point), self._frames_a_pixel)

    def _show_bars(self) -> None:
        if self._space.repairs.held is None:  # a finding may grow while its end is held
            self.bars.refresh()
        if (rows := self.bars.rows) != self._rows:
            self._rows, (bottom, top) = rows, rows.extent
            self.setFixedHeight(round((top - bottom) * PIXELS_A_UNIT) + self._axis_height + 2)
            self._plot.setYRange(bottom, top, padding=0)
            self._plot.getAxis("left").setTicks([rows.titles()])
            for line in self.landmarks.values():
                line.label.setPosition((_LANDMARK_SCORE - bottom) / (top - bottom))
            self._redraw_soon()
        self._draw_bars()

    def _draw_bars(self) -> None:
        start, stop = self._span
        self.bars.draw(QRectF(start, 0, stop - start, 1), self._frames_a_pixel)
        self._playhead.setPos(self._space.position + 0.5)

    def _redraw_soon(self) -> None:
        self._soon.start(0.2)

    def _show_all(self) -> None:
        self._set_span(0, math.inf)

    def _set_span(self, start: float, length: float) -> None:
        times = self._space.procedure.times if self._space.procedure else np.zeros(1)
        length = min(max(length, _FEWEST_FRAMES), len(times))
        start = min(max(start, 0), len(times) - length)
        self._span = start, min(start + length, len(times))
        self._plot.setXRange(*self._span, padding=0)
        begin, end = times[int(start)], times[math.ceil(self._span[1]) - 1]
        steps = (step for step in _TICK_SECONDS if (end - begin) / step <= _MOST_TICKS)
        step = next(steps, _TICK_SECONDS[-1])
        ticks = [
            (float(np.searchsorted(times, s - 1e-6)) + 0.5, clock(s, int(step < 1)))
            for s in np.arange(math.ceil(begin / step), end // step + 1) * step
        ]
        self._plot.getAxis("bottom").setTicks([ticks])
        self.redraw()

    def _move_playhead(self) -> None:
        position, (start, stop) = self._space.position, self._span
        self._playhead.setPos(position + 0.5)
        if not start <= position + 0.5 <= stop:
            self._set_span(position - 0.1 * (stop - start), stop - start)

    def _show_stretch(self) -> None:
        stretch = self._selection.stretch
        self._stretch.setVisible(stretch is not None)
        if stretch is not None:
            self._stretch.setRegion((self._start + stretch.start, self._start + stretch.stop))

    def _tip(self, point: QPointF) -> str:
        place, procedure = self._place(point), self._space.procedure
        if hit := self._hit(point):
            advice = "Drag an end to move it" if hit.has_grips else "Double-click to zoom in"
            return f"{self._space.repairs.name(hit.located.span)}. {advice}"
        review, position = self.bars.rows.review, math.floor(place.x())
        if (
            procedure
            and 0 <= position < procedure.frame_count
            and review.bottom <= place.y() <= review.top
        ):
            file = procedure.file_at(position)
            return (
                f"Frame {position - file.start:,}: {file.policy.state(position - file.start).label}"
            )
        return self.bars.name_at(place, self._frames_a_pixel)

    def mousePressEvent(self, event: QMouseEvent) -> None:
        space, position = self._space, self.position_at(event.position().x())
        shift = event.modifiers() & Qt.KeyboardModifier.ShiftModifier
        selecting = shift or event.button() == Qt.MouseButton.RightButton
        hit = None if selecting or space.busy else self._hit(event.position())
        self._anchor = self._grabbed_at = None
        if hit:  # a narrow bar is hard to hit, so a click beside it counts
            position = min(max(position, hit.located.first), hit.located.last)
        space.navigation.scrub(position)
        if not space.procedure or space.procedure.file_at(position) is not space.current:
            return
        if selecting:
            self._anchor = position - self._start
            self._selection.set_stretch(self._anchor, self._anchor)
        elif hit and hit.is_first is not None:
            if end := space.repairs.end(hit.located.span, is_first=hit.is_first):
                self._grabbed_at = self._place(event.position()).x()
                space.repairs.grab(end)
        elif hit:
            space.findings.choose_at(self._playback.index)
        self._playhead.setPos(space.position + 0.5)

    def mouseReleaseEvent(self, event: QMouseEvent) -> None:
        self._anchor = self._grabbed_at = None
        self._space.repairs.release()

    def mouseDoubleClickEvent(self, event: QMouseEvent) -> None:
        """Zoom to the bar under the pointer, or else out to the whole procedure."""
        if hit := self._hit(event.position()):
            start, stop = hit.located.first, hit.located.last + 1
            length = max(_FEWEST_FRAMES, 2 * (stop - start))
            self._set_span((start + stop - length) / 2, length)
        else:
            self._show_all()

    def event(self, event: QEvent) -> bool:
        if isinstance(event, QHelpEvent) and event.type() == QEvent.Type.ToolTip:
            text = self._tip(QPointF(event.pos()))
            QToolTip.showText(event.globalPos(), text and tooltip(text), self)
            return True
        return super().event(event)

    def mouseMoveEvent(self, event: QMouseEvent) -> None:
        if not event.buttons():
            hit, shapes = self._hit(event.position()), Qt.CursorShape
            on_bar = shapes.PointingHandCursor if hit else shapes.ArrowCursor
            self.setCursor(shapes.SizeHorCursor if hit and hit.is_first is not None else on_bar)
            return
        position = self.position_at(event.position().x())
        if self._grabbed_at is not None:
            if end := self._space.repairs.held:
                frame = end.frame + round(self._place(event.position()).x() - self._grabbed_at)
                first, stop = (round(edge) - self._start for edge in self._span)
                # Beyond the frames in view, the timeline would scroll away under the pointer.
                self._space.repairs.drag(min(max(frame, first), stop - 1))
        elif self._anchor is not None:  # a stretch ends with its file
            self._selection.set_stretch(self._anchor, position - self._start)
            self._playback.seek(position - self._start)
        else:
            self._space.navigation.scrub(position)
        self._playhead.setPos(self._space.position + 0.5)

    def wheelEvent(self, event: QWheelEvent) -> None:
        (start, stop), held = self._span, self.position_at(event.position().x())
        factor = 0.75 ** (event.angleDelta().y() / 120)
        length = max(_FEWEST_FRAMES, (stop - start) * factor)
        shift = -event.angleDelta().x() / 1200 * length
        self._set_span(held - (held - start) * length / (stop - start) + shift, length)

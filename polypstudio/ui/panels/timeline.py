"""The timeline: polyp score, how far analysis got, findings, lesions and frame states."""

import math
from typing import Any

import numpy as np
import pyqtgraph as pg
from numpy.typing import NDArray
from PySide6.QtCore import QEvent, QPointF, QRectF, Qt, QTimer
from PySide6.QtGui import QColor, QHelpEvent, QMouseEvent, QWheelEvent
from PySide6.QtWidgets import QGraphicsItem, QToolTip, QVBoxLayout, QWidget

from polypengine.inference.prediction import analysed_stage
from polypengine.masks.drawing import UNFAMILIAR_COLOUR
from polypengine.review.queue import unfamiliarity
from polypstudio.formatting import clock
from polypstudio.project.rows import LANDMARKS, SAMPLED, STATE_CODES, State
from polypstudio.ui.panels.timeline_bars import (
    FINDINGS_ROW,
    LESION_LANES,
    LESIONS_ROW,
    Hit,
    Row,
    SpanBars,
)
from polypstudio.ui.theme import ACCENT, BASE, LINE, MUTED, STATE_COLOURS, TEXT, WARNING
from polypstudio.workspace.workspace import Workspace

_REVIEW_ROW = Row(-1.04, 0.22)
_BY_IMPORTANCE = [
    State.UNREVIEWED,
    State.NO_POLYP,
    State.UNUSABLE,
    State.PROPAGATED,
    State.APPROVED,
    State.CORRECTED,
]
"""Where frames share a pixel, the last of these among them is the one shown."""
_SAMPLED_COLOUR = "#2b4a66"
_TICK_SECONDS = (0.2, 0.5, 1, 2, 5, 10, 30, 60, 120, 300, 600, 1800, 3600, 18000)


def _rgba(*colours: str) -> NDArray[np.uint8]:
    return np.array([QColor(colour).getRgb() for colour in colours], np.uint8)


class Timeline(QWidget):
    """The timeline. Drag to scrub, Shift-drag or right-drag to select, and scroll to zoom.

    The ends of the bars for findings and lesions can be dragged.
    """

    def __init__(self, space: Workspace) -> None:
        super().__init__()
        self.setAccessibleName("Timeline")
        self.setFixedHeight(120)
        self.setMouseTracking(True)
        self.setContextMenuPolicy(Qt.ContextMenuPolicy.PreventContextMenu)
        self._space, self._playback, self._selection = space, space.playback, space.selection
        self._span = 0.0, 1.0
        self._anchor: int | None = None
        self._grabbed_at: float | None = None
        """Where the pointer took hold of an end, in frames, until its button is let go."""
        self._bars = SpanBars(space)

        self._plot = pg.PlotWidget(background=BASE, enableMenu=False)
        self._plot.setAttribute(Qt.WidgetAttribute.WA_TransparentForMouseEvents)
        self._plot.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        self._plot.hideButtons()
        self._plot.setYRange(-1.08, 1.08, padding=0)
        for name in ("left", "bottom"):
            self._plot.getAxis(name).setPen(LINE)
            self._plot.getAxis(name).setTextPen(MUTED)
        labels = [(0.62, "Polyp score"), (FINDINGS_ROW.middle, "Findings")]
        labels += [(LESIONS_ROW.middle, "Lesions"), (_REVIEW_ROW.middle, "Review")]
        self._plot.getAxis("left").setTicks([labels])
        self._plot.getAxis("left").setStyle(tickLength=0, tickTextOffset=6)
        self._plot.getAxis("left").setWidth(
            self.fontMetrics().horizontalAdvance("Polyp score") + 18
        )
        fill = QColor(ACCENT)
        fill.setAlpha(70)
        self.curve = pg.PlotCurveItem(pen=ACCENT, brush=fill, fillLevel=0)
        self.curve.setCacheMode(QGraphicsItem.CacheMode.DeviceCoordinateCache)
        self._cutoff = pg.InfiniteLine(angle=0, pen=pg.mkPen(LINE, style=Qt.PenStyle.DashLine))
        self._analysed, self._lesions, self.states = (
            pg.ImageItem(axisOrder="row-major") for _ in range(3)
        )
        self.poor, self.unfamiliar = (pg.ImageItem(axisOrder="row-major") for _ in range(2))
        self._landmarks = {
            kind: pg.InfiniteLine(
                pen=WARNING, label=kind.capitalize(), labelOpts={"position": 0.8, "color": WARNING}
            )
            for kind in LANDMARKS
        }
        self._stretch = pg.LinearRegionItem(movable=False, brush=(255, 255, 255, 45), pen=TEXT)
        self._playhead = pg.InfiniteLine(pen=pg.mkPen(TEXT, width=2))
        for item in (
            self._cutoff,
            self.curve,
            self._analysed,
            self._lesions,
            *self._bars.items,
            self.states,
            self.poor,
            self.unfamiliar,
            *self._landmarks.values(),
            self._stretch,
            self._playhead,
        ):
            self._plot.addItem(item, ignoreBounds=True)
        layout = QVBoxLayout(self)
        layout.setContentsMargins(0, 0, 0, 0)
        layout.addWidget(self._plot)

        self._soon = QTimer(self, singleShot=True, interval=200)
        self._soon.timeout.connect(self.redraw)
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
        space.repairs.drag_changed.connect(self._show_drag)
        space.summary.changed.connect(self._show_bars)
        space.project_changed.connect(self.redraw)
        space.recording_changed.connect(self._show_all)
        self._playback.frame_changed.connect(self._move_playhead)
        space.selection.stretch_changed.connect(self._show_stretch)
        self._show_stretch()

    def frame_at(self, x: float) -> int:
        return math.floor(self._place(QPointF(x, 0)).x())

    def redraw(self) -> None:
        self._show_bars()
        current, unfamiliar = self._space.current, self._space.unfamiliar
        summary = current.summary if current else None
        for item in (self.curve, self._analysed, self._cutoff):
            item.setVisible(summary is not None)
        for item in (self._lesions, self.states, self.poor, self._playhead):
            item.setVisible(current is not None)
        self.unfamiliar.setVisible(unfamiliar is not None)
        places = {mark.kind: mark.first for mark in current.policy.marks} if current else {}
        for kind, line in self._landmarks.items():
            line.setVisible(kind in places)
            line.setPos(places.get(kind, 0) + 0.5)
        if current is None:
            return
        overview, policy = current.overview, current.policy
        # Frames are pooled to one value for each pixel, so drawing costs the same at any length.
        first, stop = int(self._span[0]), math.ceil(self._span[1])
        columns = min(stop - first, max(1, int(self._plot.getViewBox().width())))
        edges = np.linspace(0, stop - first, columns + 1).astype(int)

        def pooled(values: NDArray[Any], how: np.ufunc) -> NDArray[Any]:
            return np.asarray(how.reduceat(values[first:stop], edges[:-1]))

        def place(
            item: pg.ImageItem, pixels: NDArray[np.uint8], bottom: float, height: float
        ) -> None:
            item.setImage(pixels, autoLevels=False)
            item.setRect(QRectF(first, bottom, stop - first, height))

        if summary is not None:
            scores = pooled(summary.scores, np.fmax)
            known = ~np.isnan(scores)
            self.curve.setData((first + (edges[:-1] + edges[1:]) / 2)[known], scores[known])
            self._cutoff.setPos(self._space.settings.overlay.cutoff)
            begun = pooled(summary.quality, np.maximum).clip(max=1)
            done = pooled(summary.stages, np.minimum) >= analysed_stage(self._space.model.mode)
            progress = begun + done
            place(self._analysed, _rgba(BASE, "#1a5f6b", ACCENT)[progress][None], -0.08, 0.06)

        if unfamiliar is not None:
            # Each sample stands for the frames up to the next one.
            shares = unfamiliar.shares()
            latest = np.maximum.accumulate(np.arange(len(shares)) * ~np.isnan(shares))
            band = np.full((1, columns, 4), (*UNFAMILIAR_COLOUR, 0), np.uint8)
            band[0, :, 3] = 255 * pooled(unfamiliarity(shares[latest]), np.maximum)
            place(self.unfamiliar, band, 0.9, 0.18)

        ranks = np.array([_BY_IMPORTANCE.index(state) for state in STATE_CODES], np.uint8)
        colours = _rgba(*(STATE_COLOURS[state] for state in _BY_IMPORTANCE))
        highest = pooled(ranks[policy.states], np.maximum)
        band = colours[highest]
        band[(highest == 0) & pooled(policy.marked(SAMPLED), np.maximum)] = _rgba(_SAMPLED_COLOUR)
        place(self.states, band[None], *_REVIEW_ROW)

        poor = np.zeros(current.row.frame_count, np.uint8)
        for stretch in self._space.summary.lists.poor:
            poor[stretch.first : stretch.last + 1] = 1
        poor[policy.poor | policy.rejected] = 2
        shades = np.array([(0, 0, 0, 0), (150, 150, 150, 70), (90, 90, 90, 190)], np.uint8)
        place(self.poor, shades[pooled(poor, np.maximum)][None], 0, 1.08)

        bars = np.zeros((LESION_LANES, columns, 4), np.uint8)
        for lesion in overview.lesions.values():
            marked = [
                np.arange(m.first, m.last + 1) for m in policy.marks if m.lesion == lesion.uuid
            ]
            frames = (
                np.concatenate([np.fromiter(overview.frames_of(lesion.uuid), np.int64), *marked])
                - first
            )
            seen = (
                np.searchsorted(edges, frames[(frames >= 0) & (frames < stop - first)], "right") - 1
            )
            bars[-1 - (lesion.number - 1) % LESION_LANES, seen] = (*lesion.rgb, 255)
        place(self._lesions, bars, *LESIONS_ROW)

    def _place(self, position: QPointF) -> QPointF:
        """From the widget's pixels to frames, and to the units of the rows."""
        box: QRectF = self._plot.getViewBox().sceneBoundingRect()
        frame = self._span[0] + (position.x() - box.left()) * self._frames_a_pixel
        return QPointF(frame, self._plot.getViewBox().mapSceneToView(position).y())

    @property
    def _frames_a_pixel(self) -> float:
        width: float = self._plot.getViewBox().sceneBoundingRect().width()
        return (self._span[1] - self._span[0]) / max(width, 1)

    def _hit(self, position: QPointF) -> Hit | None:
        return self._bars.at(self._place(position), self._frames_a_pixel)

    def _show_bars(self) -> None:
        if self._space.repairs.held is None:  # a finding may grow while its end is held
            self._bars.refresh()
        self._bars.draw(self._frames_a_pixel)

    def _show_drag(self) -> None:
        self._bars.draw(self._frames_a_pixel)
        self._playhead.setPos(self._playback.index + 0.5)

    def _redraw_soon(self) -> None:
        if not self._soon.isActive():
            self._soon.start()

    def _show_all(self) -> None:
        self._set_span(0, math.inf)

    def _set_span(self, start: float, length: float) -> None:
        times = self._space.current.recording.times if self._space.current else np.zeros(1)
        length = min(max(length, 20), len(times))
        start = min(max(start, 0), len(times) - length)
        self._span = start, start + length
        self._plot.setXRange(*self._span, padding=0)
        begin, end = (
            times[int(start)],
            times[math.ceil(start + length) - 1 if start + length < len(times) else -1],
        )
        step = next(
            (step for step in _TICK_SECONDS if (end - begin) / step <= 12), _TICK_SECONDS[-1]
        )
        seconds = np.arange(math.ceil(begin / step), end // step + 1) * step
        ticks = [
            (float(np.searchsorted(times, s - 1e-6)) + 0.5, clock(s, int(step < 1)))
            for s in seconds
        ]
        self._plot.getAxis("bottom").setTicks([ticks])
        self.redraw()

    def _move_playhead(self) -> None:
        index, (start, stop) = self._playback.index, self._span
        self._playhead.setPos(index + 0.5)
        if not start <= index + 0.5 <= stop:
            self._set_span(index - 0.1 * (stop - start), stop - start)

    def _show_stretch(self) -> None:
        stretch = self._selection.stretch
        self._stretch.setVisible(stretch is not None)
        if stretch is not None:
            self._stretch.setRegion((stretch.start, stretch.stop))

    def mousePressEvent(self, event: QMouseEvent) -> None:
        shift = event.modifiers() & Qt.KeyboardModifier.ShiftModifier
        selecting = shift or event.button() == Qt.MouseButton.RightButton
        self._anchor = self.frame_at(event.position().x()) if selecting else None
        hit = None if selecting or self._space.busy else self._hit(event.position())
        repairs, self._grabbed_at = self._space.repairs, None
        if (
            hit
            and hit.is_first is not None
            and (end := repairs.end(hit.span, is_first=hit.is_first))
        ):
            self._grabbed_at = self._place(event.position()).x()
            repairs.grab(end)
            return
        self.mouseMoveEvent(event)
        if hit:  # a narrow bar is hard to hit, so a click beside it counts
            self._playback.seek(min(max(self._playback.index, hit.span.first), hit.span.last))
            self._space.findings.choose_at(self._playback.index)

    def mouseReleaseEvent(self, event: QMouseEvent) -> None:
        self._grabbed_at = None
        self._space.repairs.release()

    def mouseDoubleClickEvent(self, event: QMouseEvent) -> None:
        """Zoom to the bar under the pointer, or else out to the whole recording."""
        if hit := self._hit(event.position()):
            length = max(20, 2 * (hit.span.last + 1 - hit.span.first))
            self._set_span((hit.span.first + hit.span.last + 1 - length) / 2, length)
        else:
            self._show_all()

    def event(self, event: QEvent) -> bool:
        if isinstance(event, QHelpEvent) and event.type() == QEvent.Type.ToolTip:
            text = ""
            if hit := self._hit(QPointF(event.pos())):
                text = self._space.repairs.name(hit.span) + ". "
                text += "Drag an end to move it" if hit.has_grips else "Double-click to zoom in"
            QToolTip.showText(event.globalPos(), text, self)
            return True
        return super().event(event)

    def mouseMoveEvent(self, event: QMouseEvent) -> None:
        if not event.buttons():
            hit, shapes = self._hit(event.position()), Qt.CursorShape
            on_bar = shapes.PointingHandCursor if hit else shapes.ArrowCursor
            self.setCursor(shapes.SizeHorCursor if hit and hit.is_first is not None else on_bar)
            return
        if self._grabbed_at is not None:
            if end := self._space.repairs.held:
                frame = end.frame + round(self._place(event.position()).x() - self._grabbed_at)
                first, stop = self._span
                # Beyond the frames in view, the timeline would scroll away under the pointer.
                self._space.repairs.drag(min(max(frame, round(first)), round(stop) - 1))
            return
        index = self.frame_at(event.position().x())
        if self._anchor is not None:
            self._selection.set_stretch(self._anchor, index)
        self._playback.seek(index)
        self._playhead.setPos(self._playback.index + 0.5)

    def wheelEvent(self, event: QWheelEvent) -> None:
        (start, stop), held = self._span, self.frame_at(event.position().x())
        factor = 0.75 ** (event.angleDelta().y() / 120)
        length = max(20, (stop - start) * factor)
        shift = -event.angleDelta().x() / 1200 * length
        self._set_span(held - (held - start) * length / (stop - start) + shift, length)

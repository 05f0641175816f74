"""The timeline's values for each frame: the polyp score, analysis, poor frames and states."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pyqtgraph as pg
from numpy.typing import NDArray
from PySide6.QtCore import QRectF, Qt
from PySide6.QtGui import QColor
from PySide6.QtWidgets import QGraphicsItem

from polypengine.inference.prediction import analysed_stage
from polypengine.inference.summary import FrameSummary
from polypengine.masks.drawing import UNFAMILIAR_COLOUR
from polypengine.review.queue import unfamiliarity
from polypstudio.project.rows import SAMPLED, STATE_CODES, State
from polypstudio.ui.panels.timeline_rows import ANALYSED_ROW, SCORE_TOP, Row
from polypstudio.ui.theme import ACCENT, BASE, LINE, STATE_COLOURS
from polypstudio.workspace.opened import ProcedureFile
from polypstudio.workspace.workspace import Workspace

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
_UNFAMILIAR_ROW = Row(0.9, 0.18)


def _rgba(*colours: str) -> NDArray[np.uint8]:
    return np.array([QColor(colour).getRgb() for colour in colours], np.uint8)


class Bands:
    """Graphics items that pool frames to one value a pixel, so drawing is quick at any length."""

    def __init__(self, space: Workspace) -> None:
        self._space = space
        fill = QColor(ACCENT)
        fill.setAlpha(70)
        self.curve = pg.PlotCurveItem(pen=ACCENT, brush=fill, fillLevel=0)
        self.curve.setCacheMode(QGraphicsItem.CacheMode.DeviceCoordinateCache)
        self._cutoff = pg.InfiniteLine(angle=0, pen=pg.mkPen(LINE, style=Qt.PenStyle.DashLine))
        images = [pg.ImageItem(axisOrder="row-major") for _ in range(4)]
        self._analysed, self.states, self.poor, self.unfamiliar = images
        self.items = [self._cutoff, self.curve, *images]

    def draw(self, positions: range, pixels: int, review_row: Row) -> None:
        space, procedure, unfamiliar = self._space, self._space.procedure, self._space.unfamiliar
        sees_model = space.current is not None and space.current.summary is not None
        for item in (self.curve, self._analysed, self._cutoff):
            item.setVisible(sees_model)
        for item in (self.states, self.poor):
            item.setVisible(procedure is not None)
        self.unfamiliar.setVisible(unfamiliar is not None)
        if procedure is None:
            return
        columns = min(len(positions), max(1, pixels))
        edges = np.linspace(0, len(positions), columns + 1).astype(int)

        def pooled(how: np.ufunc, of: Callable[[ProcedureFile], NDArray[Any]]) -> NDArray[Any]:
            values = procedure.joined(of)[positions.start : positions.stop]
            return np.asarray(how.reduceat(values, edges[:-1]))

        def place(item: pg.ImageItem, band: NDArray[np.uint8], row: Row) -> None:
            item.setImage(band[None], autoLevels=False)
            item.setRect(QRectF(positions.start, row.bottom, len(positions), row.height))

        if sees_model:
            found = {f: f.summary or FrameSummary.empty(f.row.frame_count) for f in procedure.files}
            scores = pooled(np.fmax, lambda file: found[file].scores)
            known, middles = ~np.isnan(scores), positions.start + (edges[:-1] + edges[1:]) / 2
            self.curve.setData(middles[known], scores[known])
            self._cutoff.setPos(space.settings.overlay.cutoff)
            begun = pooled(np.maximum, lambda file: found[file].quality).clip(max=1)
            stages = pooled(np.minimum, lambda file: found[file].stages)
            progress = begun + (stages >= analysed_stage(space.model.mode))
            place(self._analysed, _rgba(BASE, "#1a5f6b", ACCENT)[progress], ANALYSED_ROW)

        if unfamiliar is not None:
            band = np.full((columns, 4), (*UNFAMILIAR_COLOUR, 0), np.uint8)
            band[:, 3] = 255 * pooled(np.maximum, self._unfamiliarity)
            place(self.unfamiliar, band, _UNFAMILIAR_ROW)

        ranks = np.array([_BY_IMPORTANCE.index(state) for state in STATE_CODES], np.uint8)
        highest = pooled(np.maximum, lambda file: ranks[file.policy.states])
        sampled = pooled(np.maximum, lambda file: file.policy.marked(SAMPLED))
        band = _rgba(*(STATE_COLOURS[state] for state in _BY_IMPORTANCE))[highest]
        band[(highest == 0) & sampled] = _rgba(_SAMPLED_COLOUR)
        place(self.states, band, review_row)

        shades = np.array([(0, 0, 0, 0), (150, 150, 150, 70), (90, 90, 90, 190)], np.uint8)
        place(self.poor, shades[pooled(np.maximum, self._poorness)], Row(0, SCORE_TOP))

    def _unfamiliarity(self, file: ProcedureFile) -> NDArray[Any]:
        """Only the file in view is scanned. Each sample stands for the frames up to the next."""
        if file is not self._space.current or (found := self._space.unfamiliar) is None:
            return np.zeros(file.row.frame_count, np.float32)
        shares = found.shares()
        latest = np.maximum.accumulate(np.arange(len(shares)) * ~np.isnan(shares))
        return unfamiliarity(shares[latest])

    def _poorness(self, file: ProcedureFile) -> NDArray[np.uint8]:
        """1 where poor frames were detected, and 2 where a person marked or rejected them."""
        poor = np.zeros(file.row.frame_count, np.uint8)
        for stretch in self._space.summary.lists_of(file).poor:
            poor[stretch.first : stretch.last + 1] = 1
        poor[file.policy.poor | file.policy.rejected] = 2
        return poor

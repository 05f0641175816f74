"""The timeline's bars for files, findings, lesions and tags, and finding what is pointed at."""

from typing import NamedTuple, TypeAlias

import pyqtgraph as pg
from PySide6.QtCore import QPointF, QRectF
from PySide6.QtGui import QColor

from polypstudio.editing.repairs import is_rejected, lesion_of
from polypstudio.project.rows import TAGS
from polypstudio.ui.panels.timeline_names import NamedBar, Names
from polypstudio.ui.panels.timeline_rows import FILES_ROW, FINDINGS_ROW, Row, Rows, lanes_of
from polypstudio.ui.theme import ACCENT, BASE, DISABLED, LINE, MUTED, SELECTED, TEXT
from polypstudio.workspace.opened import OpenProcedure, OpenRecording, ProcedureFile
from polypstudio.workspace.procedure.spans import Located
from polypstudio.workspace.procedure.tracks import lesion_tracks, tag_tracks
from polypstudio.workspace.workspace import Workspace

_ROW_SLACK = 0.02
_GRAB_PIXELS = 6
_NARROWEST_PIXELS = 14
"""A narrower bar has no grips, since a drag would move its end by much of its length at a pixel."""
_GRIP_PIXELS = 3
_TAG_COLOURS = dict(zip(TAGS, ("#b9bfc8", "#3c6b64", "#4c5296", "#75634b"), strict=True))
_Box: TypeAlias = tuple[float, float, float, float, QColor, QColor]
"""Its left, right, bottom and height, its fill and its edge."""


class _Bar(NamedTuple):
    """A finding or a passage, whose ends can be dragged."""

    located: Located
    lane: Row
    colour: str


class Hit(NamedTuple):
    """The finding or passage under the pointer."""

    located: Located
    is_first: bool | None
    """Which of its ends is under the pointer, or None if neither is."""
    has_grips: bool


class Bars:
    """The graphics items for the bars, the grips at their ends, the cuts and the names."""

    def __init__(self, space: Workspace) -> None:
        self._space, self.rows = space, Rows()
        self._bars: list[_Bar] = []
        self._named: list[NamedBar] = []
        self._chosen: list[Located] = []
        self._drawn: object = None
        self._boxes = [pg.BarGraphItem(x0=[], x1=[], y0=[], height=[]) for _ in range(2)]
        self.names = Names()
        self.items = [*self._boxes, self.names]

    def refresh(self) -> None:
        findings, procedure = self._space.findings, self._space.procedure
        self._bars, self._named, self._chosen = [], [], findings.chosen()
        if procedure is None:
            return
        lesions, lanes = procedure.lesions, self._lay_out(procedure)
        for one in findings.located():
            lesion = lesions.get(lesion_of(one.span) or "")
            colour = lesion.colour if lesion else DISABLED if is_rejected(one.span) else ACCENT
            self._bars.append(_Bar(one, FINDINGS_ROW, colour))
        for file in procedure.files:
            for mark in findings.passages(file):
                if lesion := lesions.get(mark.lesion or ""):
                    self._bars.append(_Bar(Located(file, mark), lanes[lesion.uuid], lesion.colour))

    def draw(self, view: QRectF, frames_a_pixel: float) -> None:
        """A bar whose end is being dragged is drawn as it would become."""
        dragged, grip = self._space.repairs.extents(), _GRIP_PIXELS * frames_a_pixel
        bars: list[_Box] = []
        for run, lane, colour, *_ in self._named:
            is_wide = len(run) > _GRIP_PIXELS * frames_a_pixel
            bars.append(
                (run.start, run.stop, *lane, QColor(colour), QColor(BASE if is_wide else colour))
            )
        bottom, top = self.rows.extent
        grips: list[_Box] = [
            (file.start, file.start, bottom, top - bottom, QColor(MUTED), QColor(MUTED))
            for file in (self._space.procedure.files[1:] if self._space.procedure else ())
        ]
        for one, lane, colour in self._bars:
            (file, span), is_finding = one, lane == FINDINGS_ROW
            is_dragged = file is self._space.current and span in dragged
            if not (frames := dragged[span] if is_dragged else range(span.first, span.last + 1)):
                continue
            start, stop, fill = file.start + frames.start, file.start + frames.stop, QColor(colour)
            fill.setAlpha(200 if lesion_of(span) else 110)
            line = QColor(TEXT if is_dragged or one in self._chosen else colour)
            if is_finding or is_dragged:
                bars.append((start, stop, *lane, fill, line))
            if _has_grips(file, len(frames), frames_a_pixel):
                for left in (start, stop - grip):
                    grips.append((left, left + grip, *lane, QColor(TEXT), QColor(BASE)))
        if self._drawn == (drawn := (bars, grips, self._named, view, frames_a_pixel)):
            return
        self._drawn = drawn
        self.names.draw(self._named, view, frames_a_pixel)
        for item, boxes in zip(self._boxes, (bars, grips), strict=True):
            item.setVisible(bool(boxes))
            if boxes:
                x0, x1, y0, height, brushes, pens = map(list, zip(*boxes, strict=True))
                item.setOpts(x0=x0, x1=x1, y0=y0, height=height, brushes=brushes, pens=pens)

    def at(self, place: QPointF, frames_a_pixel: float) -> Hit | None:
        """``place`` is in the plot's units. Where ends meet, the side that is pointed at wins."""
        x, y, reach = place.x(), place.y(), _GRAB_PIXELS * frames_a_pixel
        hits = []
        for one, lane, _ in self._bars:
            start, stop = one.first, one.last + 1
            outside = max(start - x, x - stop, 0)
            if abs(y - lane.middle) <= lane.height / 2 + _ROW_SLACK and outside <= reach:
                has_grips = _has_grips(one.file, stop - start, frames_a_pixel)
                to_first, to_last = abs(x - start), abs(x - stop)
                on_end = has_grips and min(to_first, to_last) <= reach
                hit = Hit(one, to_first < to_last if on_end else None, has_grips)
                rank = not on_end and has_grips, outside > 0, abs(y - lane.middle), outside
                hits.append((rank, hit))
        return min(hits, key=lambda pair: pair[0])[1] if hits else None

    def name_at(self, place: QPointF, frames_a_pixel: float) -> str:
        """That of the file, lesion or tag there, for which its bar may have no room."""
        for run, lane, _, name, _ in self._named:
            outside = max(run.start - place.x(), place.x() - run.stop)
            if lane.bottom <= place.y() <= lane.top and outside <= frames_a_pixel:
                return name
        return ""

    def _lay_out(self, procedure: OpenProcedure) -> dict[str, Row]:
        """Make the rows and the named bars. Returns each lesion's lane."""
        lesions, tags = lesion_tracks(procedure), tag_tracks(procedure)
        lanes = lanes_of(lesions, procedure.frame_count), lanes_of(tags, procedure.frame_count)
        lesion_lanes, tag_lanes = (max(one.values(), default=-1) + 1 for one in lanes)
        rows = self.rows = Rows(len(procedure.files) > 1, max(lesion_lanes, 1), tag_lanes)
        for number, file in enumerate(procedure.files if rows.has_files else (), 1):
            colour = SELECTED if file is self._space.current else LINE
            name = file.row.name + " (cannot be opened)" * (not isinstance(file, OpenRecording))
            run = range(file.start, file.stop)
            self._named.append(NamedBar(run, FILES_ROW, colour, name, f"File {number}"))
        for kind, runs in tags.items():
            lane = rows.tags.lane(lanes[1][kind])
            self._named += [NamedBar(run, lane, _TAG_COLOURS[kind], TAGS[kind]) for run in runs]
        for key, runs in lesions.items():
            lesion, lane = procedure.lesions[key], rows.lesions.lane(lanes[0][key])
            names = lesion.name, str(lesion.number)
            self._named += [NamedBar(run, lane, lesion.colour, *names) for run in runs]
        return {key: rows.lesions.lane(number) for key, number in lanes[0].items()}


def _has_grips(file: ProcedureFile, frames: int, frames_a_pixel: float) -> bool:
    is_video = isinstance(file, OpenRecording) and not file.row.stills
    return is_video and frames >= _NARROWEST_PIXELS * frames_a_pixel

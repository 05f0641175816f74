"""The picture: it zooms, pans, and hands the pointer to the current tool in frame coordinates."""

import math
from collections.abc import Callable, Mapping
from functools import partial

from PySide6.QtCore import QEvent, QPointF, QRect, QRectF, Qt, QTimer
from PySide6.QtGui import (
    QColor,
    QMouseEvent,
    QPainter,
    QPaintEvent,
    QPointingDevice,
    QResizeEvent,
    QSinglePointEvent,
    QTabletEvent,
    QTransform,
    QWheelEvent,
)
from PySide6.QtWidgets import QWidget

from polypengine.arrays import Picture
from polypengine.errors import UserError
from polypengine.masks.drawing import Placement
from polypengine.masks.shapes import Point, bounds
from polypengine.media.field_of_view import Box
from polypstudio.project.rows import State
from polypstudio.ui.canvas import legend
from polypstudio.ui.theme import BACKDROP, MUTED, STATE_COLOURS, WARNING, as_image
from polypstudio.ui.tools.base import Pointer, trace_box
from polypstudio.ui.tools.toolbox import Toolbox
from polypstudio.ui.widgets import reading_milliseconds
from polypstudio.workspace.scene import Scene, build_scene, editable_masks, with_attention
from polypstudio.workspace.workspace import Workspace

_MAX_SCALE = 64.0
_LESION_MARGIN = 0.35
"""Zooming to a lesion leaves this share of its longer side free all round it."""
_SMALLEST_LESION_SHARE = 0.15
"""A smaller lesion than this share of the frame's height is not enlarged any further."""
_BORDER = 8
"""Device pixels drawn beyond a repainted area, so that an outline is right up to its edge."""


class Canvas(QWidget):
    """The widget that draws the workspace's scene."""

    def __init__(self, space: Workspace, toolbox: Toolbox) -> None:
        super().__init__()
        self.setAccessibleName("Picture")
        self.setMinimumSize(280, 160)
        self.setMouseTracking(True)
        self.setTabletTracking(True)
        self.setFocusPolicy(Qt.FocusPolicy.StrongFocus)
        self.setAttribute(Qt.WidgetAttribute.WA_OpaquePaintEvent)
        self.setContextMenuPolicy(Qt.ContextMenuPolicy.PreventContextMenu)
        self._space, self._toolbox = space, toolbox
        self._scene: Scene | None = None
        self._stale = False
        self._preview: Scene | None = None
        self._zoom, self._centre = 1.0, (0.5, 0.5)
        self._framed: Callable[[], QRectF | None] | None = None
        """Gives what the view was zoomed to, until the user zooms or pans by hand."""
        self._field: Box | None = None
        self._cursor: QPointF | None = None
        self._button: Qt.MouseButton | None = None
        self._panning = self._shows_whole = False
        self._hint = ""
        self._hint_timer = QTimer(self, singleShot=True)
        self._hint_timer.timeout.connect(lambda: self.show_hint(""))

        for signal in (
            space.playback.frame_changed,
            space.playback.unfamiliar_changed,
            space.review.draft_changed,
            space.selection.lesion_changed,
            space.changed,
            space.project_changed,
            space.settings.overlay_changed,
        ):
            signal.connect(self._invalidate)
        space.procedure_changed.connect(self._open_view)
        space.recording_changed.connect(self._follow_field)
        space.playback.frame_changed.connect(self._keep_in_view)
        space.hint.connect(self.show_hint)
        space.preview.connect(self._show_preview)
        toolbox.options.changed.connect(self._tool_changed)
        toolbox.options.painted.connect(self._painted)
        self._tool_changed()

    # Geometry

    def scene(self) -> Scene | None:
        if self._stale:
            self._stale, self._scene = False, None
            try:
                self._scene = build_scene(self._space)
            except UserError as error:
                self._space.post_notice(str(error), lambda: self._scene is None)
            if self._scene is not None:
                self._preview = None
        return self._scene or self._preview

    def placement(self) -> Placement:
        """From frame pixels to the widget's own, before display scaling."""
        width, height = self._frame_size()
        scale = self._zoom * min(self.width() / width, self.height() / height)
        x, y = (
            self.width() / 2 - self._centre[0] * width * scale,
            self.height() / 2 - self._centre[1] * height * scale,
        )
        return Placement(scale, x, y)

    def fit(self) -> None:
        self._zoom, self._centre, self._framed = 1.0, (0.5, 0.5), None
        self.update()

    def _open_view(self) -> None:
        """The field of view, without the recorder's panels, unless the tool works on those."""
        self.fit()
        if not self._toolbox.tool.needs_whole_picture:
            self._framed = self._recording_field
            self._zoom_to(self._framed)

    def _follow_field(self) -> None:
        """From one file of a procedure to the next, the view stays if the field of view does."""
        current = self._space.current
        before, self._field = self._field, current.row.field if current else None
        if self._field != before:
            self._open_view()

    def zoom_to_field(self) -> None:
        self._zoom_to(self._field_area, "This picture's field of view is not known yet")

    def zoom_to_lesion(self) -> None:
        """To the selected lesion, or else to all masks. The view then follows it as frames step."""
        self._zoom_to(self._lesion_area, "There is no outline here to zoom to")

    def zoom(self, factor: float, about: QPointF | None = None) -> None:
        about = QRectF(self.rect()).center() if about is None else about
        before = self.placement()
        held = before.to_frame(about.x(), about.y())
        self._zoom = max(1.0, self._zoom * min(factor, _MAX_SCALE / before.scale))
        self._pan(about - QPointF(*self.placement().to_surface(*held)))

    def show_hint(self, text: str) -> None:
        self._hint = text
        if text:
            self._hint_timer.start(reading_milliseconds(text))
        self.update()

    def _frame_size(self) -> tuple[int, int]:
        scene = self.scene()
        return (1, 1) if scene is None else (scene.picture.shape[1], scene.picture.shape[0])

    def _recording_field(self) -> QRectF | None:
        """Stills have none in common, and their own would move the view as the model found them."""
        shown = self._space.playback.shown
        field = shown.request.analysed.field if shown else None
        return QRectF(*field) if field else None

    def _field_area(self) -> QRectF | None:
        if (shown := self._space.playback.shown) is None:
            return None
        field = shown.prediction.field if shown.prediction else shown.request.analysed.field
        return QRectF(*field) if field else None

    def _lesion_area(self, *, margin: bool = True) -> QRectF | None:
        area = QRectF()
        for mask in editable_masks(self._space):
            area = area.united(QRectF(*bounds(mask)))
        if area.isEmpty():
            return None
        side = max(area.width(), area.height())
        spare = max(0, _SMALLEST_LESION_SHARE * self._frame_size()[1] - side) / 2
        spare = (spare + _LESION_MARGIN * (side + 2 * spare)) * margin
        return area.adjusted(-spare, -spare, spare, spare)

    def _zoom_to(self, find: Callable[[], QRectF | None], otherwise: str = "") -> None:
        if (area := find()) is None:
            if otherwise:
                self.show_hint(otherwise)
            return
        width, height = self._frame_size()
        fitted = min(self.width() / width, self.height() / height)
        scale = min(self.width() / area.width(), self.height() / area.height(), _MAX_SCALE)
        self._zoom, self._framed = max(1.0, scale / fitted), find
        x, y = area.center().x() / width, area.center().y() / height
        if self._zoom == 1:  # the whole picture fits, so none of it need be cut off
            across, down = (
                self.width() / (2 * fitted * width),
                self.height() / (2 * fitted * height),
            )
            x, y = min(max(x, 1 - across), across), min(max(y, 1 - down), down)
        self._centre = x, y
        self.update()

    def _keep_in_view(self) -> None:
        """The view moves only when it must, and never under a tool or during playback."""
        space = self._space
        if self._framed == self._recording_field:
            self._zoom_to(self._recording_field)  # its first picture may only just have come
            return
        if self._framed is None or space.playback.playing or space.review.draft is not None:
            return
        follows_lesion = self._framed == self._lesion_area
        area = self._lesion_area(margin=False) if follows_lesion else self._framed()
        whole = QRectF(self.rect()).adjusted(-1, -1, 1, 1)
        corners = (QPointF(*self._in_frame(p)) for p in (whole.topLeft(), whole.bottomRight()))
        if area is not None and not QRectF(next(corners), next(corners)).contains(area):
            self._zoom_to(self._framed)

    def resizeEvent(self, event: QResizeEvent) -> None:
        if self._framed is not None:
            self._zoom_to(self._framed)

    def _pan(self, by: QPointF) -> None:
        self._framed = None
        (width, height), scale = self._frame_size(), self.placement().scale
        x, y = self._centre[0] - by.x() / scale / width, self._centre[1] - by.y() / scale / height
        self._centre = (0.5, 0.5) if self._zoom == 1 else (min(max(x, 0), 1), min(max(y, 0), 1))
        self.update()

    def _in_frame(self, position: QPointF) -> Point:
        return self.placement().to_frame(position.x(), position.y())

    # Drawing

    def _invalidate(self) -> None:
        self._stale = True
        self.update()

    def _show_preview(self, picture: Picture | None) -> None:
        self._preview = (
            None if picture is None else Scene(picture, caption="Reading the recording…")
        )
        self.update()

    def _tool_changed(self) -> None:
        tool = self._toolbox.tool
        if tool.needs_whole_picture != self._shows_whole:
            self._shows_whole = tool.needs_whole_picture
            self._open_view()
        self.setCursor(tool.cursor)
        self.update()

    def _painted(self, box: Box) -> None:
        """A brush changed the draft's pixels in place, so only that box needs drawing again."""
        scene, draft = self.scene(), self._space.review.draft
        if scene is not None and draft is not None and len(scene.layers) != len(draft.masks):
            self._invalidate()
        self.update(self._widget_area(box))

    def _widget_area(self, box: Box) -> QRect:
        placement = self.placement()
        area = QRectF(
            *placement.to_surface(box.x, box.y),
            box.width * placement.scale,
            box.height * placement.scale,
        )
        return area.toAlignedRect().adjusted(-6, -6, 6, 6)

    def paintEvent(self, event: QPaintEvent) -> None:
        with QPainter(self) as painter:
            scene, style = self.scene(), self._space.settings.overlay
            if scene is None:
                painter.fillRect(event.rect(), QColor(BACKDROP))
                return
            cursor = None if self._cursor is None else self._in_frame(self._cursor)
            scene = with_attention(scene, self._space, cursor, editing=self._toolbox.name != "pan")
            ratio, placement, area = self.devicePixelRatioF(), self.placement(), event.rect()
            left, top = (math.floor(side * ratio) - _BORDER for side in (area.x(), area.y()))
            width, height = (
                math.ceil(side * ratio) + 2 * _BORDER for side in (area.width(), area.height())
            )
            on_device = Placement(*(value * ratio for value in placement)).shifted(-left, -top)
            surface = scene.render(width, height, on_device, style, ratio)
            painter.scale(1 / ratio, 1 / ratio)
            painter.drawImage(left, top, as_image(surface))

            painter.setRenderHint(QPainter.RenderHint.Antialiasing)
            painter.setTransform(
                QTransform(placement.scale, 0, 0, placement.scale, placement.x, placement.y)
            )
            self._toolbox.tool.paint(painter, cursor)
            if scene.patch is not None:
                trace_box(painter, scene.patch)
            painter.resetTransform()
            if self._space.review.draft is None:
                legend.draw_lesion_names(painter, scene, placement)

            whole, corner = QRectF(self.rect()), QPointF(legend.MARGIN, legend.MARGIN)
            colour = STATE_COLOURS[scene.state] if scene.state != State.UNREVIEWED else MUTED
            captions: Mapping[str, str] = {
                scene.caption: WARNING if scene.warning else colour,
                legend.adjustment_text(style): WARNING,
                self._toolbox.tool.help: MUTED,
                self._hint: WARNING,
            }
            for text in filter(None, captions):
                taken = legend.draw_caption(
                    painter, corner, text, captions[text], whole.width() - 2 * legend.MARGIN
                )
                corner += QPointF(0, taken + 4)
            if scene.heat is not None:
                title = "Where the model looks" + ", from this patch" * bool(scene.patch)
                legend.draw_heat_legend(painter, whole, title, wash=style.heatmap_wash)
            if scene.inset is not None and legend.inset_area(whole, scene.inset).adjusted(
                -150, -40, 0, 0
            ).intersects(area):
                legend.draw_inset(painter, whole, scene.inset, style, ratio)

    # The pointer. A pen arrives as tablet events, which keep its fractions of a pixel.

    def _pointer(self, event: QSinglePointEvent) -> Pointer:
        other_end = event.pointerType() == QPointingDevice.PointerType.Eraser
        shift = bool(event.modifiers() & Qt.KeyboardModifier.ShiftModifier)
        opposite = other_end or shift or self._button == Qt.MouseButton.RightButton
        return Pointer(self._in_frame(event.position()), opposite, self.placement().scale)

    def _press(self, event: QSinglePointEvent) -> None:
        if (
            self._button is not None
            and self._button != event.button()
            and event.buttons() & self._button
        ):
            return  # a second button, in the middle of a drag
        self.setFocus()
        self._button, self._cursor = event.button(), event.position()
        self._panning = self._toolbox.name == "pan" or event.button() == Qt.MouseButton.MiddleButton
        if not self._panning and self._space.playback.shown and not self._space.busy:
            self._space.act(partial(self._toolbox.tool.press, self._pointer(event)), mid_edit=True)

    def _move(self, event: QSinglePointEvent) -> None:
        before, self._cursor = self._cursor, event.position()
        if self._button is not None and self._panning and before is not None:
            self._pan(self._cursor - before)
            return
        tool = self._toolbox.tool
        if self._button is not None:
            tool.drag(self._pointer(event))
        if (shape := tool.cursor_at(self._pointer(event))) != self.cursor().shape():
            self.setCursor(shape)
        if tool.follows_cursor or self._space.settings.overlay.follow_cursor:
            self.update()
        for position in (before, self._cursor):
            if position is not None and (box := tool.cursor_box(self._in_frame(position))):
                self.update(self._widget_area(box))

    def _release(self, event: QSinglePointEvent) -> None:
        if event.button() != self._button:
            return
        pointer, self._button = self._pointer(event), None
        if not self._panning:
            self._space.act(partial(self._toolbox.tool.release, pointer), mid_edit=True)
            self.update()

    def mousePressEvent(self, event: QMouseEvent) -> None:
        self._press(event)

    def mouseMoveEvent(self, event: QMouseEvent) -> None:
        self._move(event)

    def mouseReleaseEvent(self, event: QMouseEvent) -> None:
        self._release(event)

    def mouseDoubleClickEvent(self, event: QMouseEvent) -> None:
        if self._toolbox.name == "pan":
            self._open_view()
        elif self._toolbox.name == "polygon":
            self._space.act(self._toolbox.finish, mid_edit=True)
        else:
            self._press(event)

    def tabletEvent(self, event: QTabletEvent) -> None:
        event.accept()
        handlers = {QEvent.Type.TabletPress: self._press, QEvent.Type.TabletRelease: self._release}
        handlers.get(event.type(), self._move)(event)

    def wheelEvent(self, event: QWheelEvent) -> None:
        self.zoom(1.25 ** (event.angleDelta().y() / 120), event.position())

    def leaveEvent(self, event: QEvent) -> None:
        self._cursor = None
        self.update()

"""The captions, legend and reference inset that float over the picture."""

import numpy as np
from PySide6.QtCore import QPointF, QRectF, Qt
from PySide6.QtGui import QColor, QPainter

from polypengine.masks.drawing import HEAT_CEILING, Placement, dot_radius, heat_colours
from polypengine.masks.shapes import bounds
from polypengine.media.field_of_view import Box
from polypstudio.settings import OverlayStyle
from polypstudio.ui.theme import LINE, MUTED, TEXT, as_image
from polypstudio.workspace.scene import Scene

MARGIN = 10
_SCALE_STEPS = 7
_SHADE = QColor(11, 13, 16, 215)


def _plate(painter: QPainter, area: QRectF) -> None:
    painter.setPen(Qt.PenStyle.NoPen)
    painter.setBrush(_SHADE)
    painter.drawRoundedRect(area, 4, 4)


def draw_caption(painter: QPainter, corner: QPointF, text: str, colour: str, room: float) -> float:
    """Returns the height that it took."""
    metrics = painter.fontMetrics()
    text = metrics.elidedText(text, Qt.TextElideMode.ElideMiddle, int(room) - 34)
    area = QRectF(
        corner.x(), corner.y(), metrics.horizontalAdvance(text) + 34, metrics.height() + 10
    )
    _plate(painter, area)
    painter.setBrush(QColor(colour))
    painter.drawEllipse(QPointF(area.left() + 13, area.center().y()), 4, 4)
    painter.setPen(QColor(TEXT))
    painter.drawText(area.adjusted(24, 0, 0, 0), Qt.AlignmentFlag.AlignVCenter, text)
    return area.height()


def adjustment_text(style: OverlayStyle) -> str:
    """The sign that the picture is not shown as it was recorded. It is empty if it is."""
    amounts = {"brightness": style.brightness, "contrast": style.contrast}
    changed = ", ".join(f"{name} {100 * value:+.0f} %" for name, value in amounts.items() if value)
    return changed and f"{changed.capitalize()}, for viewing only. Ctrl+0 resets"


def draw_heat_legend(painter: QPainter, canvas: QRectF, title: str, *, wash: bool) -> None:
    metrics, flags = painter.fontMetrics(), Qt.AlignmentFlag
    line, width = metrics.height(), max(170, metrics.horizontalAdvance(title))
    area = QRectF(MARGIN, canvas.height() - MARGIN - 2 * line - 12, width + 16, 2 * line + 12)
    _plate(painter, area)
    inner = area.adjusted(8, 5, -8, -5)
    painter.setPen(QColor(TEXT))
    painter.drawText(inner, flags.AlignTop, title)
    painter.setPen(QColor(MUTED))
    painter.drawText(inner, flags.AlignBottom | flags.AlignLeft, "less")
    painter.drawText(inner, flags.AlignBottom | flags.AlignRight, "more")
    left, right = (metrics.horizontalAdvance(word) + 6 for word in ("less", "more"))
    scale = QRectF(inner.left() + left, inner.bottom() - line / 2 - 4, width - left - right, 8)
    painter.setPen(Qt.PenStyle.NoPen)
    step = scale.width() / _SCALE_STEPS
    for place, level in enumerate(
        np.linspace(2 * 255 / HEAT_CEILING, 255, _SCALE_STEPS, dtype=int)
    ):
        painter.setBrush(QColor(*heat_colours()[level, :3].tolist()))
        cell = QRectF(scale.left() + place * step, scale.top(), step, scale.height())
        if wash:
            painter.drawRect(cell)
        else:
            radius = 1.5 * step * dot_radius(level)
            painter.drawEllipse(cell.center(), radius, radius)


def draw_lesion_names(painter: QPainter, scene: Scene, placement: Placement) -> None:
    """Where a frame has several lesions, colour is not all that tells them apart."""
    named = [layer for layer in scene.layers if layer.name]
    for layer in named if len(named) > 1 else ():
        if (box := bounds(layer.mask)).width:
            x, y = placement.to_surface(box.x, box.y)
            corner = QPointF(x, max(0, y - painter.fontMetrics().height() - 12))
            draw_caption(painter, corner, layer.name, QColor(*layer.colour).name(), 200)


def inset_area(canvas: QRectF, inset: Scene) -> QRectF:
    field = _field(inset)
    height = canvas.height() * 0.3
    width = height * field.width / field.height
    return QRectF(canvas.width() - MARGIN - width, canvas.height() - MARGIN - height, width, height)


def draw_inset(
    painter: QPainter, canvas: QRectF, inset: Scene, style: OverlayStyle, ratio: float
) -> None:
    area, field = inset_area(canvas, inset), _field(inset)
    scale = area.height() * ratio / field.height
    placement = Placement(scale, -field.x * scale, -field.y * scale)
    surface = inset.render(
        round(area.width() * ratio), round(area.height() * ratio), placement, style
    )
    painter.drawImage(area, as_image(surface))
    painter.setPen(QColor(LINE))
    painter.setBrush(Qt.BrushStyle.NoBrush)
    painter.drawRect(area)
    width = painter.fontMetrics().horizontalAdvance(inset.caption) + 34
    corner = QPointF(area.right() - width, area.top() - painter.fontMetrics().height() - 13)
    draw_caption(painter, corner, inset.caption, MUTED, width + 2)


def _field(inset: Scene) -> Box:
    return inset.field or Box(0, 0, inset.picture.shape[1], inset.picture.shape[0])

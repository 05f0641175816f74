"""Draws the curve of lesions found against false findings, for the PDF and the HTML page."""

import base64
from typing import Any

from reportlab.graphics import renderSVG
from reportlab.graphics.charts.lineplots import LinePlot
from reportlab.graphics.shapes import Drawing, Group, String
from reportlab.graphics.widgets.markers import makeMarker
from reportlab.lib.colors import HexColor

from polypstudio.study.results.contents import Results

CURVE_SECTION = "model_curve"
_marker: Any = makeMarker
_WIDTH, _HEIGHT = 420, 210
_TEXT: dict[str, Any] = {"fontName": "Helvetica", "fontSize": 9, "textAnchor": "middle"}


def curve_drawing(results: Results) -> Drawing:
    plot: Any = LinePlot()
    plot.x, plot.y, plot.width, plot.height = 45, 35, _WIDTH - 60, _HEIGHT - 50
    plot.data = [
        [(false, 100 * found) for false, found, _ in results.curve],
        [(false, 100 * found) for false, found, at in results.curve if at == results.cutoff],
    ]
    for number, (colour, size) in enumerate((("#0072b2", 4), ("#d55e00", 8))):
        plot.lines[number].strokeColor = HexColor(colour)
        plot.lines[number].symbol = _marker("FilledCircle", size=size)
    across, up = plot.xValueAxis, plot.yValueAxis
    across.valueMin, across.valueMax = 0, max(1, 1.05 * max(one[0] for one in results.curve))
    up.valueMin, up.valueMax, up.valueStep = 0, 100, 25
    up.visibleGrid, up.gridStrokeColor = True, HexColor("#dddddd")
    for axis in (across, up):
        axis.labels.fontName, axis.labels.fontSize = "Helvetica", 8
    caption = f"False findings a minute (the large dot is the cut-off of {results.cutoff:g})"
    side = Group(String(0, 0, "Lesions found (%)", **_TEXT))
    side.translate(12, plot.y + plot.height / 2)
    side.rotate(90)
    drawing = Drawing(_WIDTH, _HEIGHT)
    for part in (plot, String(plot.x + plot.width / 2, 6, caption, **_TEXT), side):
        drawing.add(part)
    return drawing


def curve_svg(results: Results) -> str:
    """In base64."""
    return base64.b64encode(renderSVG.drawToString(curve_drawing(results)).encode()).decode()

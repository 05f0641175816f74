"""The dark theme: its colours, its style sheet and its icons."""

from functools import cache

import qtawesome
from PySide6.QtGui import QColor, QIcon, QImage, QPalette, QPixmap
from PySide6.QtWidgets import QApplication

from polypengine.arrays import Picture
from polypengine.shipped import ICON, resource
from polypstudio.project.rows import State

BACKDROP, BASE, PANEL, LINE = "#0b0b0b", "#14171c", "#1c2027", "#323842"
TEXT, MUTED, DISABLED, ACCENT, WARNING = "#e3e7ed", "#9aa4b2", "#5b6470", "#22b8d1", "#f0b429"

SELECTED = "#17434c"
STATE_COLOURS = {
    State.UNREVIEWED: "#2a2f38",
    State.APPROVED: "#44ddaa",
    State.CORRECTED: "#ffff99",
    State.PROPAGATED: "#cc88aa",
    State.NO_POLYP: "#88aaee",
    State.UNUSABLE: "#ee7722",
}
"""Okabe and Ito's hues for colour-blind readers, made paler to leave room for the lesions'."""

_STYLE = f"""
QToolBar {{ border: none; border-bottom: 1px solid {LINE}; padding: 2px 4px; spacing: 1px; }}
QToolBar::separator {{ background: {LINE}; width: 1px; margin: 5px 6px; }}
QToolButton {{ border: 1px solid transparent; border-radius: 4px; padding: 3px; }}
QToolButton#qt_toolbar_ext_button {{ padding: 0; }}
QToolButton:hover, QToolButton:focus {{ background: {LINE}; }}
QToolButton:checked {{ background: {SELECTED}; border-color: {ACCENT}; }}
QToolButton[role="primary"] {{ background: #1a6f7f; padding: 4px 12px; font-weight: 600; }}
QListWidget, QTableView, QTreeWidget {{ border: 1px solid {LINE}; }}
QSplitter::handle {{ background: {LINE}; }}
QStatusBar {{ border-top: 1px solid {LINE}; }}
QStatusBar::item {{ border: none; }}
QStatusBar QLabel {{ padding: 0 8px; }}
QCheckBox::indicator:unchecked, QAbstractItemView::indicator:unchecked {{
    border: 1px solid {DISABLED}; background: {BASE};
}}
QRadioButton::indicator:unchecked {{
    border: 1px solid {DISABLED}; border-radius: 7px; background: {BASE};
}}
QLabel[role="heading"] {{ color: {MUTED}; font-weight: 600; }}
QLabel[role="muted"] {{ color: {MUTED}; }}
QLabel[role="warning"] {{ color: {WARNING}; }}
QLabel[role="verdict"] {{ font-size: 15px; font-weight: 600; }}
QLabel[role="title"] {{ font-size: 30px; font-weight: 600; }}
QFrame[role="guide"] {{ background: #15303a; border-bottom: 1px solid {LINE}; }}
QFrame[role="highlight"] {{ border: 3px solid {ACCENT}; }}
QLabel[role="banner"] {{ background: #4a3a10; color: #ffe9a8; padding: 3px 10px; }}
"""


def apply_theme(app: QApplication) -> None:
    app.setStyle("Fusion")
    palette, role = QPalette(QColor(PANEL), QColor(PANEL)), QPalette.ColorRole
    for roles, colour in (
        ((role.Base, role.ToolTipBase), BASE),
        ((role.AlternateBase,), PANEL),
        ((role.Button,), "#2a303a"),
        (
            (role.WindowText, role.Text, role.ButtonText, role.ToolTipText, role.HighlightedText),
            TEXT,
        ),
        ((role.PlaceholderText,), MUTED),
        ((role.Highlight,), "#1a6f7f"),
        ((role.Link, role.Accent), ACCENT),
    ):
        for one in roles:
            palette.setColor(one, QColor(colour))
    for one in (role.WindowText, role.Text, role.ButtonText):
        palette.setColor(QPalette.ColorGroup.Disabled, one, QColor(DISABLED))
    app.setPalette(palette)
    app.setStyleSheet(_STYLE)
    app.setWindowIcon(QIcon(str(resource(ICON))))


@cache
def icon(name: str, colour: str = TEXT) -> QIcon:
    """A Material Design icon, sharp at any scaling."""
    return QIcon(qtawesome.icon(f"mdi6.{name}", color=colour, color_disabled=DISABLED))


@cache
def swatch(colour: str) -> QIcon:
    pixmap = QPixmap(12, 12)
    pixmap.fill(QColor(colour))
    result = QIcon(pixmap)
    result.addPixmap(pixmap, QIcon.Mode.Selected)
    return result


def as_image(picture: Picture) -> QImage:
    """A view of the array, which must outlive it."""
    height, width = picture.shape[:2]
    return QImage(picture.data, width, height, picture.strides[0], QImage.Format.Format_RGB888)


def picture_icon(picture: Picture) -> QIcon:
    """An icon that keeps its true colours when it is selected."""
    pixmap = QPixmap.fromImage(as_image(picture).copy())
    result = QIcon(pixmap)
    result.addPixmap(pixmap, QIcon.Mode.Selected)
    return result

"""The dark theme, icons, and the small widgets that follow them."""

import html
from functools import cache
from typing import TypeVar

import qtawesome
from PySide6.QtCore import Qt
from PySide6.QtGui import QColor, QIcon, QImage, QPalette, QPixmap
from PySide6.QtWidgets import QApplication, QComboBox, QLabel, QWidget

from polypengine.arrays import Picture
from polypengine.shipped import ICON, resource
from polypstudio.project.rows import State

_Widget = TypeVar("_Widget", bound=QWidget)

BACKDROP, BASE, PANEL, LINE = "#0b0b0b", "#14171c", "#1c2027", "#323842"
TEXT, MUTED, DISABLED, ACCENT, WARNING = "#e3e7ed", "#9aa4b2", "#5b6470", "#22b8d1", "#f0b429"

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
QToolButton:checked {{ background: #17434c; border-color: {ACCENT}; }}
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


def choice_box(parent: QWidget | None, choices: list[str]) -> QComboBox:
    """A list that also takes a typed value."""
    box = QComboBox(parent, editable=True, insertPolicy=QComboBox.InsertPolicy.NoInsert)
    box.setSizeAdjustPolicy(QComboBox.SizeAdjustPolicy.AdjustToMinimumContentsLengthWithIcon)
    box.setMaxVisibleItems(16)
    box.addItems(["", *choices])
    return box


def label(text: str = "", role: str = "", *, wrap: bool = False) -> QLabel:
    """A label that never reads its text as HTML. Every label is made here."""
    made = QLabel(text, wordWrap=wrap, textFormat=Qt.TextFormat.PlainText)
    made.setProperty("role", role)
    return made


def set_role(widget: QWidget, role: str) -> None:
    """Change the look that the style sheet gives it."""
    if widget.property("role") != role:
        widget.setProperty("role", role)
        widget.style().polish(widget)


def named(widget: _Widget, name: str) -> _Widget:
    """Give a widget with no text of its own the name that a screen reader says."""
    widget.setAccessibleName(name)
    return widget


def aside(widget: _Widget) -> _Widget:
    """A click on this widget leaves the keyboard with the picture; Tab still reaches it."""
    widget.setFocusPolicy(Qt.FocusPolicy.TabFocus)
    return widget


def reading_milliseconds(text: str) -> int:
    """How long a passing message stays."""
    return max(3500, 70 * len(text))


def tooltip(text: str) -> str:
    """Tooltips have no plain-text mode, so users' text is escaped."""
    return f"<p style='white-space: pre'>{html.escape(text)}</p>"

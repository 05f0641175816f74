"""The key sheet and the About box."""

import html
from collections.abc import Mapping

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QDialog, QMessageBox, QTextBrowser, QVBoxLayout, QWidget

from polypstudio import __version__
from polypstudio.formatting import RESEARCH_NOTICE
from polypstudio.ui.actions import Action, Menu
from polypstudio.ui.dialogs.messages import tell
from polypstudio.ui.theme import named

_MOUSE = {
    "Zoom the picture or the timeline": "Wheel",
    "Pan with any tool": "Middle button",
    "Take away instead of adding": "Shift, right button or the pen's other end",
    "Select a stretch": "Shift-drag on the timeline",
    "Move a finding's or a lesion's end": "Drag it on the timeline",
    "Zoom the timeline to a finding": "Double-click its bar",
}


def show_keys(parent: QWidget, menus: Mapping[str, Menu]) -> None:
    groups = {
        title.replace("&", ""): {
            a.text: a.key_names for a in menu if isinstance(a, Action) and a.keys
        }
        for title, menu in menus.items()
    }
    rows = []
    for title, entries in {**groups, "Mouse and pen": _MOUSE}.items():
        rows.append(f"<tr><td colspan=2><h3>{title}</h3></td></tr>")
        rows += [
            f"<tr><td>{html.escape(text)}</td><td><b>{html.escape(keys)}</b></td></tr>"
            for text, keys in entries.items()
        ]
    dialog, sheet = QDialog(parent), named(QTextBrowser(), "Keys")
    dialog.setWindowTitle("Keys")
    dialog.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
    dialog.resize(600, 640)
    sheet.setHtml(f"<table cellpadding=3>{''.join(rows)}</table>")
    QVBoxLayout(dialog).addWidget(sheet)
    dialog.show()


def show_about(parent: QWidget) -> None:
    terms = (
        "The shipped model learnt from Kvasir-SEG, CVC-ClinicDB and PolypGen, "
        "and is for research and education only."
    )
    tell(
        parent,
        f"PolypStudio {__version__}\n\n{RESEARCH_NOTICE}\n\n{terms}",
        QMessageBox.Icon.Information,
    )

"""The key sheet and the About box."""

import html
from collections.abc import Mapping

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QDialog, QLineEdit, QMessageBox, QTextBrowser, QVBoxLayout, QWidget

from polypstudio import __version__
from polypstudio.formatting import RESEARCH_NOTICE
from polypstudio.ui.actions import Action, Menu
from polypstudio.ui.dialogs.messages import tell
from polypstudio.ui.widgets import named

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
    groups["Mouse and pen"] = _MOUSE
    dialog, sheet = QDialog(parent), named(QTextBrowser(), "Keys")
    search = named(QLineEdit(placeholderText="Search"), "Search")
    search.textChanged.connect(lambda words: sheet.setHtml(_key_table(groups, words)))
    dialog.setWindowTitle("Keys")
    dialog.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
    dialog.resize(600, min(640, parent.screen().availableSize().height() - 60))
    sheet.setHtml(_key_table(groups, ""))
    layout = QVBoxLayout(dialog)
    layout.addWidget(search)
    layout.addWidget(sheet)
    dialog.show()


def _key_table(groups: Mapping[str, Mapping[str, str]], words: str) -> str:
    """The entries whose menu, text and keys hold all of the ``words``, as HTML."""
    rows, wanted = [], words.lower().split()
    for title, entries in groups.items():
        found = [
            f"<tr><td>{html.escape(text)}</td><td><b>{html.escape(keys)}</b></td></tr>"
            for text, keys in entries.items()
            if all(word in f"{title} {text} {keys}".lower() for word in wanted)
        ]
        if found:
            rows += [f"<tr><td colspan=2><h3>{title}</h3></td></tr>", *found]
    return f"<table cellpadding=3>{''.join(rows)}</table>" if rows else "No key matches."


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

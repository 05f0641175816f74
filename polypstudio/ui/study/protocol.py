"""The dialog for the fields that a study adds to its lesions and procedures."""

import json
from functools import partial

from PySide6.QtWidgets import (
    QComboBox,
    QDialog,
    QHBoxLayout,
    QLineEdit,
    QPushButton,
    QScrollArea,
    QToolButton,
    QVBoxLayout,
    QWidget,
)

from polypstudio.editing.records import FieldEdit, protocol
from polypstudio.project.record import LESION, LIST, NUMBER, PROCEDURE, TEXT
from polypstudio.project.rows import CustomField
from polypstudio.project.values import folded
from polypstudio.ui.dialogs.messages import confirm_buttons
from polypstudio.ui.theme import icon
from polypstudio.ui.widgets import label, named
from polypstudio.workspace.study.commands import protocol_of_another, save_protocol
from polypstudio.workspace.workspace import Workspace

_ABOUT = (
    "Add the fields that this study records besides the built-in ones. A lesion's fields appear in "
    "its record, and a procedure's in the worklist. De-identified outputs keep numbers, leave text "
    "out, and turn a list of people into pseudonyms. So choose Text for a hospital number."
)
_SCOPES = {"For each lesion": LESION, "For each procedure": PROCEDURE}
_KINDS = {
    "List": (LIST, False),
    "List of people": (LIST, True),
    "Number": (NUMBER, False),
    "Text": (TEXT, False),
}


class FieldLine(QWidget):
    """One field: its name, what it belongs to, its kind and its values."""

    def __init__(self, field: CustomField, was: CustomField | None) -> None:
        super().__init__()
        self._was = was
        self.name = named(QLineEdit(field.name, placeholderText="Name"), "Name")
        self.scope, self.kind = named(QComboBox(), "Belongs to"), named(QComboBox(), "Kind")
        self.values = named(QLineEdit("; ".join(json.loads(field.choices))), "Values")
        self.scope.addItems([*_SCOPES])
        self.scope.setCurrentIndex([*_SCOPES.values()].index(field.scope))
        self.kind.addItems([*_KINDS])
        self.kind.setCurrentIndex([*_KINDS.values()].index((field.kind, bool(field.names))))
        self.kind.currentIndexChanged.connect(self._follow_kind)
        self.remove = named(QToolButton(), "Remove the field")
        self.remove.setIcon(icon("close"))
        self.remove.setToolTip("Remove the field")
        layout = QHBoxLayout(self)
        layout.setContentsMargins(0, 0, 0, 0)
        parts = self.name, self.scope, self.kind, self.values, self.remove
        for widget, stretch in zip(parts, (1, 0, 0, 2, 0), strict=True):
            layout.addWidget(widget, stretch)
        self._follow_kind()

    def edit(self) -> FieldEdit:
        kind, names = _KINDS[self.kind.currentText()]
        values = (" ".join(one.split()) for one in self.values.text().split(";") if kind == LIST)
        choices = json.dumps([*dict.fromkeys(filter(None, values))], ensure_ascii=False)
        scope = _SCOPES[self.scope.currentText()]
        return FieldEdit(CustomField(scope, self.name.text(), kind, choices, 0, names), self._was)

    def _follow_kind(self) -> None:
        is_list = _KINDS[self.kind.currentText()][0] == LIST
        self.values.setEnabled(is_list)
        self.values.setPlaceholderText("Its values, with semicolons between them" * is_list)


class ProtocolDialog(QDialog):
    """It stays open until its fields have been saved, so that a mistake loses no typing."""

    def __init__(self, window: QWidget, space: Workspace) -> None:
        super().__init__(window)
        self.setWindowTitle("The study's own fields")
        self.resize(860, 380)
        self._space, self.lines = space, list[FieldLine]()
        area, inside = QScrollArea(widgetResizable=True), QWidget()
        self._column = QVBoxLayout(inside)
        self._column.addStretch()
        area.setWidget(inside)
        add, copy = QPushButton("Add a field"), QPushButton("Take fields from another study…")
        add.clicked.connect(lambda: self._add(CustomField(LESION, "", LIST)).name.setFocus())
        copy.clicked.connect(lambda: space.act(self._copy))
        bottom = QHBoxLayout()
        for button in (add, copy):
            button.setAutoDefault(False)
            bottom.addWidget(button)
        bottom.addWidget(confirm_buttons(self, "Save"), 1)
        layout = QVBoxLayout(self)
        layout.addWidget(label(_ABOUT, wrap=True))
        layout.addWidget(area)
        layout.addLayout(bottom)
        for field in protocol(space.require_project().project):
            self._add(field, field)

    def accept(self) -> None:
        self._space.act(self._save)

    def _add(self, field: CustomField, was: CustomField | None = None) -> FieldLine:
        self.lines.append(line := FieldLine(field, was))
        line.remove.clicked.connect(partial(self._remove, line))
        self._column.insertWidget(len(self.lines) - 1, line)
        return line

    def _remove(self, line: FieldLine, *_: object) -> None:
        self.lines.remove(line)
        line.deleteLater()

    async def _copy(self) -> None:
        for field in await protocol_of_another(self._space):
            if all(folded(line.name.text()) != folded(field.name) for line in self.lines):
                self._add(field)

    async def _save(self) -> None:
        if await save_protocol(self._space, [line.edit() for line in self.lines]):
            super().accept()

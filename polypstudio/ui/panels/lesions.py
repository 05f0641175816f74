"""The open procedure's lesions, and the record of the one in view."""

from collections.abc import Mapping
from functools import partial

from PySide6.QtCore import QEvent, QObject, QSignalBlocker, Qt, Signal
from PySide6.QtGui import QAction
from PySide6.QtWidgets import (
    QComboBox,
    QFormLayout,
    QHBoxLayout,
    QLineEdit,
    QListWidget,
    QListWidgetItem,
    QVBoxLayout,
    QWidget,
)

from polypstudio.project.record import BUILT_IN, LESION, LIST, Field
from polypstudio.project.rows import Lesion
from polypstudio.ui.theme import swatch
from polypstudio.ui.widgets import aside, button, choice_box, label, named
from polypstudio.workspace.workspace import Workspace

_LONGEST_UNWRAPPED = 14
"""A longer name of a field takes several lines, so that it leaves room for its value."""


class LesionPanel(QWidget):
    """The list of lesions, over the form for the current one's record."""

    typing_done = Signal()
    """The keys can go back to the picture."""

    def __init__(self, space: Workspace, actions: Mapping[str, QAction]) -> None:
        super().__init__()
        self._space, self._selection = space, space.selection
        self._picked_by_mouse = False
        self._typed: set[str] = set()
        """Fields with unsaved typing. Qt's own flag is cleared when it completes a word."""
        self._lesions: list[Lesion] = []
        self._shown: Lesion | None = None
        top = QHBoxLayout()
        top.setSpacing(0)
        top.addWidget(label("Lesions", "heading"), 1)
        for name in ("new_lesion", "split", "merge", "delete_lesion", "lesion_table"):
            top.addWidget(button(actions[name]))
        self.list = aside(named(QListWidget(), "Lesions"))
        self.list.setFixedHeight(4 * self.fontMetrics().height() + 14)
        self.list.setUniformItemSizes(True)
        self.list.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.list.setContextMenuPolicy(Qt.ContextMenuPolicy.ActionsContextMenu)
        self.list.addActions(
            [actions[name] for name in ("split", "merge", "reassign", "delete_lesion")]
        )
        self.list.itemSelectionChanged.connect(self._select)
        self.list.itemDoubleClicked.connect(self._visit)
        self._empty = label("None yet. Approving or drawing a mask makes one.", "muted", wrap=True)

        self._record, self._title = QWidget(), label(role="heading")
        self._form = QFormLayout(self._record)
        self._form.setContentsMargins(0, 2, 0, 0)
        self._form.setVerticalSpacing(3)
        self._form.addRow(self._title)
        self._listed: list[Field] = []
        self.fields: dict[str, QLineEdit] = {}
        self._boxes: dict[str, QComboBox] = {}

        layout = QVBoxLayout(self)
        layout.setContentsMargins(9, 4, 9, 0)
        layout.addLayout(top)
        for part in (self.list, self._empty, self._record):
            layout.addWidget(part)
        for signal in (space.recording_changed, space.project_changed, space.changed):
            signal.connect(self._rebuild)
        for signal in (space.selection.lesion_changed, space.playback.frame_changed):
            signal.connect(self._show_record)
        space.about_to_act.connect(self.save_typing)
        self._rebuild()

    def save_typing(self) -> None:
        """Keep what has been typed but not yet entered."""
        for field in sorted(self._typed):
            self._save(field)

    def eventFilter(self, watched: QObject, event: QEvent) -> bool:
        if not isinstance(watched, QComboBox | QLineEdit):  # a list that has dropped down
            self._picked_by_mouse |= event.type() == QEvent.Type.MouseButtonPress
        elif event.type() == QEvent.Type.Wheel:  # scrolling the panel must not change a diagnosis
            event.ignore()
            return True
        return False

    def _follow_protocol(self) -> None:
        """The form is made anew only if its fields differ, so that typing in it can go on."""
        opened, before = self._space.opened, self._listed
        fields = opened.project.fields(LESION) if opened else BUILT_IN[LESION]
        self._listed = sorted(fields, key=lambda field: field.key == "note")
        if [(f.key, f.kind) for f in before] != [(f.key, f.kind) for f in self._listed]:
            self.fields, self._boxes, self._shown = {}, {}, None
            self._typed.clear()
            while self._form.rowCount() > 1:
                self._form.removeRow(1)
            for field in self._listed:
                self._add_row(field)
        elif [f.choices for f in before] != [f.choices for f in self._listed]:
            self._shown = None

    def _add_row(self, field: Field) -> None:
        widget: QComboBox | QLineEdit
        if field.kind == LIST:
            widget = self._boxes[field.key] = choice_box(None, [])
            widget.activated.connect(partial(self._picked, field.key))
            widget.view().viewport().installEventFilter(self)
            line = widget.lineEdit()
            assert line is not None
        else:
            widget = line = QLineEdit()
        line.editingFinished.connect(partial(self._save, field.key))
        line.textEdited.connect(lambda _: self._typed.add(field.key))
        line.returnPressed.connect(partial(self._enter, field.key))
        widget.setAccessibleName(field.label)
        widget.installEventFilter(self)
        widget.setFocusPolicy(Qt.FocusPolicy.StrongFocus)
        self.fields[field.key] = line
        title = label(field.label, wrap=len(field.label) > _LONGEST_UNWRAPPED)
        self._form.addRow(title, widget)

    def _select(self) -> None:
        rows = self.list.selectedIndexes()
        self._selection.select(self._lesions[rows[0].row()].uuid if rows else None)

    def _visit(self, item: QListWidgetItem) -> None:
        self._space.act(partial(self._space.lesions.visit, self._lesions[self.list.row(item)]))

    def _picked(self, field: str, *_: object) -> None:
        """Qt also reports a pick when Tab completes a value, and then typing must go on."""
        by_mouse, self._picked_by_mouse = self._picked_by_mouse, False
        (self._enter if by_mouse else self._save)(field)

    def _enter(self, field: str, *_: object) -> None:
        self._save(field)
        self.typing_done.emit()

    def _save(self, field: str) -> None:
        line, lesion = self.fields.get(field), self._shown
        self._typed.discard(field)
        if line and lesion is not None and (text := line.text()) != lesion.text(field):
            line.setText(lesion.text(field))  # until it is saved, which also stops a second attempt
            edit = partial(self._space.lesions.edit, lesion.uuid, field, text)
            self._space.act(edit, mid_edit=True)

    def _rebuild(self) -> None:
        self._follow_protocol()
        current = self._space.current
        self._lesions = [*current.overview.lesions.values()] if current else []
        with QSignalBlocker(self.list):
            while self.list.count() > len(self._lesions):
                self.list.takeItem(self.list.count() - 1)
            for place, lesion in enumerate(self._lesions):
                item = self.list.item(place) or QListWidgetItem(self.list)
                item.setText(f"{lesion.name}   {self._space.lesions.describe(lesion)}")
                item.setIcon(swatch(lesion.colour))
        self.list.setVisible(bool(self._lesions))
        self._empty.setVisible(not self._lesions)
        self._show_record()

    def _show_record(self) -> None:
        with QSignalBlocker(self.list):
            places = (
                i for i, one in enumerate(self._lesions) if one.uuid == self._selection.lesion
            )
            self.list.setCurrentRow(next(places, -1))
        lesion, current = self._selection.current_lesion(), self._space.current
        if self._shown and current and self._record.isAncestorOf(self.window().focusWidget()):
            # A form that went away while the recording plays would send the typing to the keys.
            lesion = current.overview.lesions.get(self._selection.lesion or self._shown.uuid)
        if lesion is None or self._shown is None or lesion.uuid != self._shown.uuid:
            self.save_typing()
        self._record.setVisible(lesion is not None)
        if lesion == self._shown:
            return
        self._shown = lesion
        if lesion is not None and current is not None:
            self._title.setText(f"{lesion.name}'s record")
            values = {field.key: field.values for field in self._listed}
            for field, line in self.fields.items():
                if field in self._typed:
                    continue
                if field in self._boxes:
                    self._boxes[field].clear()
                    self._boxes[field].addItems(["", *values[field]])
                    self._boxes[field].setCurrentIndex(
                        self._boxes[field].findText(lesion.text(field))
                    )
                line.setText(lesion.text(field))
                line.setCursorPosition(0)

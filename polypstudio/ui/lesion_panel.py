"""The current recording's lesions, and the record of the one in hand."""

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

from polypstudio.editing import lesions
from polypstudio.formatting import clock
from polypstudio.project.record import CHOICES, LABELS
from polypstudio.project.rows import Lesion
from polypstudio.ui.actions import button
from polypstudio.ui.dialogs import reporting
from polypstudio.ui.review import Review
from polypstudio.ui.theme import aside, label, named, swatch


def choice_box(parent: QWidget | None, choices: list[str]) -> QComboBox:
    """A list that also takes a typed value, which then joins the project's list."""
    box = QComboBox(parent, editable=True, insertPolicy=QComboBox.InsertPolicy.NoInsert)
    box.setSizeAdjustPolicy(QComboBox.SizeAdjustPolicy.AdjustToMinimumContentsLengthWithIcon)
    box.setMaxVisibleItems(16)
    box.addItems(["", *choices])
    return box


class LesionPanel(QWidget):
    typing_done = Signal()
    """The keys can go back to the picture."""

    def __init__(self, review: Review, actions: Mapping[str, QAction]) -> None:
        super().__init__()
        self._review, self._space = review, review.workspace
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
        form = QFormLayout(self._record)
        form.setContentsMargins(0, 2, 0, 0)
        form.setVerticalSpacing(3)
        form.addRow(self._title)
        self.fields: dict[str, QLineEdit] = {}
        self._boxes: dict[str, QComboBox] = {}
        for field, text in LABELS.items():
            widget: QComboBox | QLineEdit
            if field in CHOICES:
                widget = self._boxes[field] = choice_box(None, [])
                widget.activated.connect(partial(self._enter, field))
                line = widget.lineEdit()
                assert line is not None
            else:
                widget = line = QLineEdit()
            line.editingFinished.connect(partial(self._save, field))
            line.returnPressed.connect(partial(self._enter, field))
            widget.setAccessibleName(text)
            widget.installEventFilter(self)
            widget.setFocusPolicy(Qt.FocusPolicy.StrongFocus)
            self.fields[field] = line
            form.addRow(text, widget)

        layout = QVBoxLayout(self)
        layout.setContentsMargins(9, 4, 9, 0)
        layout.addLayout(top)
        for part in (self.list, self._empty, self._record):
            layout.addWidget(part)
        for signal in (self._space.recording_changed, self._space.changed):
            signal.connect(self._rebuild)
        review.selection_changed.connect(self._show_record)
        review.playback.frame_changed.connect(self._show_record)
        self._rebuild()

    def save_typing(self) -> None:
        """Keep what has been typed but not yet entered."""
        for field, line in self.fields.items():
            if line.isModified():
                self._save(field)

    def eventFilter(self, watched: QObject, event: QEvent) -> bool:
        if event.type() == QEvent.Type.Wheel:  # scrolling the panel must not change a diagnosis
            event.ignore()
            return True
        return False

    def _select(self) -> None:
        rows = self.list.selectedIndexes()
        self._review.select(self._lesions[rows[0].row()].uuid if rows else None)

    def _visit(self, item: QListWidgetItem) -> None:
        overview = self._space.overview
        if overview and (span := overview.span(self._lesions[self.list.row(item)].uuid)):
            self._review.playback.seek(span[0])

    def _enter(self, field: str, *_: object) -> None:
        self._save(field)
        self.typing_done.emit()

    def _save(self, field: str) -> None:
        project, line = self._space.project, self.fields[field]
        line.setModified(False)
        if project is None or self._shown is None or line.text() == self._shown.text(field):
            return
        if lesion := project.lesion(self._shown.uuid):
            text = line.text()
            line.setText(lesion.text(field))  # until it is saved; also stops a second attempt
            with reporting(self):
                self._space.do(lesions.edit(project, lesion, field, text))

    def _rebuild(self) -> None:
        space, analysed = self._space, self._review.playback.analysed
        self._lesions = space.project.lesions(space.row.uuid) if space.project and space.row else []
        with QSignalBlocker(self.list):
            while self.list.count() > len(self._lesions):
                self.list.takeItem(self.list.count() - 1)
            for place, lesion in enumerate(self._lesions):
                assert space.overview is not None and analysed is not None
                frames, times = space.overview.lesion_frames[lesion.uuid], analysed.recording.times
                span = space.overview.span(lesion.uuid)
                seen = "–".join(clock(times[end], 1) for end in span) if span else "no mask yet"
                item = self.list.item(place) or QListWidgetItem(self.list)
                item.setText(
                    f"{lesion.name}   {seen}" + (f"   ({len(frames):,})" if frames else "")
                )
                item.setIcon(swatch(lesion.colour))
        self.list.setVisible(bool(self._lesions))
        self._empty.setVisible(not self._lesions)
        self._show_record()

    def _show_record(self) -> None:
        with QSignalBlocker(self.list):
            places = (i for i, one in enumerate(self._lesions) if one.uuid == self._review.selected)
            self.list.setCurrentRow(next(places, -1))
        key = self._review.lesion_in_hand()
        lesion = next((one for one in self._lesions if one.uuid == key), None)
        if lesion is None or self._shown is None or lesion.uuid != self._shown.uuid:
            self.save_typing()
        self._record.setVisible(lesion is not None)
        if lesion == self._shown:
            return
        self._shown = lesion
        if lesion is not None and self._space.project is not None:
            self._title.setText(f"{lesion.name}'s record")
            for field, line in self.fields.items():
                if line.isModified():
                    continue
                if field in self._boxes:
                    self._boxes[field].clear()
                    self._boxes[field].addItems(["", *self._space.project.choices(field)])
                    self._boxes[field].setCurrentIndex(
                        self._boxes[field].findText(lesion.text(field))
                    )
                line.setText(lesion.text(field))
                line.setCursorPosition(0)

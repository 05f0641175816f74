"""Importing masks: choose them, settle what is unclear, see how they would land, and then write."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from PySide6.QtCore import QSize, Qt
from PySide6.QtGui import QKeyEvent
from PySide6.QtWidgets import (
    QAbstractButton,
    QApplication,
    QCheckBox,
    QDialog,
    QDialogButtonBox,
    QFileDialog,
    QFrame,
    QHBoxLayout,
    QLineEdit,
    QListWidget,
    QListWidgetItem,
    QPlainTextEdit,
    QPushButton,
    QRadioButton,
    QScrollArea,
    QVBoxLayout,
    QWidget,
)

from polypengine.names import readable_name
from polypstudio.exchange.formats.recognition import READ
from polypstudio.exchange.importing.pending import Choice, PendingImport
from polypstudio.exchange.importing.previews import BOUNDS
from polypstudio.ui.dialogs.messages import confirm_buttons
from polypstudio.ui.theme import picture_icon
from polypstudio.ui.widgets import aside, label, named
from polypstudio.workspace.outputs import import_masks
from polypstudio.workspace.workspace import Workspace

_CHOICES_WIDTH = 350
_FILE_KINDS = "Annotations (*.zip *.json *.xml *.txt *.csv *.yaml *.h5 *.hdf5 *.png);;All files (*)"


class ChoiceBox(QWidget):
    """One choice's title, its answers, and a line to type another."""

    def __init__(self, choice: Choice, on_answer: Callable[[Any], None]) -> None:
        super().__init__()
        self._choice, self._on_answer = choice, on_answer
        layout = QVBoxLayout(self)
        layout.setContentsMargins(0, 0, 6, 10)
        layout.setSpacing(4)
        layout.addWidget(label(choice.title, "warning" if choice.needed else "heading", wrap=True))
        if choice.detail:
            layout.addWidget(label(choice.detail, "muted", wrap=True))
        self._buttons: list[QAbstractButton] = []
        for value, text in choice.answers:
            shown = (text if choice.several else text[0].upper() + text[1:]).replace("&", "&&")
            ticks = choice.several or len(choice.answers) == 1
            button = QCheckBox(shown) if ticks else QRadioButton(shown)
            button.setChecked(value in choice.chosen)
            self._buttons.append(button)
            self._add(button, str(value)).clicked.connect(self._answer)
        if choice.several and choice.needed:
            confirm = QPushButton("The ticked ones are the polyps", autoDefault=False)
            self._add(confirm, "confirm").clicked.connect(self._answer)
        if choice.typed:
            line = named(QLineEdit(placeholderText=choice.typed), choice.typed)
            self._add(line, "typed").returnPressed.connect(lambda: on_answer(line.text() or None))

    def _add(self, widget: Any, key: str) -> Any:
        """The name lets the keyboard's focus stay in place when the choices are made anew."""
        widget.setObjectName(f"{self._choice.name} {key}")
        if layout := self.layout():
            layout.addWidget(widget)
        return widget

    def _answer(self) -> None:
        pairs = zip(self._choice.answers, self._buttons, strict=True)
        ticked = tuple(answer.value for answer, button in pairs if button.isChecked())
        self._on_answer(ticked if self._choice.several else next(iter(ticked), None))


class ImportDialog(QDialog):
    """Shows what a set of masks would do to the recording in view, and then imports it."""

    def __init__(self, window: QWidget, space: Workspace) -> None:
        super().__init__(window)
        self._space, self._context = space, space.selection.context()
        self.setWindowTitle(f"Import masks for {self._context.row.name}")
        self.resize(window.size().boundedTo(QSize(1440, 860)) * 0.95)
        self._pending: PendingImport | None = None
        folder, file = (
            QPushButton(text, autoDefault=False)
            for text in ("A folder of masks or annotations…", "One file, or a zip…")
        )
        folder.clicked.connect(
            lambda: self.examine(QFileDialog.getExistingDirectory(self, "Masks"))
        )
        file.clicked.connect(
            lambda: self.examine(QFileDialog.getOpenFileName(self, "Masks", "", _FILE_KINDS)[0])
        )
        self._source, self.summary = (
            label(role="muted", wrap=True),
            label(role="verdict", wrap=True),
        )
        self._choices = QScrollArea(widgetResizable=True)
        self._choices.setFrameShape(QFrame.Shape.NoFrame)
        self._choices.setFixedWidth(_CHOICES_WIDTH)
        self._choices.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        self.sheet = aside(named(QListWidget(), "Frames as they would be imported"))
        self.sheet.setViewMode(QListWidget.ViewMode.IconMode)
        self.sheet.setMovement(QListWidget.Movement.Static)
        self.sheet.setResizeMode(QListWidget.ResizeMode.Adjust)
        self.sheet.setSelectionMode(QListWidget.SelectionMode.NoSelection)
        self.sheet.setSpacing(4)
        self.report = named(QPlainTextEdit(readOnly=True, tabChangesFocus=True), "What matched")
        self.report.setFixedHeight(6 * self.fontMetrics().lineSpacing())
        buttons = confirm_buttons(self, "Import")
        self.confirm = buttons.button(QDialogButtonBox.StandardButton.Ok)

        top, middle, right, bottom = QHBoxLayout(), QHBoxLayout(), QVBoxLayout(), QHBoxLayout()
        top.addWidget(folder)
        top.addWidget(file)
        top.addWidget(self._source, 1)
        right.addWidget(self.sheet, 1)
        right.addWidget(self.report)
        middle.addWidget(self._choices)
        middle.addLayout(right, 1)
        bottom.addWidget(self.summary, 1)
        bottom.addWidget(buttons)
        layout = QVBoxLayout(self)
        layout.addLayout(top)
        layout.addLayout(middle, 1)
        layout.addLayout(bottom)
        self._refresh()

    def examine(self, name: str) -> None:
        if name:
            self._space.act(partial(self._read, Path(name)))
            self._space.act(self._refresh)

    def accept(self) -> None:
        if not self._space.busy:
            self._space.act(self._import)

    def done(self, result: int) -> None:
        self._space.act(self._drop_pending)
        super().done(result)

    def keyPressEvent(self, event: QKeyEvent) -> None:
        """Enter in a typed answer gives that answer, and must not also import."""
        typing = isinstance(QApplication.focusWidget(), QLineEdit)
        if not (typing and event.key() in (Qt.Key.Key_Return, Qt.Key.Key_Enter)):
            super().keyPressEvent(event)

    async def _read(self, path: Path) -> None:
        context = self._context
        self._drop_pending()
        work = partial(PendingImport.read, context.project, context.row, context.recording, path)
        self._pending = await self._space.run(f"Reading {readable_name(path.name)}", work)

    def _drop_pending(self) -> None:
        if self._pending is not None:
            self._pending.close()
        self._pending = None

    def _answer(self, name: str, value: Any) -> None:
        async def answer() -> None:
            if self._pending is not None:
                work = partial(self._pending.answered, name, value)
                self._pending = await self._space.run("Matching the masks", work)

        self._space.act(answer)
        self._space.act(self._refresh)

    async def _import(self) -> None:
        if (pending := self._pending) is not None:
            await import_masks(self._space, pending, self._context.reviewer)
            self.done(QDialog.DialogCode.Accepted)

    def _refresh(self) -> None:
        pending = self._pending
        self._source.setText(readable_name(str(pending.path)) if pending else "")
        self.summary.setText(
            pending.summary if pending else "Choose the masks. Nothing is written until you import."
        )
        lines = [*pending.details] if pending else [f"{READ}."]
        has_boxes = pending and pending.plan.boxed(overwrite=pending.overwrite)
        if has_boxes and self._space.service.sam_folder is None:
            lines.insert(
                0, "Boxes give better masks with SAM. Download it from the Tools menu first."
            )
        self.report.setPlainText("\n".join(lines))
        self.confirm.setEnabled(bool(pending and pending.ready))
        self._show_choices(pending.choices if pending else [])
        self.sheet.clear()
        width = min(BOUNDS[0], self.sheet.width() // 3 - 28)
        self.sheet.setIconSize(QSize(width, width * BOUNDS[1] // BOUNDS[0]))
        for preview in pending.previews if pending else ():
            QListWidgetItem(picture_icon(preview.picture), preview.caption, self.sheet)

    def _show_choices(self, choices: list[Choice]) -> None:
        focus, bar = self.focusWidget(), self._choices.verticalScrollBar()
        focused, scrolled = focus.objectName() if focus else "", bar.value()
        column = QWidget()
        layout = QVBoxLayout(column)
        layout.setContentsMargins(0, 4, 0, 0)
        for choice in choices:
            layout.addWidget(ChoiceBox(choice, partial(self._answer, choice.name)))
        layout.addStretch()
        if old := self._choices.takeWidget():
            old.deleteLater()  # this may be running within one of its buttons' signals
        self._choices.setWidget(column)
        bar.setValue(scrolled)
        if focused and (again := column.findChild(QWidget, focused)):
            again.setFocus()

"""The dialogs that make a second reader's copy, and that say how well two readers agree."""

from PySide6.QtCore import Qt
from PySide6.QtWidgets import (
    QCheckBox,
    QDialog,
    QDialogButtonBox,
    QFormLayout,
    QLineEdit,
    QSpinBox,
    QWidget,
)

from polypstudio.formatting import counted, listed
from polypstudio.project.procedures import all_procedures
from polypstudio.study.readings.copy import CopyOptions
from polypstudio.ui.dialogs.messages import confirm_buttons
from polypstudio.ui.widgets import label
from polypstudio.workspace.study.commands import ComparedReadings, write_reading_copy
from polypstudio.workspace.workspace import Workspace

_ABOUT = (
    "The second reader gets a project of their own, with the same recordings and fields, and none "
    "of your masks, marks or records."
)


class ReadingCopyDialog(QDialog):
    """Chooses what the second reader is given."""

    def __init__(self, window: QWidget, space: Workspace) -> None:
        super().__init__(window)
        self.setWindowTitle("Make a reading copy")
        self.setMinimumWidth(480)
        self._space, total = space, len(all_procedures(space.require_project().project))
        self.reader = QLineEdit(placeholderText="Optional")
        self.sample = QSpinBox(minimum=1, maximum=max(1, total), suffix=f" of {total:,}")
        self.sample.setValue(total)
        self.seed = QSpinBox(maximum=999_999)
        self.seed.setEnabled(False)
        self.sample.valueChanged.connect(lambda count: self.seed.setEnabled(count < total))
        self.with_model = QCheckBox("With the model's help")
        self.with_model.setChecked(True)
        self.checked_only = QCheckBox("Only the frames that have been checked here")
        form = QFormLayout(self)
        form.addRow(label(_ABOUT, wrap=True))
        form.addRow("Second reader", self.reader)
        form.addRow("Procedures", self.sample)
        form.addRow("Seed of the sample", self.seed)
        for widget in (self.with_model, self.checked_only, confirm_buttons(self, "Save the copy…")):
            form.addRow(widget)
        self.accepted.connect(lambda: space.act(self._write))

    async def _write(self) -> None:
        options = CopyOptions(
            self.sample.value(),
            self.seed.value(),
            self.with_model.isChecked(),
            self.checked_only.isChecked(),
            self.reader.text().strip(),
        )
        await write_reading_copy(self._space, options)


class AgreementDialog(QDialog):
    """The figures of agreement, and the way on to adjudication."""

    def __init__(self, window: QWidget, space: Workspace, comparison: ComparedReadings) -> None:
        super().__init__(window)
        section, (first, second), left = comparison
        self.setWindowTitle(section.title)
        self.setMinimumWidth(620)
        form = QFormLayout(self)
        form.setHorizontalSpacing(24)
        form.addRow(label(f"Both have read {section.columns[0]}", "verdict"))
        lines = [("First reader", listed(first)), ("Second reader", listed(second))]
        for title, text in lines + [(title, figures[0].text) for title, figures in section.rows]:
            value = label(text)
            value.setTextInteractionFlags(Qt.TextInteractionFlag.TextSelectableByMouse)
            form.addRow(label(title), value)
        if both := sorted({*first} & {*second}):
            form.addRow(label(f"{listed(both)} worked on both readings.", "warning", wrap=True))
        form.addRow(label(" ".join(section.note.split()), "muted", wrap=True))
        buttons = confirm_buttons(self, f"Adjudicate {counted(left, 'disagreement')}", "Close")
        buttons.button(QDialogButtonBox.StandardButton.Ok).setEnabled(bool(left))
        form.addRow(buttons)
        self.accepted.connect(lambda: space.act(space.study.adjudication.start))

"""The export dialog."""

from dataclasses import replace
from pathlib import Path

from PySide6.QtGui import QAction
from PySide6.QtWidgets import (
    QCheckBox,
    QComboBox,
    QDialog,
    QDialogButtonBox,
    QFileDialog,
    QFormLayout,
    QHBoxLayout,
    QLineEdit,
    QMessageBox,
    QPushButton,
    QSpinBox,
    QVBoxLayout,
    QWidget,
)

from polypengine.files import unused_path
from polypstudio.exchange.export import count_frames
from polypstudio.exchange.options import FORMATS, ExportOptions
from polypstudio.formatting import counted
from polypstudio.ui.dialogs.contact_sheet import ContactSheet
from polypstudio.ui.dialogs.messages import confirm_buttons, tell
from polypstudio.ui.theme import label, named
from polypstudio.workspace.outputs import export_project
from polypstudio.workspace.workspace import Workspace

_FOLDER = "polypstudio-export"


class ExportDialog(QDialog):
    """The export's options, beside a preview of what de-identification leaves."""

    def __init__(self, window: QWidget, space: Workspace) -> None:
        super().__init__(window)
        self.setWindowTitle("Export")
        self.resize(1100, 560)
        self._window, self._space, self._project = window, space, space.require_project().project
        self._total = 0
        self._on_sheet: object = None

        self.format, self._scope = QComboBox(), QComboBox()
        for name, about in FORMATS.items():
            self.format.addItem(about.title, name)
        self._scope.addItem("The whole project", None)
        if space.current is not None:
            self._scope.addItem("Only this recording", space.current.row.uuid)
        self.lesion_values = QCheckBox("One mask value for each lesion")
        self._propagated = QCheckBox("Add propagated frames, marked as such")
        self.predicted = QCheckBox("Add the model's unchecked masks, marked as such")
        self._skip_poor = QCheckBox("Leave out stretches marked as poor")
        self._every = QSpinBox(minimum=1, maximum=100_000)
        self._every.setKeyboardTracking(False)
        self.deidentify = QCheckBox("De-identify")
        self.deidentify.setChecked(True)
        self.folder = named(QLineEdit(str(unused_path(Path.home() / _FOLDER))), "Folder")
        browse, self._hide = (
            QPushButton("Choose…", autoDefault=False),
            QPushButton("Mark areas to hide…", autoDefault=False),
        )
        browse.clicked.connect(self._browse)
        self._hide.clicked.connect(self.reject)
        for action in window.findChildren(QAction, "hide"):
            self._hide.clicked.connect(action.trigger)
        for unchecked in (self._propagated, self.predicted):
            unchecked.setEnabled(space.reader.sees_model)
        self._hide.setEnabled(space.current is not None)
        self.loses, self.summary, self._sheet_note = (
            label(role="warning", wrap=True),
            label(),
            label(role="muted", wrap=True),
        )
        self.sheet = ContactSheet(space)
        buttons = confirm_buttons(self, "Export")
        self.confirm = buttons.button(QDialogButtonBox.StandardButton.Ok)

        place = QHBoxLayout()
        place.addWidget(self.folder)
        place.addWidget(browse)
        form = QFormLayout()
        form.addRow("Format", self.format)
        form.addRow(self.lesion_values)
        form.addRow(self.loses)
        form.addRow("Recordings", self._scope)
        form.addRow(label("Frames that a person checked are always taken.", "muted"))
        form.addRow(self._propagated)
        form.addRow(self.predicted)
        form.addRow(self._skip_poor)
        form.addRow("Take one in", self._every)
        form.addRow(self.deidentify)
        what = (
            "Blanks all but the field of view, and the areas that you mark. Drops notes and paths, "
            "and gives recordings, patients and reviewers pseudonyms."
        )
        form.addRow(label(what, "muted", wrap=True))
        form.addRow(self._hide)
        form.addRow("New folder", place)
        right = QVBoxLayout()
        right.addWidget(self._sheet_note)
        right.addWidget(self.sheet, 1)
        columns, bottom = QHBoxLayout(), QHBoxLayout()
        columns.setSpacing(14)
        columns.addLayout(form, 1)
        columns.addLayout(right, 2)
        bottom.addWidget(self.summary, 1)
        bottom.addWidget(buttons)
        layout = QVBoxLayout(self)
        layout.addLayout(columns, 1)
        layout.addLayout(bottom)

        for box in (
            self.lesion_values,
            self._propagated,
            self.predicted,
            self._skip_poor,
            self.deidentify,
        ):
            box.toggled.connect(self._refresh)
        for signal in (
            self.format.currentIndexChanged,
            self._scope.currentIndexChanged,
            self._every.valueChanged,
        ):
            signal.connect(self._refresh)
        self.sheet.filled.connect(self._enable)
        self.finished.connect(self.sheet.stop)
        self._refresh()

    def options(self) -> ExportOptions:
        only = self._scope.currentData()
        return ExportOptions(
            format=self.format.currentData(),
            lesion_values=self.lesion_values.isChecked(),
            propagated=self._propagated.isChecked(),
            predicted=self.predicted.isChecked(),
            every=self._every.value(),
            skip_poor=self._skip_poor.isChecked(),
            deidentify=self.deidentify.isChecked(),
            recordings=(only,) if only else None,
        )

    def accept(self) -> None:
        """The dialog stays if the export fails or is cancelled."""
        if not self._space.busy:
            self._space.act(self._export)

    async def _export(self) -> None:
        out = Path(self.folder.text().strip()).expanduser()
        done = await export_project(self._space, out, self.options())
        self.done(QDialog.DialogCode.Accepted)
        text = f"Exported {counted(done.frames, 'frame')} to {out}"
        tell(self._window, text, QMessageBox.Icon.Information)

    def _browse(self) -> None:
        if name := QFileDialog.getExistingDirectory(
            self, "Export to", str(Path(self.folder.text()).parent)
        ):
            chosen = Path(name)
            self.folder.setText(
                str(unused_path(chosen / _FOLDER) if any(chosen.iterdir()) else chosen)
            )

    def _refresh(self) -> None:
        options = self.options()
        self.lesion_values.setEnabled(options.format == "png")
        self.loses.setText(options.loses)
        taken = replace(options, format="", lesion_values=False)
        if taken != self._on_sheet:
            self._on_sheet, counts = taken, count_frames(self._project, options)
            self._total = sum(counts.values())
            self.summary.setText(
                f"{counted(self._total, 'frame')} from {len(counts):,} of the project's recordings"
                if counts
                else "No frame has been checked yet, so there is nothing to export."
            )
            self.sheet.fill(self._project, list(counts) if options.deidentify else [], options)
        self._sheet_note.setText(
            "Check that no name, date or number is left. Double-click a frame to enlarge it."
            if options.deidentify
            else "Frames, names and notes go out as they are, and may identify a patient."
        )
        self._enable()

    def _enable(self) -> None:
        self.confirm.setEnabled(
            self._total > 0 and (self.sheet.complete or not self.deidentify.isChecked())
        )

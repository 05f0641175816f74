"""The export dialog."""

from functools import partial
from pathlib import Path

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
from polypstudio.exchange.options import FORMATS, ExportOptions
from polypstudio.formatting import counted
from polypstudio.ui.dialogs.blanking_panel import BlankingPanel, LayoutList
from polypstudio.ui.dialogs.messages import confirm_buttons, tell
from polypstudio.ui.theme import label, named
from polypstudio.workspace.blanking.preview import BlankingPreview
from polypstudio.workspace.outputs import export_project
from polypstudio.workspace.workspace import Workspace

_FOLDER = "polypstudio-export"
_SIZE = 1280, 820
_OPTIONS_WIDTH = 380
_MOST_WARNINGS = 8


class ExportDialog(QDialog):
    """The export's options, beside the check of what de-identification leaves."""

    def __init__(self, window: QWidget, space: Workspace) -> None:
        super().__init__(window)
        self.setWindowTitle("Export")
        room = window.screen().availableSize()
        self.resize(min(_SIZE[0], room.width() - 40), min(_SIZE[1], room.height() - 60))
        self._window, self._space = window, space
        project = space.require_project().project
        self.preview = BlankingPreview(project, space.runner, partial(tell, window))
        self.layouts, self.panel = LayoutList(self.preview), BlankingPanel(space, self.preview)

        self.format, self._scope = QComboBox(), QComboBox()
        for name, about in FORMATS.items():
            self.format.addItem(about.title, name)
        self._scope.addItem("The whole project", None)
        if space.current is not None:
            self._scope.addItem("Only this recording", space.current.row.uuid)
        self.lesion_values = QCheckBox("One mask value for each lesion")
        self._propagated = QCheckBox("Add propagated frames, marked as such")
        self.predicted = QCheckBox("Add the model's unchecked masks, marked as such")
        for unchecked in (self._propagated, self.predicted):
            unchecked.setEnabled(space.reader.sees_model)
        self._skip_poor = QCheckBox("Leave out stretches marked as poor")
        self._every = QSpinBox(minimum=1, maximum=100_000)
        self._every.setKeyboardTracking(False)
        self.deidentify = QCheckBox("De-identify")
        self.deidentify.setChecked(True)
        self.out_of_body = QCheckBox("Keep out-of-body frames, which can show faces")
        self.folder = named(QLineEdit(str(unused_path(Path.home() / _FOLDER))), "Folder")
        self.loses, self._effect = label(role="warning", wrap=True), label(role="muted", wrap=True)
        self.typed, self.summary = label(role="warning", wrap=True), label(wrap=True)
        buttons = confirm_buttons(self, "Export")
        self.confirm = buttons.button(QDialogButtonBox.StandardButton.Ok)
        self._arrange(buttons)

        for box in (
            self.lesion_values,
            self._propagated,
            self.predicted,
            self._skip_poor,
            self.deidentify,
            self.out_of_body,
        ):
            box.toggled.connect(self._choose)
        self.format.currentIndexChanged.connect(self._choose)
        self._scope.currentIndexChanged.connect(self._choose)
        self._every.valueChanged.connect(self._choose)
        self.preview.changed.connect(self._refresh)
        self.finished.connect(lambda: self.preview.stop())
        self._choose()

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
            out_of_body=self.out_of_body.isChecked(),
            recordings=(only,) if only else None,
        )

    def accept(self) -> None:
        """The dialog stays if the export fails or is cancelled."""
        if not self._space.busy and self.preview.review.may_export:
            self._space.act(self._export)

    async def _export(self) -> None:
        out = Path(self.folder.text().strip()).expanduser()
        done = await export_project(self._space, out, self.options(), self.preview.searches)
        self.done(QDialog.DialogCode.Accepted)
        lines = done.warnings()
        if len(lines) > _MOST_WARNINGS:
            lines[_MOST_WARNINGS:] = [f"And {len(lines) - _MOST_WARNINGS:,} more like these."]
        text = "\n\n".join([f"Exported {counted(done.frames, 'frame')} to {out}", *lines])
        tell(self._window, text, QMessageBox.Icon.Information)

    def _arrange(self, buttons: QDialogButtonBox) -> None:
        browse = QPushButton("Choose…", autoDefault=False)
        browse.clicked.connect(self._browse)
        place = QHBoxLayout()
        place.addWidget(self.folder)
        place.addWidget(browse)
        form = QFormLayout()
        form.addRow("New folder", place)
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
        form.addRow(self._effect)
        form.addRow(self.out_of_body)
        form.addRow(self.typed)
        side = QWidget()
        side.setFixedWidth(_OPTIONS_WIDTH)
        left = QVBoxLayout(side)
        left.setContentsMargins(0, 0, 0, 0)
        left.addLayout(form)
        left.addWidget(self.layouts, 1)
        columns, bottom = QHBoxLayout(), QHBoxLayout()
        columns.setSpacing(14)
        columns.addWidget(side)
        columns.addWidget(self.panel, 1)
        bottom.addWidget(self.summary, 1)
        bottom.addWidget(buttons)
        layout = QVBoxLayout(self)
        layout.addLayout(columns, 1)
        layout.addLayout(bottom)

    def _browse(self) -> None:
        start = str(Path(self.folder.text()).parent)
        if name := QFileDialog.getExistingDirectory(self, "Export to", start):
            chosen = Path(name)
            self.folder.setText(
                str(unused_path(chosen / _FOLDER) if any(chosen.iterdir()) else chosen)
            )

    def _choose(self) -> None:
        options = self.options()
        self.lesion_values.setEnabled(options.format == "png")
        self.out_of_body.setEnabled(options.deidentify)
        self.loses.setText(options.loses)
        self._effect.setText(
            "Blanks lettering and all outside the endoscope's outline, drops notes and paths, and "
            "gives recordings, patients and reviewers pseudonyms."
            if options.deidentify
            else "Frames, names and notes go out as they are, and may identify a patient."
        )
        self.preview.choose(options)
        self.typed.setText(self.preview.review.typed_warning)
        for note in (self.loses, self.typed):
            note.setVisible(bool(note.text()))

    def _refresh(self) -> None:
        review = self.preview.review
        self.layouts.refresh()
        self.panel.refresh()
        for part in (self.layouts, self.panel):
            part.setEnabled(bool(review.layouts))
        self.summary.setText(review.summary())
        self.confirm.setEnabled(review.may_export)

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
from polypstudio.exchange.counts import count_splits
from polypstudio.exchange.export import split_problem
from polypstudio.exchange.options import CLASS_FORMATS, FLAT_FORMATS, FORMATS, ExportOptions
from polypstudio.exchange.records import class_fields
from polypstudio.formatting import counted
from polypstudio.ui.dialogs.blanking_panel import BlankingPanel, LayoutList
from polypstudio.ui.dialogs.export_counts import CountsTable
from polypstudio.ui.dialogs.messages import confirm_buttons, tell
from polypstudio.ui.widgets import label, named, set_role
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
        self._window, self._space, self._split_problem = window, space, ""
        project = space.require_project().project
        self.preview = BlankingPreview(project, space.runner, partial(tell, window))
        self.layouts, self.panel = LayoutList(self.preview), BlankingPanel(space, self.preview)

        self.format, self._scope = QComboBox(), QComboBox()
        for name, about in FORMATS.items():
            self.format.addItem(about.title, name)
        self.classes = QComboBox()
        self.classes.addItem("Polyp only", "")
        for field, title in class_fields(project).items():
            self.classes.addItem(title, field)
        self._scope.addItem("The whole project", None)
        if space.current is not None:
            self._scope.addItem("Only this recording", space.current.row.uuid)
        self.lesion_values = QCheckBox("One mask value for each lesion")
        self.flat = QCheckBox("One folder, with unique names")
        self.crop = QCheckBox("Crop to the field of view")
        self._propagated = QCheckBox("Add propagated frames, marked as such")
        self.predicted = QCheckBox("Add the model's unchecked masks, marked as such")
        self.negatives = QCheckBox("Add rejected findings' frames, marked as such")
        self.negatives.setToolTip("Hard negatives: they have no mask, and were not checked singly.")
        for unchecked in (self._propagated, self.predicted, self.negatives):
            unchecked.setEnabled(space.reader.sees_model)
        self._skip_poor = QCheckBox("Leave out stretches marked as poor")
        self._every = QSpinBox(minimum=1, maximum=100_000)
        self._every.setKeyboardTracking(False)
        self.deidentify = QCheckBox("De-identify")
        self.deidentify.setChecked(True)
        self.out_of_body = QCheckBox("Keep out-of-body frames, which can show faces")
        self.folder = named(QLineEdit(), "Folder")
        self.counts = CountsTable()
        self.loses, self._effect = label(role="warning", wrap=True), label(role="muted", wrap=True)
        self.typed, self.summary = label(role="warning", wrap=True), label(wrap=True)
        buttons = confirm_buttons(self, "Export")
        self.confirm = buttons.button(QDialogButtonBox.StandardButton.Ok)
        self._arrange(buttons)

        # The two choices about privacy are not among these: they start safe every time.
        self._remembered = {
            "lesion_values": self.lesion_values,
            "flat": self.flat,
            "crop": self.crop,
            "propagated": self._propagated,
            "predicted": self.predicted,
            "rejected": self.negatives,
            "skip_poor": self._skip_poor,
        }
        self._restore()
        for box in (*self._remembered.values(), self.deidentify, self.out_of_body):
            box.toggled.connect(self._choose)
        for choice in (self.format, self.classes, self._scope):
            choice.currentIndexChanged.connect(self._choose)
        self._every.valueChanged.connect(self._choose)
        self.preview.changed.connect(self._refresh)
        self.finished.connect(lambda: self.preview.stop())
        self.finished.connect(self._remember)
        self._choose()

    def options(self) -> ExportOptions:
        only = self._scope.currentData()
        kind = self.format.currentData()
        return ExportOptions(
            format=kind,
            flat=self.flat.isChecked() and kind in FLAT_FORMATS,
            crop=self.crop.isChecked(),
            classes=self.classes.currentData() if kind in CLASS_FORMATS else "",
            lesion_values=self.lesion_values.isChecked(),
            propagated=self._propagated.isChecked(),
            predicted=self.predicted.isChecked(),
            rejected=self.negatives.isChecked(),
            every=self._every.value(),
            skip_poor=self._skip_poor.isChecked(),
            deidentify=self.deidentify.isChecked(),
            out_of_body=self.out_of_body.isChecked(),
            recordings=(only,) if only else None,
        )

    def accept(self) -> None:
        """The dialog stays if the export fails or is cancelled."""
        if not self._space.busy and self.confirm.isEnabled():
            self._space.act(self._export)

    async def _export(self) -> None:
        out = Path(self.folder.text().strip()).expanduser()
        done = await export_project(self._space, out, self.options(), self.preview.searches)
        self._space.settings.update(export_folder=out.parent)
        self.done(QDialog.DialogCode.Accepted)
        lines = done.warnings()
        if len(lines) > _MOST_WARNINGS:
            lines[_MOST_WARNINGS:] = [f"And {len(lines) - _MOST_WARNINGS:,} more like these."]
        text = "\n\n".join([f"Exported {counted(done.frames, 'frame')} to {out}", *lines])
        tell(self._window, text, QMessageBox.Icon.Information)

    def _restore(self) -> None:
        saved = self._space.settings.values
        for choice, data in (
            (self.format, saved.export_format),
            (self.classes, saved.export_classes),
        ):
            choice.setCurrentIndex(max(0, choice.findData(data)))
        self._every.setValue(saved.export_every)
        ticked = set(saved.export_ticked.split())
        for name, box in self._remembered.items():
            box.setChecked(name in ticked and box.isEnabled())
        self._withheld = ticked & {n for n, box in self._remembered.items() if not box.isEnabled()}
        """What blind mode has unticked, and is still remembered."""
        last = saved.export_folder
        place = last if last and last.is_dir() else Path.home()
        self.folder.setText(str(unused_path(place / _FOLDER)))

    def _remember(self) -> None:
        ticked = {name for name, box in self._remembered.items() if box.isChecked()}
        self._space.settings.update(
            export_format=self.format.currentData(),
            export_classes=self.classes.currentData(),
            export_every=self._every.value(),
            export_ticked=" ".join(sorted(ticked | self._withheld)),
        )

    def _arrange(self, buttons: QDialogButtonBox) -> None:
        browse = QPushButton("Choose…", autoDefault=False)
        browse.clicked.connect(self._browse)
        place = QHBoxLayout()
        place.addWidget(self.folder)
        place.addWidget(browse)
        form = QFormLayout()
        form.addRow("New folder", place)
        form.addRow("Format", self.format)
        form.addRow("Classes", self.classes)
        form.addRow(self.lesion_values)
        form.addRow(self.loses)
        form.addRow(self.flat)
        form.addRow(self.crop)
        form.addRow("Recordings", self._scope)
        form.addRow(label("Frames that a person checked are always taken.", "muted"))
        form.addRow(self._propagated)
        form.addRow(self.predicted)
        form.addRow(self.negatives)
        form.addRow(self._skip_poor)
        form.addRow("Take one frame in", self._every)
        form.addRow(self.deidentify)
        form.addRow(self._effect)
        form.addRow(self.out_of_body)
        form.addRow(self.typed)
        self._form = form
        side = QWidget()
        side.setFixedWidth(_OPTIONS_WIDTH)
        left = QVBoxLayout(side)
        left.setContentsMargins(0, 0, 0, 0)
        left.addLayout(form)
        left.addWidget(self.layouts, 1)
        columns, right, bottom = QHBoxLayout(), QVBoxLayout(), QHBoxLayout()
        right.addWidget(self.panel, 1)
        right.addWidget(self.counts)
        columns.setSpacing(14)
        columns.addWidget(side)
        columns.addLayout(right, 1)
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
        self._form.setRowVisible(self.lesion_values, options.format == "png")
        self._form.setRowVisible(self.classes, options.format in CLASS_FORMATS)
        self._form.setRowVisible(self.flat, options.format in FLAT_FORMATS)
        self.out_of_body.setEnabled(options.deidentify)
        self.loses.setText(options.loses)
        self._effect.setText(
            "Blanks lettering and all outside the endoscope's outline, drops notes and paths, and "
            "gives recordings, patients and reviewers pseudonyms."
            if options.deidentify
            else "Frames, names and notes go out as they are, and may identify a patient."
        )
        self.preview.choose(options)
        review = self.preview.review
        rows = (row for row in review.project.recordings() if len(review.frames.get(row.uuid, ())))
        self._split_problem = split_problem(review.project, rows)
        self._refresh()
        self.counts.display(count_splits(review.project, review.frames, options), options)
        self.typed.setText(review.typed_warning)
        for note in (self.loses, self.typed):
            note.setVisible(bool(note.text()))

    def _refresh(self) -> None:
        review = self.preview.review
        self.layouts.refresh()
        self.panel.refresh()
        for part in (self.layouts, self.panel):
            part.setEnabled(bool(review.layouts))
        advice = f"{self._split_problem} Correct that in the worklist, and then export."
        self.summary.setText(advice if self._split_problem else review.summary())
        set_role(self.summary, "" if review.may_export and not self._split_problem else "warning")
        self.confirm.setEnabled(review.may_export and not self._split_problem)

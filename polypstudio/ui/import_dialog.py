"""Importing masks: choose them, see what matched and what did not, and only then write."""

from functools import partial
from pathlib import Path

from PySide6.QtWidgets import (
    QCheckBox,
    QDialog,
    QDialogButtonBox,
    QFileDialog,
    QHBoxLayout,
    QPlainTextEdit,
    QPushButton,
    QVBoxLayout,
)

from polypstudio.exchange.importing import ImportPlan, import_change, plan_import
from polypstudio.ui.dialogs import confirm_buttons, reporting, run_task
from polypstudio.ui.review import Review
from polypstudio.ui.theme import label, named

_LISTED = 2000


class ImportDialog(QDialog):
    def __init__(self, review: Review) -> None:
        super().__init__(review.workspace.window)
        self.setWindowTitle("Import masks")
        self.resize(720, 420)
        self._review, self._desk = review, review.context()
        self._path: Path | None = None
        self._plan: ImportPlan | None = None
        folder, file = (
            QPushButton("A folder of masks, or an export…"),
            QPushButton("A COCO or HDF5 file…"),
        )
        folder.clicked.connect(
            lambda: self.examine(QFileDialog.getExistingDirectory(self, "Masks"))
        )
        kinds = "Masks (*.json *.h5 *.hdf5 *.png);;All files (*)"
        file.clicked.connect(
            lambda: self.examine(QFileDialog.getOpenFileName(self, "Masks", "", kinds)[0])
        )
        self._from_one = QCheckBox("The numbers in the masks' names count frames from 1, not 0")
        self._from_one.toggled.connect(lambda: self.examine(str(self._path or "")))
        self.report = named(QPlainTextEdit(readOnly=True), "What matched")
        self.report.setPlaceholderText("Nothing is written until you have seen what matches.")
        self.skip, self.overwrite = QCheckBox("Skip"), QCheckBox("Overwrite")
        self.skip.hide()
        self.overwrite.hide()
        self.skip.toggled.connect(self._enable)
        buttons = confirm_buttons(self, "Import")
        self.confirm = buttons.button(QDialogButtonBox.StandardButton.Ok)
        choices = QHBoxLayout()
        choices.addWidget(folder)
        choices.addWidget(file)
        layout = QVBoxLayout(self)
        name = self._desk.row.name
        about = f"Masks for {name}. They count as approved, and an empty one as “no polyp”."
        layout.addWidget(label(about, wrap=True))
        layout.addLayout(choices)
        for widget in (self._from_one, self.report, self.skip, self.overwrite, buttons):
            layout.addWidget(widget)
        self._enable()

    def examine(self, name: str) -> None:
        if not name:
            return
        context, self._path, self._plan = self._desk, Path(name), None
        with reporting(self):
            work = partial(
                plan_import,
                context.project,
                context.row,
                context.recording,
                self._path,
                int(self._from_one.isChecked()),
            )
            self._plan = run_task(self, f"Reading {self._path.name}", work)
        plan, lines = self._plan, []
        if plan is not None:
            lines = [
                f"{len(plan.frames) + plan.unchanged:,} masks match a frame, by {plan.rule}.",
                *plan.source.notes,
            ]
            if plan.unchanged:
                lines.append(f"{plan.unchanged:,} of them are in the project already.")
            if plan.problems:
                lines += ["", f"{len(plan.problems):,} cannot be used:", *plan.problems[:_LISTED]]
            self.skip.setText(f"Go on without those {len(plan.problems):,}")
            self.overwrite.setText(
                f"Replace {len(plan.conflicts):,} frames that are already checked and differ"
            )
        self.report.setPlainText("\n".join(lines))
        for box, needed in (
            (self.skip, plan and plan.problems),
            (self.overwrite, plan and plan.conflicts),
        ):
            box.setChecked(False)
            box.setVisible(bool(needed))
        self._enable()

    def accept(self) -> None:
        plan, context, overwrite = self._plan, self._desk, self.overwrite.isChecked()
        assert plan is not None
        with reporting(self):
            change = run_task(
                self,
                "Importing",
                lambda _: import_change(
                    context.project, plan, context.reviewer, overwrite=overwrite
                ),
            )
            if self._review.workspace.do(change) and change.frame is not None:
                self._review.playback.seek(change.frame)
            super().accept()

    def _enable(self) -> None:
        plan = self._plan
        self.confirm.setEnabled(
            bool(plan and plan.frames and (self.skip.isChecked() or not plan.problems))
        )

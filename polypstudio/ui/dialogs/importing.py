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
    QWidget,
)

from polypstudio.exchange.importing.choices import ImportChoices
from polypstudio.exchange.importing.plan import ImportPlan, import_change, plan_import
from polypstudio.ui.dialogs.messages import confirm_buttons
from polypstudio.ui.theme import label, named
from polypstudio.workspace.workspace import Workspace

_LISTED = 2000


class ImportDialog(QDialog):
    """Shows what a set of masks would do to the recording in view, and then imports it."""

    def __init__(self, window: QWidget, space: Workspace) -> None:
        super().__init__(window)
        self.setWindowTitle("Import masks")
        self.resize(720, 420)
        self._space, self._context = space, space.selection.context()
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
        name = self._context.row.name
        about = f"Masks for {name}. They count as approved, and an empty one as “no polyp”."
        layout.addWidget(label(about, wrap=True))
        layout.addLayout(choices)
        for widget in (self._from_one, self.report, self.skip, self.overwrite, buttons):
            layout.addWidget(widget)
        self._enable()

    def examine(self, name: str) -> None:
        if name:
            self._space.act(partial(self._read, Path(name)))
            self._space.act(self._show_plan)

    async def _read(self, path: Path) -> None:
        context, self._path, self._plan = self._context, path, None
        first = ImportChoices(first_frame=int(self._from_one.isChecked()))
        work = partial(plan_import, context.project, context.row, context.recording, path, first)
        self._plan = await self._space.run(f"Reading {path.name}", work)

    def _show_plan(self) -> None:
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
        if not self._space.busy:
            self._space.act(self._import)

    async def _import(self) -> None:
        plan, context, overwrite = self._plan, self._context, self.overwrite.isChecked()
        assert plan is not None
        change = await self._space.run(
            "Importing",
            lambda _: import_change(context.project, plan, context.reviewer, overwrite=overwrite),
        )
        if await self._space.do(change) and change.frame is not None:
            self._space.playback.seek(change.frame)
        self.done(QDialog.DialogCode.Accepted)

    def _enable(self) -> None:
        plan = self._plan
        self.confirm.setEnabled(
            bool(plan and plan.frames and (self.skip.isChecked() or not plan.problems))
        )

"""A recording's name, patient code and split."""

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QComboBox, QDialog, QFormLayout, QLineEdit

from polypstudio.editing import recordings
from polypstudio.project.names import pseudonym
from polypstudio.project.rows import SPLITS
from polypstudio.ui.dialogs import confirm_buttons
from polypstudio.ui.theme import label
from polypstudio.ui.workspace import Workspace


def edit_details(workspace: Workspace) -> None:
    project, row, analysed = workspace.project, workspace.row, workspace.playback.analysed
    assert project is not None and row is not None and analysed is not None
    dialog = QDialog(workspace.window)
    dialog.setWindowTitle("Recording")
    dialog.setMinimumWidth(460)
    name, patient, split = QLineEdit(row.name), QLineEdit(row.patient), QComboBox()
    split.addItems(["", *SPLITS])
    split.setCurrentText(row.split)
    form = QFormLayout(dialog)
    form.addRow("Name", name)
    form.addRow("Patient code", patient)
    form.addRow("Split", split)
    aliases = pseudonym(project, "recording", row.uuid), pseudonym(project, "patient", row.patient)
    rate = analysed.recording.frame_rate
    for title, text in {
        "Frames": f"{row.frame_count:,} of {row.width}×{row.height}, {rate:.4g} a second",
        "Pseudonyms": ", ".join(filter(None, aliases)),
        "File": str(analysed.recording.path),
        "Project": str(project.path),
    }.items():
        fact = label(text, "muted", wrap=True)
        fact.setTextInteractionFlags(Qt.TextInteractionFlag.TextSelectableByMouse)
        form.addRow(title, fact)
    form.addRow(confirm_buttons(dialog, "Save"))
    if dialog.exec():
        workspace.do(
            recordings.describe(project, row, name.text(), patient.text(), split.currentText())
        )
    dialog.deleteLater()

"""The dialog for a recording's details."""

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QComboBox, QDialog, QFormLayout, QLineEdit, QWidget

from polypstudio.editing import recordings
from polypstudio.project.names import pseudonym
from polypstudio.project.rows import SPLITS
from polypstudio.ui.dialogs.messages import confirm_buttons
from polypstudio.ui.theme import label
from polypstudio.workspace.workspace import Workspace


class DetailsDialog(QDialog):
    """Edits a recording's name, patient code and split, and says where its files are."""

    def __init__(self, window: QWidget, space: Workspace) -> None:
        super().__init__(window)
        self.setWindowTitle("Recording")
        self.setMinimumWidth(460)
        self._space, current = space, space.require_recording()
        project, row, rate = current.project, current.row, current.recording.frame_rate
        self._name, self._patient = QLineEdit(row.name), QLineEdit(row.patient)
        self._split = QComboBox()
        for split in ("", *SPLITS):
            self._split.addItem(split, split)
        self._split.setCurrentIndex(self._split.findData(row.split))
        form = QFormLayout(self)
        form.addRow("Name", self._name)
        form.addRow("Patient code", self._patient)
        form.addRow("Split", self._split)
        aliases = (
            pseudonym(project, "recording", row.uuid),
            pseudonym(project, "patient", row.patient),
        )
        for title, text in {
            "Frames": f"{row.frame_count:,} of {row.width}×{row.height}, {rate:.4g} a second",
            "Pseudonyms": ", ".join(filter(None, aliases)),
            "File": str(current.recording.path),
            "Project": str(project.path),
        }.items():
            fact = label(text, "muted", wrap=True)
            fact.setTextInteractionFlags(Qt.TextInteractionFlag.TextSelectableByMouse)
            form.addRow(title, fact)
        form.addRow(confirm_buttons(self, "Save"))
        self.accepted.connect(lambda: space.act(self._save))

    async def _save(self) -> None:
        current = self._space.require_recording()
        details = self._name.text(), self._patient.text(), self._split.currentData()
        await self._space.do(recordings.describe(current.project, current.row, *details))

"""The dialog for a recording's details."""

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QComboBox, QDialog, QFormLayout, QLineEdit, QSpinBox, QWidget

from polypstudio.editing import recordings
from polypstudio.project.names import pseudonym
from polypstudio.project.rows import SPLITS
from polypstudio.ui.dialogs.messages import confirm_buttons
from polypstudio.ui.widgets import label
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
        files = [one.uuid for one in project.procedure_recordings(row.procedure)]
        self._place = QSpinBox(minimum=1, maximum=len(files), suffix=f" of {len(files)}")
        self._place.setValue(files.index(row.uuid) + 1)
        form.addRow("Place in its procedure", self._place)
        form.setRowVisible(self._place, len(files) > 1)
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
        place = self._place.value() - 1
        await self._space.do(recordings.describe(current.project, current.row, *details, place))

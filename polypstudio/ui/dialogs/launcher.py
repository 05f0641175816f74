"""Opens each dialog. The larger ones are imported on first use, for a quicker start."""

from pathlib import Path
from typing import TYPE_CHECKING

from PySide6.QtWidgets import QDialog, QFileDialog, QInputDialog, QWidget

from polypstudio.project.database import SUFFIX
from polypstudio.ui.dialogs.details import DetailsDialog
from polypstudio.ui.dialogs.lesion_table import LesionTable
from polypstudio.ui.dialogs.look_alikes import LookAlikeDialog
from polypstudio.workspace.findings.look_alikes import LookAlikeGroup
from polypstudio.workspace.folders.videos import VIDEO_SUFFIXES
from polypstudio.workspace.outputs import choose_report, write_report
from polypstudio.workspace.workspace import Workspace

if TYPE_CHECKING:
    from polypstudio.ui.dialogs.adapt import AdaptDialog

_VIDEOS = " ".join(f"*.{suffix}" for suffix in sorted(VIDEO_SUFFIXES))


class Dialogs:
    """The handlers of the actions that begin with a dialog."""

    def __init__(self, window: QWidget, space: Workspace) -> None:
        self._window, self._space = window, space
        self.adapt_dialog: AdaptDialog | None = None
        self._table: LesionTable | None = None
        space.adaptation.ended.connect(self._announce_adaptation)
        space.adaptation.suggested.connect(self._offer_checks)
        space.adaptation.checks.finished.connect(self.adapt)
        space.project_changed.connect(self._hide_in_blind_mode)
        space.look_alikes.opened.connect(self._compare)

    # Files and folders

    async def open_file(self) -> None:
        kinds = (
            f"Recordings and projects ({_VIDEOS} *{SUFFIX});;Projects (*{SUFFIX});;All files (*)"
        )
        name, _ = QFileDialog.getOpenFileName(self._window, "Open", self._start_folder(), kinds)
        if name:
            await self._space.opening.open(Path(name))

    async def open_folder(self) -> None:
        if folder := self._folder("Open a folder of images"):
            await self._space.opening.open(folder)

    async def add_files(self) -> None:
        title, kinds = "Add recordings", f"Recordings ({_VIDEOS});;All files (*)"
        names, _ = QFileDialog.getOpenFileNames(self._window, title, self._start_folder(), kinds)
        if names:
            await self._space.opening.add([Path(name) for name in names])

    async def add_folder(self) -> None:
        if folder := self._folder("Add a folder of images or videos"):
            await self._space.opening.add([folder])

    async def import_predictions(self) -> None:
        if folder := self._folder("The folder that polypstudio segment --cache wrote"):
            await self._space.analysis.import_predictions(folder)

    def choose_sam(self) -> None:
        if folder := self._folder("The folder with SAM 2.1 tiny"):
            self._space.models.use_sam(folder)

    async def report(self) -> None:
        if (chosen := await choose_report(self._space)) is None:
            return
        suggestion, deidentify = str(Path.home() / chosen[0]), chosen[1]
        title, kinds = "Save the report", "Web pages (*.html)"
        if name := QFileDialog.getSaveFileName(self._window, title, suggestion, kinds)[0]:
            await write_report(self._space, Path(name), deidentify)

    # The program's own dialogs

    def go_to_frame(self) -> None:
        dialog, playback = QInputDialog(self._window), self._space.playback
        dialog.setWindowTitle("PolypStudio")
        dialog.setIntRange(0, self._space.require_recording().row.frame_count - 1)
        dialog.setLabelText(f"Go to frame, from 0 to {dialog.intMaximum():,}:")
        dialog.setIntValue(playback.index)
        dialog.intValueSelected.connect(playback.seek)
        self.show(dialog)

    def details(self) -> None:
        self.show(DetailsDialog(self._window, self._space))

    def import_masks(self) -> None:
        from polypstudio.ui.dialogs.importing import ImportDialog

        self._space.playback.pause()
        self._space.outlining.stop()  # the import is planned against the frames as they are now
        self.show(ImportDialog(self._window, self._space))

    def export(self) -> None:
        from polypstudio.ui.dialogs.export import ExportDialog

        self._space.playback.pause()
        self.show(ExportDialog(self._window, self._space))

    def models(self) -> None:
        from polypstudio.ui.dialogs.models import ModelsDialog

        self.show(ModelsDialog(self._window, self._space))

    def settings(self) -> None:
        from polypstudio.ui.dialogs.settings import SettingsDialog

        self.show(SettingsDialog(self._window, self._space))

    def adapt(self) -> None:
        from polypstudio.ui.dialogs.adapt import AdaptDialog

        self.adapt_dialog = self.adapt_dialog or AdaptDialog(self._window, self._space)
        self.adapt_dialog.present()

    def _compare(self, comparison: LookAlikeGroup) -> None:
        self.show(LookAlikeDialog(self._window, self._space, comparison))

    def lesion_table(self) -> None:
        self._table = self._table or LesionTable(self._window, self._space)
        self._table.present()

    def show(self, dialog: QDialog) -> None:
        """Open a modal dialog. It is deleted once it has closed and its commands have ended."""
        dialog.finished.connect(lambda: self._space.act(dialog.deleteLater, mid_edit=True))
        dialog.open()

    def _folder(self, title: str) -> Path | None:
        name = QFileDialog.getExistingDirectory(self._window, title, self._start_folder())
        return Path(name) if name else None

    def _start_folder(self) -> str:
        return str(self._space.opening.last_folder)

    def _announce_adaptation(self) -> None:
        """No dialog comes up unasked, since it would take the keys from someone who is drawing."""
        if not self._shows_adapt():
            self._send_to_adapt("Adapting has ended. Press Adapt to see the result.")

    def _offer_checks(self) -> None:
        if self.adapt_dialog is not None and self.adapt_dialog.isVisible():
            self._space.act(self.adapt_dialog.check_frames)
        else:
            self._send_to_adapt("The frames to check are ready. Press Adapt to see them.")

    def _shows_adapt(self) -> bool:
        return self.adapt_dialog is not None and self.adapt_dialog.isVisible()

    def _send_to_adapt(self, text: str) -> None:
        self._space.notice.emit(text, lambda: not self._shows_adapt())

    def _hide_in_blind_mode(self) -> None:
        for dialog in (self.adapt_dialog, self._table):
            if dialog is not None and not self._space.reader.sees_model:
                dialog.hide()

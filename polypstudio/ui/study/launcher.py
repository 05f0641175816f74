"""Opens each of a study's dialogs."""

from collections.abc import Callable, Sequence
from pathlib import Path

from PySide6.QtCore import QUrl
from PySide6.QtGui import QDesktopServices
from PySide6.QtWidgets import QDialog, QFileDialog, QWidget

from polypstudio.study.grouping import Group
from polypstudio.ui.study.grouping import GroupingDialog
from polypstudio.ui.study.protocol import ProtocolDialog
from polypstudio.ui.study.readings import AgreementDialog, ReadingCopyDialog
from polypstudio.ui.study.split import SplitDialog
from polypstudio.ui.study.table_preview import TablePreview
from polypstudio.workspace.study import commands
from polypstudio.workspace.workspace import Workspace


class StudyDialogs:
    """The handlers of the study's actions that begin or end with a dialog."""

    def __init__(self, window: QWidget, space: Workspace, show: Callable[[QDialog], None]) -> None:
        self._window, self._space, self._show = window, space, show
        space.study.worklist.groups_proposed.connect(self._confirm_groups)

    async def read_table(self) -> None:
        folder = str(self._space.require_project().project.path.parent)
        kinds = "Tables (*.csv *.tsv *.txt *.xlsx);;All files (*)"
        if name := QFileDialog.getOpenFileName(self._window, "Read a table", folder, kinds)[0]:
            plan = await commands.preview_table(self._space, Path(name))
            self._show(TablePreview(self._window, self._space, Path(name).name, plan))

    def split(self) -> None:
        self._show(SplitDialog(self._window, self._space))

    def protocol(self) -> None:
        self._show(ProtocolDialog(self._window, self._space))

    def reading_copy(self) -> None:
        self._show(ReadingCopyDialog(self._window, self._space))

    async def take_in_reading(self) -> None:
        if await commands.take_in_reading(self._space):
            await self.agreement()

    async def agreement(self) -> None:
        comparison = await commands.compare_readings(self._space)
        self._show(AgreementDialog(self._window, self._space, comparison))

    async def results(self) -> None:
        if page := await commands.write_results(self._space):
            QDesktopServices.openUrl(QUrl.fromLocalFile(page))

    def _confirm_groups(self, groups: Sequence[Group]) -> None:
        self._show(GroupingDialog(self._window, self._space, groups))

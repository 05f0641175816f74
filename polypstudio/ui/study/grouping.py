"""The dialog in which the user confirms which files are parts of one procedure."""

from collections.abc import Sequence

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QDialog, QTreeWidget, QTreeWidgetItem, QVBoxLayout, QWidget

from polypstudio.study.grouping import Group
from polypstudio.ui.dialogs.messages import confirm_buttons
from polypstudio.ui.widgets import label, named
from polypstudio.workspace.workspace import Workspace

_QUESTION = (
    "Are these files parts of one procedure each? Joined files play in the order shown and share "
    "their lesions, so a polyp that is in two of them counts once."
)


class GroupingDialog(QDialog):
    """A tick and a name for each proposed procedure, over its files."""

    def __init__(self, window: QWidget, space: Workspace, groups: Sequence[Group]) -> None:
        super().__init__(window)
        self.setWindowTitle("Group files into procedures")
        self.resize(520, 420)
        self._space = space
        self.tree = named(QTreeWidget(), "Procedures")
        self.tree.setHeaderHidden(True)
        self._items = [(QTreeWidgetItem(self.tree, [group.name]), group) for group in groups]
        bold = self.font()
        bold.setBold(True)
        for item, group in self._items:
            item.setFlags(item.flags() | Qt.ItemFlag.ItemIsEditable)
            item.setFont(0, bold)
            item.setCheckState(0, Qt.CheckState.Checked)
            for row in (row for part in group.parts for row in part.recordings):
                QTreeWidgetItem(item, [row.name])
        self.tree.expandAll()
        layout = QVBoxLayout(self)
        layout.addWidget(label(_QUESTION, wrap=True))
        layout.addWidget(self.tree)
        layout.addWidget(label("Double-click a procedure's name to change it.", "muted"))
        layout.addWidget(confirm_buttons(self, "Join the ticked ones", "Keep them apart"))
        self.accepted.connect(lambda: space.act(self._join))

    async def _join(self) -> None:
        ticked = [
            Group(item.text(0).strip() or group.name, group.parts)
            for item, group in self._items
            if item.checkState(0) == Qt.CheckState.Checked
        ]
        await self._space.study.worklist.join_groups(ticked)

"""The dialog that shows what a table would change, before anything is written."""

from collections.abc import Sequence
from functools import partial

from PySide6.QtWidgets import (
    QDialog,
    QDialogButtonBox,
    QTreeWidget,
    QTreeWidgetItem,
    QVBoxLayout,
    QWidget,
)

from polypstudio.study.tables.plan import TablePlan
from polypstudio.ui.dialogs.messages import confirm_buttons
from polypstudio.ui.widgets import label, named
from polypstudio.workspace.workspace import Workspace


class TablePreview(QDialog):
    """The changes, and under them the rows that did not match."""

    def __init__(self, window: QWidget, space: Workspace, name: str, plan: TablePlan) -> None:
        super().__init__(window)
        self.setWindowTitle("Read a table")
        self.resize(820, 520 if plan.differences and plan.problems else 360)
        layout = QVBoxLayout(self)
        layout.addWidget(label(f"{name}: {plan.summary()}", "verdict", wrap=True))
        for title, role, columns, lines in (
            (
                "What will change",
                "heading",
                ["Row", "For", "Field", "Now", "New"],
                plan.differences,
            ),
            ("What is not taken", "warning", ["Row", "Why"], plan.problems),
        ):
            if lines:
                layout.addWidget(label(title, role))
                layout.addWidget(named(_list(columns, lines), title), 1)
        for note in plan.notes:
            layout.addWidget(label(note, "warning", wrap=True))
        buttons = confirm_buttons(self, "Make the changes")
        buttons.button(QDialogButtonBox.StandardButton.Ok).setEnabled(bool(plan.differences))
        layout.addStretch()
        layout.addWidget(buttons)
        self.accepted.connect(lambda: space.act(partial(space.do, plan.change)))


def _list(columns: Sequence[str], lines: Sequence[Sequence[str]]) -> QTreeWidget:
    tree = QTreeWidget()
    tree.setRootIsDecorated(False)
    tree.setUniformRowHeights(True)
    tree.setHeaderLabels(columns)
    tree.addTopLevelItems([QTreeWidgetItem([*line]) for line in lines])
    tree.header().setMinimumSectionSize(90)
    for column in range(len(columns)):
        tree.resizeColumnToContents(column)
    return tree

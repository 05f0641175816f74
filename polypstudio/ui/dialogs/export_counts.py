"""The export dialog's table of what each split will hold."""

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QGridLayout, QLabel, QVBoxLayout, QWidget

from polypstudio.exchange.counts import ExportCounts
from polypstudio.exchange.options import ExportOptions
from polypstudio.formatting import counted
from polypstudio.ui.widgets import label


class CountsTable(QWidget):
    """The data card's counts, and what would surprise someone who trains on the export."""

    def __init__(self) -> None:
        super().__init__()
        self.cells: list[list[QLabel]] = []
        self.classes, self.warnings = label(wrap=True), label(role="warning", wrap=True)
        self._grid = QGridLayout()
        self._grid.setHorizontalSpacing(14)
        self._grid.setVerticalSpacing(1)
        self._grid.setAlignment(Qt.AlignmentFlag.AlignLeft)
        column = QVBoxLayout(self)
        column.setContentsMargins(0, 6, 0, 0)
        column.addLayout(self._grid)
        column.addWidget(self.classes)
        column.addWidget(self.warnings)

    def display(self, counts: ExportCounts, options: ExportOptions) -> None:
        for cell in (cell for row in self.cells for cell in row):
            self._grid.removeWidget(cell)
            cell.hide()
            cell.deleteLater()
        self.cells = [
            [label(text, "" if y else "muted") for text in row]
            for y, row in enumerate(counts.table())
        ]
        for y, row in enumerate(self.cells):
            for x, cell in enumerate(row):
                side = Qt.AlignmentFlag.AlignRight if x else Qt.AlignmentFlag.AlignLeft
                self._grid.addWidget(cell, y, x, side)
        classes = (
            f"{name} ({counted(sum(lesions.values()), 'lesion')})"
            for name, lesions in counts.classes.items()
        )
        self.classes.setText(f"Classes: {', '.join(classes)}." if options.classes else "")
        self.warnings.setText(" ".join(counts.warnings(options)))
        for note in (self.classes, self.warnings):
            note.setVisible(bool(note.text()))
        self.setVisible(bool(counts.splits))

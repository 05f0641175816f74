"""How a model compares with its parent: the advice, the figures and the pictures."""

from pathlib import Path

from PySide6.QtCore import QSize, Qt
from PySide6.QtGui import QIcon
from PySide6.QtWidgets import (
    QListWidget,
    QListWidgetItem,
    QTabWidget,
    QTreeWidget,
    QTreeWidgetItem,
    QVBoxLayout,
    QWidget,
)

from polypengine.adaptation.gallery import gallery_folder, read_gallery
from polypengine.adaptation.verdict import Verdict
from polypengine.models.header import read_header
from polypstudio.ui.dialogs.verdict_bars import VerdictBars
from polypstudio.ui.widgets import label, named

_GALLERIES = {
    "changed": (
        "Frames that changed most",
        "Before is on the left, and the new model on the right. A checked outline is yellow.",
        QSize(396, 196),
    ),
    "unfamiliar": (
        "Unfamiliar content",
        "Groups of things unlike all that the model first learnt from. Trust it less there.",
        QSize(396, 98),
    ),
}


class VerdictView(QWidget):
    """An adapted model's advice and bars, then tabs of pictures and details, then the next step."""

    def __init__(self) -> None:
        super().__init__()
        self.headline, self.basis = label(role="verdict", wrap=True), label(wrap=True)
        self.bars, self.next_step = VerdictBars(), label(wrap=True)
        self.figures = named(QTreeWidget(), "Figures")
        self.figures.setRootIsDecorated(False)
        self.figures.setHeaderLabels(["On the held-out frames", "Before", "New model", "Counted"])
        self.galleries: dict[str, QListWidget] = {}
        self._tabs = named(QTabWidget(), "Evidence")
        named(self._tabs.tabBar(), "Evidence")
        for kind, (title, note, size) in _GALLERIES.items():
            gallery = self.galleries[kind] = named(QListWidget(), title)
            gallery.setViewMode(QListWidget.ViewMode.IconMode)
            gallery.setMovement(QListWidget.Movement.Static)
            gallery.setResizeMode(QListWidget.ResizeMode.Adjust)
            gallery.setTextElideMode(Qt.TextElideMode.ElideMiddle)
            gallery.setIconSize(size)
            gallery.setSpacing(6)
            page = QWidget()
            column = QVBoxLayout(page)
            column.addWidget(label(note, "muted", wrap=True))
            column.addWidget(gallery)
            self._tabs.addTab(page, title)
        details = QWidget()
        column = QVBoxLayout(details)
        column.addWidget(self.basis)
        column.addWidget(self.figures)
        self._tabs.addTab(details, "Details")
        layout = QVBoxLayout(self)
        layout.setContentsMargins(0, 0, 0, 0)
        for widget in (self.headline, self.bars, self._tabs, self.next_step):
            layout.addWidget(widget, int(widget is self._tabs))

    def show_model(self, model: Path) -> bool:
        """Whether it is recommended."""
        verdict = Verdict.of(read_header(model))
        self.figures.clear()
        for gallery in self.galleries.values():
            gallery.clear()
        self._tabs.setEnabled(verdict is not None)
        self.headline.setText(
            verdict.headline if verdict else "A trained model, not an adapted one."
        )
        self.basis.setText(verdict.basis if verdict else "")
        self.bars.show_bars(verdict.bars if verdict else ())
        self.next_step.setText(f"Next: {verdict.next_step}" if verdict else "")
        self.next_step.setVisible(bool(verdict and verdict.next_step))
        for row in verdict.rows if verdict else ():
            cells = [row.name, f"{row.before:.3f}", f"{row.after:.3f}", str(row.frames)]
            QTreeWidgetItem(self.figures, cells)
        self.figures.resizeColumnToContents(0)
        for kind, file, caption in read_gallery(model):
            QListWidgetItem(QIcon(str(gallery_folder(model) / file)), caption, self.galleries[kind])
        for gallery in self.galleries.values():
            if verdict and not gallery.count():
                gallery.addItem("None")
        return verdict is not None and verdict.recommended

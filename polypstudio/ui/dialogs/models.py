"""The list of models: where each came from, how it was judged, and which is in use."""

from functools import partial
from pathlib import Path

from PySide6.QtCore import Qt
from PySide6.QtWidgets import (
    QDialog,
    QFileDialog,
    QHBoxLayout,
    QPushButton,
    QTreeWidget,
    QTreeWidgetItem,
    QVBoxLayout,
    QWidget,
)

from polypengine.adaptation.verdict import Verdict
from polypengine.shipped import MODEL, resource
from polypstudio.formatting import counted
from polypstudio.paths import models_folder
from polypstudio.predictions.models import SUFFIX, KnownModel, known_models
from polypstudio.ui.dialogs.verdict_view import VerdictView
from polypstudio.ui.widgets import label, named
from polypstudio.workspace.workspace import Workspace

_NOT_ADAPTED = (
    "This model has not been adapted. Each model that Adapt makes from your recordings is listed "
    "here, with the evidence for and against it."
)


class ModelsDialog(QDialog):
    """The models on this computer, from which one is put to use or deleted."""

    def __init__(self, window: QWidget, space: Workspace) -> None:
        super().__init__(window)
        self.setWindowTitle("Models")
        self.resize(900, min(720, self.screen().availableSize().height() - 50))
        self._space, self._models = space, list[KnownModel]()
        self.list = named(QTreeWidget(), "Models")
        self.list.setRootIsDecorated(False)
        self.list.setHeaderLabels(["Model", "Parent", "Learnt from", "Advice"])
        self.list.setMaximumHeight(150)
        self.verdict, self.plain = VerdictView(), label(_NOT_ADAPTED, "muted", wrap=True)
        self.plain.setAlignment(Qt.AlignmentFlag.AlignCenter)
        self.use, self.back = QPushButton("Use this model"), QPushButton("Go back to its parent")
        self.delete, other = QPushButton("Delete…"), QPushButton("Use a model file…")
        close, row = QPushButton("Close", default=True), QHBoxLayout()
        for button in (self.use, self.back, self.delete, other, close):
            row.addWidget(button)
        row.insertStretch(4)
        layout = QVBoxLayout(self)
        layout.addWidget(self.list)
        layout.addWidget(self.verdict, 1)
        layout.addWidget(self.plain, 1)
        layout.addLayout(row)
        self.list.currentItemChanged.connect(self._show_chosen)
        self.use.clicked.connect(lambda: self._use(self._chosen().path))
        self.back.clicked.connect(self._go_back)
        self.delete.clicked.connect(self._delete)
        other.clicked.connect(self._choose_file)
        close.clicked.connect(self.accept)
        self._fill()

    def _fill(self) -> None:
        current = self._space.model
        self.list.clear()
        self._models = list(known_models(current.path))
        for model in self._models:
            record, verdict = model.header.record, Verdict.of(model.header)
            parent, in_use = self._parent(model), model.path == current.path.absolute()
            frames = record.get("frames", {})
            checked = frames.get("checked", 0) + frames.get("approved", 0)
            others = counted(frames.get("pseudo", 0), "other frame")
            cells = [
                _name(model) + (" (in use)" if in_use else ""),
                _name(parent) if parent else "no longer here" if verdict else "",
                f"{checked:,} checked and {others}"
                if verdict
                else counted(sum(record.get("sets", {}).values()), "labelled frame"),
                "" if not verdict else "Recommended" if verdict.recommended else "Not recommended",
            ]
            item = QTreeWidgetItem(self.list, cells)
            if in_use:
                self.list.setCurrentItem(item)
        for column in range(3):
            self.list.resizeColumnToContents(column)

    def _chosen(self) -> KnownModel:
        return self._models[self.list.currentIndex().row()]

    def _parent(self, model: KnownModel) -> KnownModel | None:
        return next((one for one in self._models if one.fingerprint == model.header.parent), None)

    def _show_chosen(self, item: QTreeWidgetItem | None) -> None:
        if item is None:
            return
        model = self._models[self.list.indexOfTopLevelItem(item)]
        in_use = model.path == self._space.model.path.absolute()
        self.use.setEnabled(not in_use)
        self.back.setEnabled(self._parent(model) is not None)
        self.delete.setEnabled(not in_use and model.path.parent == models_folder().absolute())
        is_adapted = Verdict.of(model.header) is not None
        self.verdict.setVisible(is_adapted)
        self.plain.setVisible(not is_adapted)
        self._space.act(partial(self.verdict.show_model, model.path))

    def _use(self, path: Path) -> None:
        self._space.act(partial(self._space.models.use, path))
        self._space.act(self._fill)

    def _go_back(self) -> None:
        if parent := self._parent(self._chosen()):
            self._use(parent.path)

    def _delete(self) -> None:
        self._space.act(partial(self._space.models.delete, self._chosen().path))
        self._space.act(self._fill)

    def _choose_file(self) -> None:
        if name := QFileDialog.getOpenFileName(self, "Use a model", "", f"Models (*{SUFFIX})")[0]:
            self._use(Path(name))


def _name(model: KnownModel) -> str:
    return "The shipped model" if model.path == resource(MODEL) else model.path.stem

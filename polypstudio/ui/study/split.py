"""The dialog that splits a study's patients into train, validation and test."""

from PySide6.QtWidgets import QDialog, QDialogButtonBox, QGridLayout, QSpinBox, QWidget

from polypengine.errors import UserError
from polypstudio.project.rows import SPLITS
from polypstudio.study.splits import DEFAULT_RATIOS, SplitPlan, plan_split
from polypstudio.ui.dialogs.messages import confirm_buttons
from polypstudio.ui.widgets import label, named
from polypstudio.workspace.workspace import Workspace

_ABOUT = (
    "All of a patient's procedures go into one split, and the lesions are spread as evenly as the "
    "shares allow. The same seed gives the same split."
)


class SplitDialog(QDialog):
    """Shows what each split would hold as the shares and the seed change."""

    def __init__(self, window: QWidget, space: Workspace) -> None:
        super().__init__(window)
        self.setWindowTitle("Split by patient")
        self.setMinimumWidth(520)
        self._space = space
        self.ratios = [QSpinBox(maximum=100, value=n, suffix=" %") for n in DEFAULT_RATIOS]
        self.seed = QSpinBox(maximum=999_999)
        self.shares = {split: label() for split in SPLITS}
        self.warnings = label(role="warning", wrap=True)
        self._buttons = confirm_buttons(self, "Split")
        grid = QGridLayout(self)
        grid.setColumnStretch(2, 1)
        grid.addWidget(label(_ABOUT, wrap=True), 0, 0, 1, 3)
        titles = [*map(str.capitalize, SPLITS), "Seed"]
        for row, (title, box) in enumerate(zip(titles, [*self.ratios, self.seed], strict=True), 1):
            grid.addWidget(label(title), row, 0)
            grid.addWidget(named(box, title), row, 1)
            box.valueChanged.connect(self._preview)
        for row, share in enumerate(self.shares.values(), 1):
            grid.addWidget(share, row, 2)
        grid.addWidget(self.warnings, 5, 0, 1, 3)
        grid.addWidget(self._buttons, 6, 0, 1, 3)
        self.accepted.connect(lambda: space.act(lambda: space.do(self._plan().change)))
        self._preview()

    def _plan(self) -> SplitPlan:
        ratios = [box.value() for box in self.ratios]
        if sum(ratios) != 100:
            raise UserError(f"The shares add up to {sum(ratios)} %, and must add up to 100 %.")
        return plan_split(self._space.require_project().project, ratios, self.seed.value())

    def _preview(self) -> None:
        try:
            _, shares, warnings = self._plan()
        except UserError as error:
            shares, warnings = {}, [str(error)]
        for split, text in self.shares.items():
            text.setText(str(shares.get(split, "")))
        self.warnings.setText("\n".join(warnings))
        self._buttons.button(QDialogButtonBox.StandardButton.Ok).setEnabled(bool(shares))

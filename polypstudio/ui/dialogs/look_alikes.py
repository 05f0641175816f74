"""The findings that look like a rejected one, side by side, to be rejected together."""

from functools import partial

from PySide6.QtCore import QSize, Qt
from PySide6.QtGui import QKeySequence, QPixmap
from PySide6.QtWidgets import (
    QCheckBox,
    QDialog,
    QDialogButtonBox,
    QFrame,
    QHBoxLayout,
    QLabel,
    QVBoxLayout,
    QWidget,
)

from polypengine.arrays import Picture
from polypstudio.formatting import clock, counted
from polypstudio.ui.theme import LINE, WARNING, as_image
from polypstudio.ui.widgets import label
from polypstudio.workspace.findings.look_alikes import LookAlikeGroup
from polypstudio.workspace.procedure.spans import Located
from polypstudio.workspace.workspace import Workspace

_TEXT_HEIGHT = 230
"""The room that the dialog needs besides its rows of pictures."""


class _Column(QFrame):
    """One finding's pictures under its heading. A click anywhere on it works the heading's box."""

    def __init__(self, heading: QCheckBox | QLabel, pictures: list[Picture], room: QSize) -> None:
        super().__init__()
        self._heading = heading
        self.setObjectName("column")
        layout = QVBoxLayout(self)
        layout.setContentsMargins(5, 5, 5, 5)
        layout.setSpacing(3)
        layout.addWidget(heading)
        for picture in pictures:
            shown, how = label(), Qt.TransformationMode.SmoothTransformation
            pixmap = QPixmap.fromImage(as_image(picture))
            shown.setPixmap(pixmap.scaled(room, Qt.AspectRatioMode.KeepAspectRatio, how))
            layout.addWidget(shown)
        layout.addStretch()
        self.show_ticked(False)

    def show_ticked(self, ticked: bool) -> None:
        self.setStyleSheet(f"#column {{ border: 2px solid {WARNING if ticked else LINE}; }}")

    def mousePressEvent(self, event: object) -> None:
        if isinstance(self._heading, QCheckBox):
            self._heading.toggle()


class LookAlikeDialog(QDialog):
    """A column for the rejected finding, and one with a tick box for each that looks like it."""

    def __init__(self, window: QWidget, space: Workspace, comparison: LookAlikeGroup) -> None:
        super().__init__(window)
        self.setWindowTitle("Findings that look like a rejected one")
        self._space, self._comparison = space, comparison
        times = space.require_procedure().times

        def when(one: Located) -> str:
            return f"at {clock(times[one.first])}, for {one.seconds:.1f} s"

        room = QSize(
            window.width() * 9 // 10 // (len(comparison.findings) + 1) - 20,
            (window.height() - _TEXT_HEIGHT) // max(map(len, comparison.pictures.values())),
        ).boundedTo(QSize(400, 256))
        row, heading = QHBoxLayout(), label(f"Rejected, {when(comparison.rejected)}", "muted")
        row.addWidget(_Column(heading, comparison.pictures[comparison.rejected], room))
        self.boxes: dict[Located, QCheckBox] = {}
        for number, finding in enumerate(comparison.findings, 1):
            box = self.boxes[finding] = QCheckBox(f"{number}.  {when(finding)}")
            box.setChecked(True)
            box.setShortcut(QKeySequence(str(number)))
            row.addWidget(column := _Column(box, comparison.pictures[finding], room))
            column.show_ticked(True)
            box.toggled.connect(column.show_ticked)
            box.toggled.connect(self._refresh)
        row.addStretch()

        advice = "A polyp can look like a false alarm. Untick any that may be one, with a click or "
        advice += "its number, and it goes on waiting for its own verdict."
        if comparison.more:
            advice += f" After these, {comparison.more:,} more will be shown."
        buttons, role = QDialogButtonBox(), QDialogButtonBox.ButtonRole
        self.confirm = buttons.addButton("", role.AcceptRole)
        cancel = buttons.addButton("Cancel", role.RejectRole)
        buttons.accepted.connect(self.accept)
        buttons.rejected.connect(self.reject)
        self.accepted.connect(self._reject_ticked)
        layout = QVBoxLayout(self)
        layout.addWidget(label(advice, wrap=True))
        layout.addLayout(row)
        layout.addWidget(buttons)
        cancel.setDefault(True)
        cancel.setFocus()
        self._refresh()

    def _ticked(self) -> list[Located]:
        return [finding for finding, box in self.boxes.items() if box.isChecked()]

    def _refresh(self) -> None:
        count = len(self._ticked())
        text = f"Reject the {counted(count, 'ticked finding')}" if count else "Reject none"
        self.confirm.setText(f"{text} (Del)")
        self.confirm.setShortcut(QKeySequence("Del"))  # a new text clears it

    def _reject_ticked(self) -> None:
        self._space.act(partial(self._space.look_alikes.reject, self._comparison, self._ticked()))

"""The export dialog's check of the blanking: the recordings by layout, and a frame of one."""

from collections.abc import Callable
from functools import partial

from PySide6.QtCore import QSignalBlocker, Qt
from PySide6.QtGui import QIcon
from PySide6.QtWidgets import (
    QCheckBox,
    QHBoxLayout,
    QPushButton,
    QSlider,
    QTreeWidget,
    QTreeWidgetItem,
    QVBoxLayout,
    QWidget,
)

from polypengine.media.field_of_view import Box
from polypstudio.formatting import counted
from polypstudio.project.rows import Change
from polypstudio.ui.dialogs.blanking_view import BlankingView
from polypstudio.ui.theme import ACCENT, MUTED, WARNING, icon
from polypstudio.ui.widgets import label, named
from polypstudio.workspace.blanking.preview import BlankingPreview
from polypstudio.workspace.blanking.review import Layout
from polypstudio.workspace.workspace import Workspace

_UUID = Qt.ItemDataRole.UserRole
_HINT = (
    "Drag to blank more. Click an area to select it: yellow ones were found, and blue ones marked. "
    "The wheel zooms, and the right button pans."
)


class LayoutList(QTreeWidget):
    """The recordings under their layouts, with how far each has got."""

    def __init__(self, preview: BlankingPreview) -> None:
        super().__init__()
        self.setHeaderHidden(True)
        self.setRootIsDecorated(False)
        self.setItemsExpandable(False)
        self.setAccessibleName("Recordings by layout")
        self._preview = preview
        self._layouts: list[Layout] = []
        self._items: dict[str, QTreeWidgetItem] = {}
        self.currentItemChanged.connect(lambda item: preview.select(item.data(0, _UUID)))

    def refresh(self) -> None:
        review, selected = self._preview.review, self._preview.selected
        with QSignalBlocker(self):
            if self._layouts != review.layouts:
                self._fill()
            for layout in self._layouts:
                if heading := self._items[layout[0]].parent():
                    ticked = review.is_ticked(layout)
                    name = "checkbox-marked" if ticked else "checkbox-blank-outline"
                    heading.setIcon(0, icon(name, ACCENT if ticked else MUTED))
            for uuid, item in self._items.items():
                waiting = QIcon() if uuid in review.searched else icon("timer-sand", MUTED)
                item.setIcon(0, icon("alert", WARNING) if uuid in review.errors else waiting)
            current = self.currentItem()
            if selected and (current is None or current.data(0, _UUID) != selected):
                self.setCurrentItem(self._items[selected])
        self.viewport().update()

    def _fill(self) -> None:
        review = self._preview.review
        self.clear()
        self._layouts, self._items = review.layouts, {}
        for number, layout in enumerate(self._layouts, 1):
            row = review.row(layout[0])
            kind = " stills" if row.stills else ""
            heading = QTreeWidgetItem(
                self, [f"Layout {number}: {row.width}×{row.height} pixels{kind}"]
            )
            heading.setData(0, _UUID, layout[0])
            for uuid in layout:
                self._items[uuid] = QTreeWidgetItem(heading, [review.row(uuid).name])
                self._items[uuid].setData(0, _UUID, uuid)
        self.expandAll()


class BlankingPanel(QWidget):
    """The selected recording's exported frames, its areas, and its layout's tick."""

    def __init__(self, space: Workspace, preview: BlankingPreview) -> None:
        super().__init__()
        self._space, self._preview, self._review = space, preview, preview.review
        self.view, self.caption = BlankingView(), label()
        self.slider = named(QSlider(Qt.Orientation.Horizontal), "Exported frame")
        self.uncover = QCheckBox("Show what is blanked")
        self.remove = QPushButton("Remove area", autoDefault=False)
        self.restore = QPushButton("Restore found areas", autoDefault=False)
        self.apply = QPushButton("Apply to this layout", autoDefault=False)
        self.covered, self.tick = label(role="warning", wrap=True), QCheckBox()

        frames, tools = QHBoxLayout(), QHBoxLayout()
        frames.addWidget(self.slider, 1)
        frames.addWidget(self.caption)
        tools.addWidget(self.uncover, 1)
        for button in (self.remove, self.restore, self.apply):
            tools.addWidget(button)
        column = QVBoxLayout(self)
        column.setContentsMargins(0, 0, 0, 0)
        column.addWidget(label(_HINT, "muted", wrap=True))
        column.addWidget(self.view, 1)
        column.addLayout(frames)
        column.addLayout(tools)
        column.addWidget(self.covered)
        column.addWidget(self.tick)

        self.view.area_drawn.connect(self._add)
        self.view.removal_wanted.connect(self._remove)
        self.view.selection_changed.connect(self.refresh)
        self.uncover.toggled.connect(self.refresh)
        self.remove.clicked.connect(self._remove)
        self.restore.clicked.connect(lambda: self._edit(self._review.restore_found_areas))
        self.apply.clicked.connect(lambda: self._edit(self._review.apply_to_layout))
        self.slider.valueChanged.connect(lambda place: preview.select(preview.selected, place))
        self.tick.clicked.connect(preview.tick)

    def refresh(self) -> None:
        review, uuid, shown = self._review, self._preview.selected, self._preview.shown
        message = review.errors.get(uuid, "Looking for lettering…") if uuid else ""
        self.view.show_frame(shown, self.uncover.isChecked(), message)
        layout = review.layout_of(uuid) if uuid else ()
        count = len(review.frames[uuid]) if uuid else 0
        with QSignalBlocker(self.slider):
            self.slider.setRange(0, max(0, count - 1))
            self.slider.setPageStep(max(1, count // 12))
            self.slider.setValue(self._preview.place)
        self.slider.setEnabled(count > 1)
        self.caption.setText(
            f"Frame {shown.frame:,} ({counted(count, 'frame')} to export)" if shown else ""
        )
        covered = shown.covered_frames if shown else 0
        self.covered.setVisible(covered > 0)
        self.covered.setText(
            f"A blanked area covers part of a mask in {counted(covered, 'frame')}."
        )
        self.remove.setEnabled(self.view.selected is not None)
        self.restore.setEnabled(bool(shown and review.row(shown.recording).kept))
        self.apply.setEnabled(shown is not None and len(layout) > 1)
        recordings = counted(len(layout), "recording")
        self.tick.setText(f"No name, date or number is left in this layout ({recordings})")
        self.tick.setEnabled(shown is not None and review.can_tick(layout))
        self.tick.setChecked(review.is_ticked(layout))

    def _add(self, area: Box) -> None:
        self._edit(partial(self._review.add_area, area=area))

    def _remove(self) -> None:
        if self.view.selected is not None:
            self._edit(partial(self._review.remove_area, area=self.view.selected))

    def _edit(self, change_for: Callable[[str], Change]) -> None:
        async def edit(uuid: str) -> None:
            await self._space.do(change_for(uuid))
            self._preview.refresh()

        if self._preview.selected is not None:
            self._space.act(partial(edit, self._preview.selected))

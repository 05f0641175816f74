"""Which tool is in hand, and its options."""

from PySide6.QtCore import QObject, Signal

from polypstudio.editing.draft import Draft
from polypstudio.ui.area_tools import FieldOfView, HideAreas
from polypstudio.ui.click_tool import ClickTool
from polypstudio.ui.review import Review
from polypstudio.ui.tools import Brush, Lasso, Picker, Polygon, Tool

MAX_BRUSH = 400


class Toolbox(QObject):
    changed = Signal()
    painted = Signal(object)
    """The `Box` in which a brush has just changed the draft."""

    def __init__(self, review: Review) -> None:
        super().__init__(review)
        self._review = review
        self.name = "pan"
        self.brush_size = 21
        """The diameter, in frame pixels."""
        self.cutting = False
        reassigning = "Click a piece to give it to the selected lesion, or to a new one"
        self.tools: dict[str, Tool] = {
            "pan": Tool(review, self),
            "brush": Brush(review, self, erases=False),
            "eraser": Brush(review, self, erases=True),
            "click": ClickTool(review, self),
            "polygon": Polygon(review, self),
            "lasso": Lasso(review, self),
            "island": Picker(
                review, self, "remove an island", Draft.remove_island, "Click a piece to remove it"
            ),
            "assign": Picker(review, self, "reassign a piece", Draft.reassign_island, reassigning),
            "field": FieldOfView(review, self),
            "hide": HideAreas(review, self),
        }
        review.playback.frame_changed.connect(self._leave_frame)
        review.playback.subject_changed.connect(self.cancel)
        review.workspace.project_changed.connect(self._leave_click_when_blind)
        review.workspace.about_to_act.connect(self.settle)

    @property
    def tool(self) -> Tool:
        return self.tools[self.name]

    def choose(self, name: str) -> None:
        if name != self.name:
            self.settle()
            self.name = name
        self.changed.emit()

    def set_cutting(self, cutting: bool) -> None:
        self.cutting = cutting
        self.changed.emit()

    def set_brush_size(self, size: int) -> None:
        self.brush_size = min(max(size, 1), MAX_BRUSH)
        self.changed.emit()

    def scale_brush(self, step: int) -> None:
        self.set_brush_size(self.brush_size + step * max(1, self.brush_size // 5))

    def settle(self) -> bool:
        """Keep what is half drawn. False if nothing is."""
        return self._told(self.tool.finish())

    def cancel(self) -> bool:
        return self._told(self.tool.cancel())

    def step_back(self) -> bool:
        return self._told(self.tool.step_back())

    def _told(self, happened: bool) -> bool:
        if happened:
            self.changed.emit()
        return happened

    def _leave_click_when_blind(self) -> None:
        if self._review.workspace.blind and self.name == "click":
            self.choose("brush")

    def _leave_frame(self) -> None:
        draft, shown = self._review.draft, self._review.playback.shown
        if draft is not None and shown is not None and draft.index != self._review.playback.index:
            self.settle()

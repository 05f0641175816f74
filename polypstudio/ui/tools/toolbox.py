"""Which tool is in hand."""

from polypstudio.editing.draft import Draft
from polypstudio.ui.tools.areas import FieldOfView, HideAreas
from polypstudio.ui.tools.base import Tool, ToolOptions
from polypstudio.ui.tools.click import ClickTool
from polypstudio.ui.tools.drawing import Brush, Lasso, Picker, PolygonTool
from polypstudio.ui.tools.reshape import Reshape
from polypstudio.workspace.workspace import Workspace


class Toolbox:
    """All the tools, of which one gets the pointer."""

    def __init__(self, space: Workspace) -> None:
        self._space, self.name, self._chosen_for_sheet = space, "pan", False
        options = self.options = ToolOptions()
        removing = "Click a piece to remove it"
        reassigning = "Click a piece to give it to the selected lesion, or to a new one"
        self.tools: dict[str, Tool] = {
            "pan": Tool(space, options),
            "brush": Brush(space, options, erases=False),
            "eraser": Brush(space, options, erases=True),
            "reshape": Reshape(space, options),
            "click": ClickTool(space, options),
            "polygon": PolygonTool(space, options),
            "lasso": Lasso(space, options),
            "island": Picker(space, options, "remove an island", Draft.remove_island, removing),
            "assign": Picker(
                space, options, "reassign a piece", Draft.reassign_island, reassigning
            ),
            "field": FieldOfView(space, options),
            "hide": HideAreas(space, options),
        }
        for signal in (space.playback.frame_changed, space.playback.playing_changed):
            signal.connect(self._follow_frame)
        space.recording_changed.connect(self.cancel)
        space.project_changed.connect(self._put_click_tool_down)
        space.sheets.changed.connect(self._follow_sheet)
        space.about_to_act.connect(self.leave)
        space.clicks.changed.connect(options.changed)

    @property
    def tool(self) -> Tool:
        return self.tools[self.name]

    def choose(self, name: str) -> None:
        self._chosen_for_sheet = False
        if name != self.name:
            self.leave()
            self.name, self.options.reshaping = name, name == "reshape"
        self.tool.prepare()
        self.options.changed.emit()

    def choose_for_sheet(self) -> None:
        """A tool to correct the sheet's frames with, if none is in hand, until the sheet closes."""
        if self.name == "pan":
            self.choose("click" if self._space.reader.sees_model else "brush")
            self._chosen_for_sheet = True

    def finish(self) -> bool:
        return self._announced(self.tool.finish())

    def leave(self) -> bool:
        return self._announced(self.tool.leave())

    def cancel(self) -> bool:
        return self._announced(self.tool.cancel())

    def step_back(self) -> bool:
        return self._announced(self.tool.step_back())

    def _announced(self, happened: bool) -> bool:
        if happened:
            self.options.changed.emit()
        return happened

    def _put_click_tool_down(self) -> None:
        if self.name == "click" and not self._space.reader.sees_model:
            self.choose("brush")

    def _follow_sheet(self) -> None:
        if self._chosen_for_sheet and self._space.sheets.sheet is None:
            self.choose("pan")

    def _follow_frame(self) -> None:
        draft = self._space.review.draft
        if draft is not None and draft.index != self._space.playback.index:
            self.leave()
        self.tool.prepare()

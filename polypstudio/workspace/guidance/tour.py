"""A short tour of the window, on the demo."""

from typing import Literal, NamedTuple, TypeAlias

from psygnal import Signal

from polypengine.shipped import DEMO, resource
from polypstudio.project.opening import is_demo
from polypstudio.workspace.opening import Opening
from polypstudio.workspace.outlining.commands import SheetCommands
from polypstudio.workspace.state import WorkspaceState

Part: TypeAlias = Literal["picture", "timeline", "findings", "sheet", "lesions"]


class Stop(NamedTuple):
    """One part of the window, and what the tour says of it."""

    part: Part
    text: str


STOPS = (
    Stop("picture", "The model outlines what it takes for a polyp. Press Space to play or pause."),
    Stop(
        "timeline", "The curve rises where the model sees a polyp. Drag along it to move in time."
    ),
    Stop(
        "findings",
        "Each sighting is a finding for you to judge. Press J to play it, then Y to accept it.",
    ),
    Stop(
        "sheet",
        "These are the lesion's frames. Click a wrong one to correct it. Enter approves the page.",
    ),
    Stop(
        "lesions", "Describe each lesion here. Your work is saved as you go, and Ctrl+Z undoes it."
    ),
)
_SHEET = [stop.part for stop in STOPS].index("sheet")


class Tour:
    """It starts when the demo is first opened, and follows the user onto the sheet and back."""

    changed = Signal()

    def __init__(self, state: WorkspaceState, opening: Opening, sheets: SheetCommands) -> None:
        self._state, self._opening, self._sheets = state, opening, sheets
        self.place: int | None = None
        """Which of `STOPS` is showing, if the tour is under way."""
        state.recording_changed.connect(self._follow_recording)
        state.playback.covered_changed.connect(self._follow_sheet)
        sheets.changed.connect(self._follow_sheet)

    @property
    def stop(self) -> Stop | None:
        """None also while a frame of the sheet, or the worklist, shows: each has its own advice."""
        away = self.place == _SHEET and not self._sheets.showing
        return None if self.place is None or away or self._state.on_worklist else STOPS[self.place]

    async def take(self) -> None:
        if not self._is_on_demo():
            await self._opening.open(resource(DEMO))
        if self._is_on_demo():
            self._sheets.close()
            self._state.show_worklist(False)
            self._go(0)

    def go_on(self) -> None:
        if self.place == _SHEET:
            self._sheets.close()
        elif self.place == len(STOPS) - 1:
            self.end()
        elif self.place is not None:
            self._go(self.place + 1 + (self.place + 1 == _SHEET))  # no sheet is open to be shown

    def end(self) -> None:
        self._state.settings.update(tour_seen=True)
        self._go(None)

    def _is_on_demo(self) -> bool:
        return self._state.current is not None and is_demo(self._state.current.row)

    def _go(self, place: int | None) -> None:
        if place != self.place:
            self.place = place
            self.changed.emit()

    def _follow_recording(self) -> None:
        starts = self._is_on_demo() and not self._state.settings.values.tour_seen
        self._go(0 if starts else None)

    def _follow_sheet(self) -> None:
        if self.place is not None and self._sheets.showing:
            self._go(_SHEET)
        elif self.place == _SHEET and self._sheets.sheet is None:
            self._go(_SHEET + 1)

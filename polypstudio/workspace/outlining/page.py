"""One page of the sheet: its frames, the user's verdicts on them, and what approving would do."""

from collections import Counter
from collections.abc import Sequence
from enum import Enum, auto
from typing import NamedTuple

from polypengine.arrays import Picture
from polypengine.review.sheet import Doubt
from polypstudio.editing.sheet import ShownMasks
from polypstudio.formatting import counted
from polypstudio.jobs.sheet_cells import SheetCell
from polypstudio.project.rows import State
from polypstudio.workspace.outlining.contents import Contents


class Tone(Enum):
    """How a cell stands out."""

    PLAIN = auto()
    WAITING = auto()
    DOUBTFUL = auto()
    NO_MASK = auto()
    STRUCK = auto()
    CHECKED = auto()


class Tile(NamedTuple):
    """All that a widget needs to draw one cell."""

    frame: int
    picture: Picture | None
    note: str
    tone: Tone
    state: State | None = None
    """The label that the frame has, or has been struck out as."""


class Page:
    """The frames stay in their places until the page is turned, whatever happens to their masks."""

    def __init__(self, contents: Contents, frames: Sequence[int]) -> None:
        self._contents, self.frames = contents, list(frames)
        self.verdicts = {i: verdict for i in frames if (verdict := contents.verdict(i))}
        """"No polyp" or "unusable", for the frames that are struck out."""
        self.touched = False

    def toggle(self, index: int, verdict: State) -> None:
        self.touched = True
        if self.verdicts.pop(index, None) != verdict:
            self.verdicts[index] = verdict

    def outcome(self, index: int, cell: SheetCell) -> State | None:
        verdict = self.verdicts.get(index)
        if cell.picture is None or not (verdict or self._contents.approves_masks):
            return None
        return cell.masks.outcome(self._contents.lesion, verdict)

    def to_label(self, cells: dict[int, SheetCell]) -> dict[int, ShownMasks]:
        return {i: cells[i].masks for i in self.frames if self.outcome(i, cells[i])}

    def forecast(self, cells: dict[int, SheetCell]) -> str:
        counts = Counter(self.outcome(i, cells[i]) if i in cells else None for i in self.frames)
        parts = [
            f"{counted(counts[State.APPROVED], 'frame')} with an approved mask",
            f"{counts[State.NO_POLYP]} “no polyp”",
            *[f"{counts[State.UNUSABLE]} unusable"] * bool(counts[State.UNUSABLE]),
            f"{counts[None]} left alone",
        ]
        return f"Approving gives {', '.join(parts)}."

    def tile(self, index: int, cell: SheetCell | None, *, waiting: bool) -> Tile:
        if cell is None:
            return Tile(index, None, "", Tone.WAITING)
        frame, verdict = cell.masks.frame, self.verdicts.get(index)
        if cell.picture is None:
            return Tile(index, None, cell.problem, Tone.NO_MASK)
        if frame is not None and frame.state.checked:
            return Tile(index, cell.picture, frame.state.label, Tone.CHECKED, frame.state)
        if waiting:
            return Tile(index, cell.picture, "Outlining…", Tone.WAITING)
        if verdict is not None:
            if cell.other_detection:
                return Tile(index, cell.picture, "No polyp? Detected", Tone.STRUCK, verdict)
            others_stay = self.outcome(index, cell) == State.APPROVED
            note = "Not this lesion" if others_stay else verdict.label
            return Tile(index, cell.picture, note, Tone.STRUCK, verdict)
        if not self._contents.approves_masks:
            note = "A polyp?" if cell.other_detection or cell.masks.stored else "Left alone"
            return Tile(index, cell.picture, note, Tone.DOUBTFUL)
        if not cell.masks.has_mask(self._contents.lesion):
            note = "Detection, no mask" if cell.other_detection else Doubt.NO_MASK
            return Tile(index, cell.picture, note, Tone.NO_MASK)
        if cell.other_detection:
            return Tile(index, cell.picture, "Another detection", Tone.DOUBTFUL)
        reason = self._contents.outline(index).reason
        if reason is None or reason is Doubt.NO_MASK:
            return Tile(index, cell.picture, "", Tone.PLAIN)
        return Tile(index, cell.picture, reason, Tone.DOUBTFUL)

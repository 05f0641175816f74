"""The account that a de-identified output gives of what it blanked."""

from collections.abc import Iterable
from dataclasses import dataclass, field

from polypengine.arrays import Mask
from polypengine.lettering import boxes
from polypengine.media.field_of_view import Box
from polypstudio.exchange.blanking import Blanking
from polypstudio.exchange.records import sharing_for
from polypstudio.formatting import counted, listed
from polypstudio.project.procedures import procedure_of
from polypstudio.project.record import LESION, PROCEDURE
from polypstudio.project.rows import RecordingRow
from polypstudio.project.store import Project


@dataclass
class BlankedRecording:
    """What was blanked in one recording. It has the real name, and is never exported."""

    recording: str
    pseudonym: str
    lettering: list[Box] = field(default_factory=list)
    """Found in any of the frames."""
    marked: list[Box] = field(default_factory=list)
    frames_with_covered_mask: list[int] = field(default_factory=list)
    frames_left_black: list[int] = field(default_factory=list)

    def add(self, index: int, blanking: Blanking, masks: Iterable[Mask]) -> None:
        if new := [area for area in blanking.lettering if not boxes.lies_in(area, self.lettering)]:
            self.lettering = [old for old in self.lettering if not boxes.lies_in(old, new)] + new
        self.marked = blanking.marked
        if any(map(blanking.covers, masks)):
            self.frames_with_covered_mask.append(index)
        if not blanking.outline.any():
            self.frames_left_black.append(index)

    def summary(self) -> str:
        parts = ["everything outside the endoscope's outline"]
        for areas, noun in ((self.lettering, "lettering area"), (self.marked, "marked area")):
            if areas:
                places = listed([",".join(map(str, area)) for area in areas], "; ")
                parts.append(f"{counted(len(areas), noun)} (x,y,w,h: {places})")
        none = "" if self.lettering else " No lettering was blanked inside it."
        return f"{self.recording} is {self.pseudonym}. Blanked {' and '.join(parts)}.{none}"

    def warnings(self) -> list[str]:
        problems = {
            "a blanked area covers part of a mask in": self.frames_with_covered_mask,
            "no endoscope picture was found, so all is black, in": self.frames_left_black,
        }
        return [
            f"{self.recording}: {problem} {counted(len(frames), 'frame')} "
            f"({listed(list(map(str, frames)))})."
            for problem, frames in problems.items()
            if frames
        ]


def typed_values(project: Project, rows: Iterable[RecordingRow]) -> list[str]:
    """What users typed into records, where the program cannot tell if it identifies someone."""
    sharing = sharing_for(project, deidentify=True)
    for row in rows:
        sharing.record(PROCEDURE, procedure_of(project, row).row)
        for lesion in project.lesions(row.uuid):
            sharing.record(LESION, lesion)
    return sorted(sharing.kept)

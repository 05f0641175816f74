"""What all commands on frames share: who is working where, and replacing a frame's rows."""

import getpass
import uuid
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cache

from polypengine.masks.packing import PackedMask
from polypengine.media.recording import Recording
from polypstudio.project.policy import FramePolicy, Reader
from polypstudio.project.record import colour_of
from polypstudio.project.rows import (
    FrameRow,
    Lesion,
    Mark,
    MaskRow,
    Origin,
    RecordingRow,
    RowChange,
    State,
)
from polypstudio.project.store import Project


@cache
def login_name() -> str:
    """The reviewer, until the user gives a name."""
    try:
        return getpass.getuser()
    except (KeyError, OSError):  # an account with no name, as in some containers
        return ""


@dataclass(frozen=True)
class EditContext:
    """One person at work on one recording."""

    project: Project
    row: RecordingRow
    recording: Recording
    reviewer: str
    blind: bool = False
    selected: str | None = None
    """The lesion that the user has chosen, if any."""
    known_policy: FramePolicy | None = None
    """The current policy, where the caller has it, which saves reading every frame's state."""

    @property
    def reader(self) -> Reader:
        return Reader(self.reviewer, self.blind)

    def policy(self) -> FramePolicy:
        return self.known_policy or FramePolicy.of(self.project, self.row, self.reader)

    def visible_frame(self, index: int) -> FrameRow | None:
        frame = self.project.frame(self.row.uuid, index)
        return frame if frame and self.reader.sees_frame(frame) else None

    def visible_marks(self, *kinds: str) -> list[Mark]:
        return [m for m in self.project.marks(self.row.uuid, *kinds) if self.reader.sees_mark(m)]

    def frame_row(
        self,
        index: int,
        state: State,
        origin: Origin,
        model: str = "",
        *,
        begun_from: Iterable[FrameRow | None] = (),
    ) -> FrameRow:
        """``begun_from`` are the stored frames that the label builds on."""
        seconds, size = float(self.recording.times[index]), self.recording.frame_size(index)
        blind = not model and self.reader.works_blind(begun_from)
        return FrameRow(
            self.row.uuid, index, seconds, *size, state, origin, self.reviewer, model, blind
        )

    def mask_rows(
        self, index: int, masks: Mapping[str, PackedMask], origin: Origin
    ) -> list[MaskRow]:
        return [
            MaskRow(self.row.uuid, index, lesion, origin, self.reviewer, *packed)
            for lesion, packed in masks.items()
            if packed.area
        ]

    def replace_frame(
        self, index: int, frame: FrameRow | None, masks: Iterable[MaskRow] = ()
    ) -> list[RowChange]:
        return self.project.frame_changes(self.row.uuid, index, frame, masks)


def new_lesion(project: Project, recording: str, unsaved: int = 0) -> Lesion:
    """The procedure's next lesion, after ``unsaved`` others that the same change adds."""
    number = project.highest_lesion_number(recording) + unsaved + 1
    return Lesion(str(uuid.uuid4()), recording, number, colour_of(number))

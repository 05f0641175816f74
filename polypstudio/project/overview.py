"""One recording's states, marks and lesions in memory, as one reader may see them."""

from polypstudio.project.policy import FramePolicy, Reader
from polypstudio.project.queries import ProjectReader
from polypstudio.project.rows import (
    STATE_CODES,
    Change,
    FrameRow,
    Lesion,
    MaskRow,
    RecordingRow,
    State,
)


class Overview:
    """What the window draws all the time. It is kept in step with each change."""

    def __init__(self, project: ProjectReader, row: RecordingRow, reader: Reader) -> None:
        self._project, self._recording = project, row.uuid
        self.policy = FramePolicy.of(project, row, reader)
        """Replaced at each change and never altered, so another thread may hold on to it."""
        self._frames = project.lesion_frames(row.uuid)
        self._added: set[str] = set()
        self._list_lesions()

    def update(self, change: Change) -> None:
        reader = self.policy.reader
        states, hidden = self.policy.states.copy(), self.policy.hidden.copy()
        for before, after in change.row_changes:
            row = after or before
            if isinstance(row, Lesion) and before is None:
                self._added.add(row.uuid)
            elif isinstance(row, FrameRow) and row.recording == self._recording:
                hidden[row.frame] = after is not None and not reader.sees_frame(row)
                shown = after is not None and not hidden[row.frame]
                states[row.frame] = STATE_CODES[row.state if shown else State.UNREVIEWED]
            elif isinstance(row, MaskRow) and row.recording == self._recording:
                frames = self._frames[row.lesion]
                (frames.add if after else frames.discard)(row.frame)
        self.policy = FramePolicy(states, hidden, self._project.marks(self._recording), reader)
        self._list_lesions()

    def frames_of(self, lesion: str) -> set[int]:
        """The frames in which the reader may see a mask of this lesion."""
        frames, hidden = self._frames[lesion], self.policy.hidden
        return {frame for frame in frames if not hidden[frame]} if self._any_hidden else frames

    def is_partly_hidden(self, lesion: str) -> bool:
        marks = {mark for mark in self._project.marks(self._recording) if mark.lesion == lesion}
        return self.frames_of(lesion) != self._frames[lesion] or not marks <= {*self.policy.marks}

    def span(self, lesion: str) -> tuple[int, int] | None:
        """The lesion's first and last frame, by its masks and its marks."""
        marks = [mark for mark in self.policy.marks if mark.lesion == lesion]
        ends = [end for mark in marks for end in (mark.first, mark.last)]
        if frames := self.frames_of(lesion):
            ends += [min(frames), max(frames)]
        return (min(ends), max(ends)) if ends else None

    def _list_lesions(self) -> None:
        self._any_hidden = bool(self.policy.hidden.any())
        self.own_lesions = {
            lesion.uuid: lesion
            for lesion in self._project.lesions(self._recording)
            if self.policy.reader.sees_model or lesion.uuid in self._added or self.span(lesion.uuid)
        }
        """In blind mode, these are only the lesions that show, or were added since it began."""
        self.lesions = self.own_lesions
        """Those, and any that an open procedure adds because they show in its other files."""

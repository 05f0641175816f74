"""The project, the procedure and the recording that are open. Each is one object, or else None."""

from bisect import bisect_right
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from polypengine.arrays import Mask, Picture
from polypengine.errors import UserError, describe
from polypengine.inference.summary import FrameSummary
from polypengine.media.recording import Recording
from polypengine.progress import OnProgress
from polypstudio.editing.history import History
from polypstudio.predictions.analysed import AnalysedRecording, open_analysed
from polypstudio.predictions.model_choice import ModelChoice
from polypstudio.project import links
from polypstudio.project.clocks import stored_times
from polypstudio.project.database import NotSavedError
from polypstudio.project.opening import open_project_recording
from polypstudio.project.overview import Overview
from polypstudio.project.policy import WITHOUT_MODEL, FramePolicy, Reader
from polypstudio.project.procedure_clock import ProcedureClock
from polypstudio.project.procedures import patients_in_two_splits, split_warning
from polypstudio.project.rows import (
    Change,
    FrameRow,
    Lesion,
    Mark,
    MaskRow,
    RecordingRow,
    RowChange,
)
from polypstudio.project.store import Project

_ASSUMED_FRAME_RATE = 25


@dataclass(eq=False)
class ProcedureFile:
    """One file of the open procedure, with its labels."""

    project: Project
    row: RecordingRow
    overview: Overview
    times: NDArray[np.float64]
    """From the file's own beginning."""
    start: int = field(default=0, init=False)
    """The position of its first frame in the procedure."""

    @property
    def stop(self) -> int:
        return self.start + self.row.frame_count

    @property
    def policy(self) -> FramePolicy:
        return self.overview.policy

    @property
    def summary(self) -> FrameSummary | None:
        """What the model has found so far, if the reader may see it."""
        return None

    def showing(self, lesion: str) -> Mask:
        """The frames that lie in a lesion's passage, or have its mask."""
        frames = self.policy.passage_of(lesion)
        frames[np.fromiter(self.overview.frames_of(lesion), int)] = True
        return frames


@dataclass(eq=False)
class OpenRecording(ProcedureFile):
    """A file that can be played, with its predictions. The recording in view is one."""

    analysed: AnalysedRecording

    @property
    def recording(self) -> Recording:
        return self.analysed.recording

    @property
    def summary(self) -> FrameSummary | None:
        return self.policy.reader.filter(self.analysed.cache.summary)


@dataclass(eq=False)
class UnreadableFile(ProcedureFile):
    """A file that is missing or has changed. It keeps its place and its labels."""

    problem: str
    has_times: bool
    """If not, its `times` only give it room on the timeline."""


class OpenProcedure:
    """The files of the procedure in view, end to end.

    A *position* counts frames through all of them. A frame's index counts within its own file.
    """

    def __init__(self, files: Sequence[ProcedureFile]) -> None:
        self.files, self.frame_count = tuple(files), 0
        for file in files:
            file.start, self.frame_count = self.frame_count, self.frame_count + file.row.frame_count
        self._clock = ProcedureClock([file.row for file in files], [file.times for file in files])
        self.times = self.joined(lambda file: file.times + self._clock.starts[file.row.uuid])
        """Each position's time on the procedure's clock."""
        self._share_lesions()

    @property
    def readable(self) -> list[OpenRecording]:
        return [file for file in self.files if isinstance(file, OpenRecording)]

    @property
    def lesions(self) -> dict[str, Lesion]:
        return self.files[0].overview.lesions

    @property
    def seconds(self) -> float:
        return self._clock.length

    @property
    def withdrawal_seconds(self) -> float | None:
        if any(isinstance(file, UnreadableFile) and not file.has_times for file in self.files):
            return None
        return self._clock.withdrawal_seconds(m for file in self.files for m in file.policy.marks)

    def starting_with(self, file: OpenRecording) -> list[OpenRecording]:
        """The readable files from this one on, and round at the end."""
        place = (files := self.readable).index(file)
        return files[place:] + files[:place]

    def file(self, recording: str | None) -> ProcedureFile | None:
        return next((file for file in self.files if file.row.uuid == recording), None)

    def file_at(self, position: int) -> ProcedureFile:
        """The first or the last one, for a position beyond the procedure's ends."""
        return self.files[max(bisect_right(self.files, position, key=lambda f: f.start) - 1, 0)]

    def joined(self, values: Callable[[ProcedureFile], NDArray[Any]]) -> NDArray[Any]:
        """One value for each position, from each file's value for each frame."""
        return np.concatenate([values(file) for file in self.files])

    def positions_of(self, lesion: str) -> list[int]:
        """Where the reader may see a mask of this lesion, in no order."""
        return [file.start + i for file in self.files for i in file.overview.frames_of(lesion)]

    def span(self, lesion: str) -> tuple[int, int] | None:
        """The lesion's first and last position, by its masks and its marks."""
        ends = [file.start + end for file in self.files for end in file.overview.span(lesion) or ()]
        return (ends[0], ends[-1]) if ends else None

    def is_partly_hidden(self, lesion: str) -> bool:
        return any(file.overview.is_partly_hidden(lesion) for file in self.files)

    def update(self, change: Change) -> None:
        rows = (before or after for before, after in change.row_changes)
        touched = {row.recording for row in rows if isinstance(row, FrameRow | MaskRow | Mark)}
        for file in self.files:
            if len(self.files) == 1 or Lesion in change.kinds or file.row.uuid in touched:
                file.overview.update(change)
        self._share_lesions()

    def read_overviews(self, reader: Reader) -> list[Overview]:
        """Long work, whose result goes to `use_overviews`."""
        return [Overview(file.project, file.row, reader) for file in self.files]

    def use_overviews(self, overviews: Sequence[Overview]) -> None:
        for file, overview in zip(self.files, overviews, strict=True):
            file.overview = overview
        self._share_lesions()

    def _share_lesions(self) -> None:
        """Blind mode lists a lesion in every file if it shows in one."""
        shown = {key: one for f in self.files for key, one in f.overview.own_lesions.items()}
        for file in self.files:
            file.overview.lesions = dict(sorted(shown.items(), key=lambda pair: pair[1].number))


class OpenProject:
    """A project with its undo history. Making one reads the project, so it is long work."""

    def __init__(self, project: Project) -> None:
        self.project, self.history = project, History(project)
        self.checked_counts = project.checked_counts()
        self.without_model = project.setting(WITHOUT_MODEL) == "1"
        """Whether it is a reading copy that never leaves blind mode."""
        self.limited = bool(project.assigned_frames_left())
        """Whether it is a reading copy in which only some frames are to be read."""
        self.blind = self.without_model or project.setting("blind") == "1"
        self.split_warning = ""
        """Names the patients who are in two splits, if there are any."""
        self.check_splits()
        self.wanted: RecordingRow | None = None
        """The recording that was asked for last, whether or not it opened."""
        self.found: dict[str, Path] = {}
        """Where the user has found moved recordings, which a read-only project cannot store."""

    def check_splits(self) -> None:
        self.split_warning = split_warning(patients_in_two_splits(self.project.recordings()))

    def count(self, change: Change) -> None:
        for row_change in change.row_changes:
            for row, step in zip(row_change, (-1, 1), strict=True):
                if isinstance(row, FrameRow) and row.state.checked:
                    self.checked_counts[row.recording] += step

    def open_file(
        self,
        row: RecordingRow,
        reader: Reader,
        model: ModelChoice,
        on_progress: OnProgress,
        recording: Recording | None = None,
        on_first_picture: Callable[[Picture], None] | None = None,
    ) -> OpenRecording:
        """Long work. If the file has moved or grown, the project follows it."""
        project, known = self.project, self.found.get(row.uuid) if recording is None else recording
        now, found = open_project_recording(
            project, row, on_progress, known=known, on_first_picture=on_first_picture
        )
        analysed = open_analysed(found, now.fingerprint, now.field, model)
        with suppress(NotSavedError):  # it will be found again next time
            if found.path.absolute() not in links.link(project, row).places[:1]:
                links.relink(project, row.uuid, found.path)
            if now != row:
                grown = Change("extend a recording", (RowChange(row, now),), row.uuid)
                project.apply(grown, reader.name)
                self.history.forget()  # older steps would bring back the shorter recording
        return OpenRecording(project, now, Overview(project, now, reader), found.times, analysed)

    def try_file(
        self, row: RecordingRow, reader: Reader, model: ModelChoice, on_progress: OnProgress
    ) -> ProcedureFile:
        """`open_file`, for a file that the rest of its procedure can be shown without."""
        try:
            return self.open_file(row, reader, model, on_progress)
        except (UserError, OSError) as error:
            stored, overview = stored_times(self.project, row), Overview(self.project, row, reader)
            times = np.arange(row.frame_count) / _ASSUMED_FRAME_RATE if stored is None else stored
            return UnreadableFile(
                self.project, row, overview, times, describe(error), stored is not None
            )

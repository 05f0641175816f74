"""The project and the recording that are open. Each is one object, or else None."""

from dataclasses import dataclass
from pathlib import Path

from polypengine.inference.summary import FrameSummary
from polypengine.media.recording import Recording
from polypstudio.editing.history import History
from polypstudio.predictions.analysed import AnalysedRecording
from polypstudio.project.overview import Overview
from polypstudio.project.policy import FramePolicy
from polypstudio.project.rows import Change, FrameRow, RecordingRow
from polypstudio.project.store import Project


class OpenProject:
    """A project with its undo history. Making one reads the project, so it is long work."""

    def __init__(self, project: Project) -> None:
        self.project, self.history = project, History(project)
        self.checked_counts = project.checked_counts()
        self.blind = project.setting("blind") == "1"
        self.wanted: RecordingRow | None = None
        """The recording that was asked for last, whether or not it opened."""
        self.found: dict[str, Path] = {}
        """Where the user has found moved recordings, which a read-only project cannot store."""

    def count(self, change: Change) -> None:
        for row_change in change.row_changes:
            for row, step in zip(row_change, (-1, 1), strict=True):
                if isinstance(row, FrameRow) and row.state.checked:
                    self.checked_counts[row.recording] += step


@dataclass(eq=False)
class OpenRecording:
    """The recording in view, with its project, its predictions and its labels."""

    project: Project
    row: RecordingRow
    analysed: AnalysedRecording
    overview: Overview

    @property
    def recording(self) -> Recording:
        return self.analysed.recording

    @property
    def policy(self) -> FramePolicy:
        return self.overview.policy

    @property
    def summary(self) -> FrameSummary | None:
        """What the model has found so far, if the reader may see it."""
        return self.policy.reader.filter(self.analysed.cache.summary)

"""Analysing a whole project: a first look at every recording, and then every frame of each."""

from collections.abc import Iterator

import numpy as np

from polypengine.errors import UserError, describe
from polypengine.inference.modes import default_mode
from polypengine.inference.prediction import FINAL_STAGES, Stage
from polypstudio.jobs.model_service import ModelService
from polypstudio.predictions.analysed import AnalysedRecording, open_analysed
from polypstudio.project.opening import open_project_recording
from polypstudio.project.store import Project


class AnalysisQueue:
    """A project's recordings, in the order of analysis. The cache is its only record on disk."""

    def __init__(self, project: Project, service: ModelService) -> None:
        self._project, self._service, self._rows = project, service, project.recordings()
        self._left = {row.uuid: row.frame_count for row in self._rows}
        self._current: tuple[str, AnalysedRecording] | None = None
        self._final_stage = Stage.STANDARD
        self.stage = "starting"
        self.finished = self.abandoned = False

    @property
    def frames_left(self) -> int:
        """An upper bound, until each recording's cache has been seen."""
        if current := self._current:
            uuid, analysed = current
            self._left[uuid] = int(np.count_nonzero(analysed.cache.stages < self._final_stage))
        return sum(self._left.values())

    def turns(self) -> Iterator[tuple[AnalysedRecording, bool]]:
        """Each recording, one open at a time, and whether this is its first look."""
        mode = self._service.model.mode or default_mode(self._service.segmenter())
        self._final_stage = FINAL_STAGES[mode]
        for coarse in (True, False):
            for number, stored in enumerate(self._rows, 1):
                kind = "first look" if coarse else "every frame"
                self.stage = f"{kind}, {number} of {len(self._rows)}"
                if not self.frames_left or not self._left[stored.uuid]:
                    continue
                try:
                    row, recording = open_project_recording(self._project, stored)
                    model = self._service.model
                    analysed = open_analysed(recording, row.fingerprint, row.field, model)
                except (UserError, OSError) as error:
                    if self.abandoned:  # the project has closed
                        return
                    self._service.on_notice(f"Not analysed: {describe(error)}")
                    self._left[stored.uuid] = 0
                    continue
                self._current = row.uuid, analysed
                yield analysed, coarse
        self._current, self.finished = None, True

"""The findings gallery's pictures, made in the background."""

from collections.abc import Iterable
from functools import partial

from psygnal import Signal
from PySide6.QtGui import QIcon

from polypengine.arrays import Picture
from polypengine.errors import InputError
from polypstudio.jobs.thumbnails import thumbnail
from polypstudio.jobs.worker import Job, Worker
from polypstudio.log import explain
from polypstudio.predictions.analysed import AnalysedRecording
from polypstudio.ui.theme import picture_icon
from polypstudio.workspace.workspace import Workspace

SIZE = (92, 78)


class Thumbnails:
    """Icons of frames of the recording in view, with the model's outline."""

    ready = Signal()

    def __init__(self, space: Workspace) -> None:
        self._space, self._worker = space, Worker("thumbnails", self._failed)
        self.icons: dict[int, QIcon] = {}
        self._wanted: set[int] = set()
        self._has_failed = False
        space.recording_changed.connect(self._reset)
        space.shutting_down.connect(lambda: self._worker.stop())

    def want(self, frames: Iterable[int]) -> None:
        """Only these are kept."""
        before, self._wanted = self._wanted, set(frames)
        self.icons = {frame: icon for frame, icon in self.icons.items() if frame in self._wanted}
        if self._wanted - before and (current := self._space.current) and not self._has_failed:
            missing = sorted(self._wanted - self.icons.keys())
            self._worker.submit(partial(self._make, current.analysed, missing))

    def _reset(self) -> None:
        self._worker.interrupt()
        self.icons, self._wanted, self._has_failed = {}, set(), False

    def _make(self, analysed: AnalysedRecording, frames: list[int], job: Job[None]) -> None:
        if self._has_failed:  # this request was already waiting then
            return
        with analysed.recording.reader() as reader:
            for frame in frames:
                job.report()
                try:
                    picture = thumbnail(analysed, reader, frame, 2 * SIZE[1])
                except InputError:
                    continue  # the player says why, when that frame is shown
                self._space.runner.post(partial(self._keep, analysed, frame, picture))

    def _keep(self, analysed: AnalysedRecording, frame: int, picture: Picture) -> None:
        if self._space.current and analysed is self._space.current.analysed:
            self.icons[frame] = picture_icon(picture)
            self.ready.emit()

    def _failed(self, error: Exception) -> None:
        self._has_failed = True
        self._space.post_notice(f"The findings' pictures cannot be made: {explain(error)}")

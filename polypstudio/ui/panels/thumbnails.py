"""The findings gallery's pictures, made in the background."""

from collections.abc import Iterable
from functools import partial
from itertools import groupby

from psygnal import Signal
from PySide6.QtGui import QIcon

from polypengine.arrays import Picture
from polypengine.errors import InputError
from polypstudio.jobs.thumbnails import thumbnail
from polypstudio.jobs.worker import Job, Worker
from polypstudio.log import explain
from polypstudio.ui.theme import picture_icon
from polypstudio.workspace.opened import OpenProcedure, OpenRecording
from polypstudio.workspace.workspace import Workspace

SIZE = (92, 78)


class Thumbnails:
    """Icons of frames of the open procedure, by position, with the model's outline."""

    ready = Signal()

    def __init__(self, space: Workspace) -> None:
        self._space, self._worker = space, Worker("thumbnails", self._failed)
        self.icons: dict[int, QIcon] = {}
        self._wanted: set[int] = set()
        self._has_failed = False
        space.procedure_changed.connect(self._reset)
        space.shutting_down.connect(lambda: self._worker.stop())

    def want(self, positions: Iterable[int]) -> None:
        """Only these are kept."""
        before, self._wanted = self._wanted, set(positions)
        self.icons = {at: icon for at, icon in self.icons.items() if at in self._wanted}
        if self._wanted - before and (procedure := self._space.procedure) and not self._has_failed:
            missing = sorted(self._wanted - self.icons.keys())
            self._worker.submit(partial(self._make, procedure, missing))

    def _reset(self) -> None:
        self._worker.interrupt()
        self.icons, self._wanted, self._has_failed = {}, set(), False

    def _make(self, procedure: OpenProcedure, positions: list[int], job: Job[None]) -> None:
        if self._has_failed:  # this request was already waiting then
            return
        for file, own in groupby(positions, procedure.file_at):
            if not isinstance(file, OpenRecording):
                continue
            with file.recording.reader() as reader:
                for position in own:
                    job.report()
                    try:
                        picture = thumbnail(
                            file.analysed, reader, position - file.start, 2 * SIZE[1]
                        )
                    except InputError:
                        continue  # the player says why, when that frame is shown
                    self._space.runner.post(partial(self._keep, procedure, position, picture))

    def _keep(self, procedure: OpenProcedure, position: int, picture: Picture) -> None:
        if procedure is self._space.procedure:
            self.icons[position] = picture_icon(picture)
            self.ready.emit()

    def _failed(self, error: Exception) -> None:
        self._has_failed = True
        text = f"The findings' pictures cannot be made: {explain(error)}"
        self._space.post_notice(text, lambda: self._has_failed)

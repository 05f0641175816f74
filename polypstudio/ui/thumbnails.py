"""Small pictures of frames, with the model's outline, made in the background."""

from collections.abc import Iterable
from functools import partial
from typing import cast

from PySide6.QtCore import QObject, Qt, Signal
from PySide6.QtGui import QIcon, QPixmap

from polypengine.arrays import Picture
from polypengine.errors import InputError
from polypengine.masks.drawing import draw_mask
from polypengine.media.images import resize
from polypengine.progress import OnProgress, Progress
from polypstudio.jobs.task import Task
from polypstudio.predictions.analysed import AnalysedRecording
from polypstudio.ui.legend import as_image
from polypstudio.ui.playback import Playback

SIZE = (92, 78)


class Thumbnails(QObject):
    ready = Signal()
    _made = Signal(object, int, object)
    _ended = Signal()

    def __init__(self, playback: Playback) -> None:
        super().__init__(playback)
        self._playback = playback
        self.icons: dict[int, QIcon] = {}
        self._wanted: set[int] = set()
        self._task: Task[None] | None = None
        self._made.connect(self._keep, Qt.ConnectionType.QueuedConnection)
        self._ended.connect(self._next, Qt.ConnectionType.QueuedConnection)
        playback.subject_changed.connect(self._reset)

    def want(self, frames: Iterable[int]) -> None:
        """Only these are kept."""
        self._wanted = set(frames)
        self.icons = {frame: icon for frame, icon in self.icons.items() if frame in self._wanted}
        if self._task is None:
            self._next()

    def _reset(self) -> None:
        if self._task is not None:
            self._task.cancel()
            self._task.wait()
        self.icons, self._wanted = {}, set()

    def _next(self) -> None:
        missing, analysed, self._task = (
            sorted(self._wanted - self.icons.keys()),
            self._playback.analysed,
            None,
        )
        if missing and analysed is not None:
            self._task = Task(partial(self._make, analysed, missing), self._ended.emit)

    def _make(
        self, analysed: AnalysedRecording, frames: list[int], on_progress: OnProgress
    ) -> None:
        with analysed.recording.reader() as reader:
            for frame in frames:
                on_progress(Progress("Thumbnails", 0, 0))
                try:
                    picture, prediction = reader.read(frame), analysed.cache.get(frame)
                except InputError:
                    self._made.emit(analysed, frame, None)
                    continue
                if prediction is not None:
                    draw_mask(
                        picture, prediction.mask(), fill=0, outline=max(2, len(picture) // 90)
                    )
                    picture = prediction.field.crop(picture)
                self._made.emit(analysed, frame, resize(picture, 2 * SIZE[0], 2 * SIZE[1]).copy())

    def _keep(self, analysed: AnalysedRecording, frame: int, picture: Picture | None) -> None:
        if analysed is self._playback.analysed:
            icon = self.icons[frame] = QIcon()
            for mode in (QIcon.Mode.Normal, QIcon.Mode.Selected) if picture is not None else ():
                icon.addPixmap(QPixmap.fromImage(as_image(cast(Picture, picture)).copy()), mode)
            self.ready.emit()

"""Finds where a recording is unlike everything that the model learnt from."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

import cv2
import numpy as np

from polypengine.arrays import Floats, Mask
from polypengine.errors import InputError
from polypengine.files import atomic_write
from polypengine.media.field_of_view import Box, find_field_of_view
from polypstudio.jobs.model_service import Background, ModelService
from polypstudio.jobs.worker import Job, Worker
from polypstudio.predictions.analysed import AnalysedRecording

_SAMPLE_COUNT = 400
_SAMPLE_GAP_SECONDS = 0.5
_FILE = "unfamiliar.npz"


class UnfamiliarMap(NamedTuple):
    """One frame's commonness, patch by patch over ``box``. Below 1 a patch is unknown."""

    commonness: Floats
    box: Box

    def mask(self, shape: tuple[int, ...]) -> Mask:
        """Smoothed, since one patch in twenty is unknown even in the training data."""
        mask, smooth = np.zeros(shape[:2], np.bool_), cv2.GaussianBlur(self.commonness, (0, 0), 1)
        self.box.crop(mask)[:] = cv2.resize(smooth, self.box[2:]) < 1
        return mask


@dataclass(eq=False)
class UnfamiliarFrames:
    """The maps of those frames of one recording that have been scored."""

    analysed: AnalysedRecording
    frames: dict[int, UnfamiliarMap] = field(default_factory=dict)

    def shares(self) -> Floats:
        """Each frame's share of unknown patches; NaN for one that was not scored."""
        shares = np.full(len(self.analysed.recording), np.nan, np.float32)
        for index, one in list(self.frames.items()):
            shares[index] = (one.commonness < 1).mean()
        return shares


class UnfamiliarScanner:
    """Scores the current frame and a sample of the others for unfamiliar content, on a worker."""

    def __init__(
        self,
        service: ModelService,
        on_found: Callable[[], None],
        on_error: Callable[[Exception], None],
    ) -> None:
        self._service, self._on_found, self._on_error = service, on_found, on_error
        self._worker, self._failed = Worker("unfamiliar", self._fail), False
        self.found: UnfamiliarFrames | None = None
        self._index: int | None = None
        self._scan: _Scan | None = None
        service.on_background_changed.append(self._wake)

    def watch(self, analysed: AnalysedRecording | None, index: int | None) -> None:
        """With no ``index`` the recording is playing, and scoring waits."""
        before = self.found, self._index
        if analysed is not (self.found.analysed if self.found else None):
            self.found = UnfamiliarFrames(analysed) if analysed else None
        self._index = index if analysed else None
        if (self.found, self._index) != before:
            self._wake()

    def stop(self) -> None:
        self.found = None
        self._worker.stop(self._release)

    def _wake(self) -> None:
        if (self.found or self._scan) and not self._failed:
            self._worker.submit(self._serve)

    def _fail(self, error: Exception) -> None:
        self._failed = True
        self._on_error(error)

    def _serve(self, job: Job[None]) -> None:
        found, current = self.found, self._index
        if found is not (self._scan.found if self._scan else None):
            self._release()
            self._scan = _Scan(found) if found else None
            self._on_found()
        if (scan := self._scan) is None or current is None or self._failed:
            return
        for index in (current, *scan.samples):
            if job.interrupted.is_set() or self._service.background == Background.NOTHING:
                return
            if index not in scan.tried:
                self._service.with_fallback(partial(scan.score, self._service, index))
                self._on_found()

    def _release(self) -> None:
        if self._scan is not None:
            self._scan.close()
        self._scan = None


class _Scan:
    """The scoring of one recording. Its maps are kept beside the recording's predictions."""

    def __init__(self, found: UnfamiliarFrames) -> None:
        self.found, recording = found, found.analysed.recording
        self._path, self._reader = found.analysed.cache.folder / _FILE, recording.reader()
        with suppress(Exception), np.load(self._path) as kept:  # if damaged, it is scored again
            rows = zip(kept["frames"].tolist(), kept["maps"], kept["boxes"].tolist(), strict=True)
            found.frames |= {i: UnfamiliarMap(m.astype(np.float32), Box(*b)) for i, m, b in rows}
        self.tried, self._kept_count = set(found.frames), len(found.frames)
        spaced = 1 + int(recording.times[-1] / _SAMPLE_GAP_SECONDS)
        count = min(len(recording) if recording.stills else spaced, _SAMPLE_COUNT)
        self.samples = np.linspace(0, len(recording) - 1, count).round().astype(int).tolist()

    def score(self, service: ModelService, index: int) -> None:
        familiarity = service.familiarity()
        with suppress(InputError):  # the player reports a frame that cannot be read
            picture, box = self._reader.read(index), self.found.analysed.field
            if box is None or picture.shape[1::-1] != self._reader.size:
                box = find_field_of_view([picture])
            self.found.frames[index] = UnfamiliarMap(familiarity.commonness(box.crop(picture)), box)
        self.tried.add(index)

    def close(self) -> None:
        self._reader.close()
        if len(frames := self.found.frames) > self._kept_count:
            maps, boxes = zip(*frames.values(), strict=True)
            with suppress(OSError):
                self._path.parent.mkdir(parents=True, exist_ok=True)
                with atomic_write(self._path) as scratch:
                    np.savez(
                        scratch, frames=list(frames), maps=np.array(maps, np.float16), boxes=boxes
                    )

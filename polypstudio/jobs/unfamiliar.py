"""The thread that finds where a recording is unlike all that the model learnt from."""

import threading
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, NamedTuple

import cv2
import numpy as np

from polypengine.arrays import Floats, Mask
from polypengine.errors import InputError, UserError, describe
from polypengine.files import written_aside
from polypengine.media.field_of_view import Box, find_field_of_view
from polypstudio.log import note_fault
from polypstudio.predictions.analysed import AnalysedRecording
from polypstudio.predictions.model_choice import ModelChoice
from polypstudio.predictions.models import source_model

if TYPE_CHECKING:
    from polypengine.uniam.familiarity import Familiarity

_SAMPLES, _APART_SECONDS = 400, 0.5
_FILE = "unfamiliar.npz"


class UnfamiliarMap(NamedTuple):
    commonness: Floats
    box: Box

    def mask(self, shape: tuple[int, ...]) -> Mask:
        """Smoothed, since one patch in twenty is unknown even in the training data."""
        mask, smooth = np.zeros(shape[:2], np.bool_), cv2.GaussianBlur(self.commonness, (0, 0), 1)
        self.box.crop(mask)[:] = cv2.resize(smooth, self.box[2:]) < 1
        return mask


@dataclass(eq=False)
class Unfamiliar:
    analysed: AnalysedRecording
    frames: dict[int, UnfamiliarMap] = field(default_factory=dict)

    def shares(self) -> Floats:
        """Each frame's share of unknown patches; NaN for one that was not looked at."""
        shares = np.full(len(self.analysed.recording), np.nan, np.float32)
        for index, one in list(self.frames.items()):
            shares[index] = (one.commonness < 1).mean()
        return shares


class UnfamiliarScanner:
    """It looks at the frame on screen and at samples of the rest. Callbacks run on its thread."""

    def __init__(
        self, model: ModelChoice, on_found: Callable[[], None], on_notice: Callable[[str], None]
    ) -> None:
        self._model, self._on_found, self._on_notice = model, on_found, on_notice
        self.found: Unfamiliar | None = None
        self._index: int | None = None
        self._changed, self._stopping = threading.Event(), False
        self._thread = threading.Thread(target=self._run, name="lookout", daemon=True)

    def watch(self, analysed: AnalysedRecording | None, index: int | None) -> None:
        """With no ``index`` the recording is playing, and keeps the machine."""
        if analysed is not (self.found.analysed if self.found else None):
            self.found = Unfamiliar(analysed) if analysed else None
        self._index = index
        self._changed.set()
        if analysed is not None and self._thread.ident is None:
            self._thread.start()

    def stop(self) -> None:
        self._stopping, self.found = True, None
        self._changed.set()
        if self._thread.ident is not None:
            self._thread.join()

    def _run(self) -> None:
        try:
            from polypengine.devices import choose_device
            from polypengine.uniam.familiarity import Familiarity

            source, device = source_model(self._model.path), choose_device(self._model.device)
            familiarity = Familiarity(source, device)
            while not self._stopping:
                self._changed.wait()
                self._changed.clear()
                if found := self.found:
                    self._survey(found, familiarity)
        except Exception as error:
            where = "" if isinstance(error, UserError) else f". {note_fault(error)}"
            self._on_notice(f"Unfamiliar content cannot be shown: {describe(error)}{where}")

    def _survey(self, found: Unfamiliar, familiarity: "Familiarity") -> None:
        analysed, frames = found.analysed, found.frames
        recording, path = analysed.recording, analysed.cache.folder / _FILE
        with suppress(Exception), np.load(path) as kept:  # a damaged file only means looking again
            rows = zip(kept["frames"].tolist(), kept["maps"], kept["boxes"].tolist(), strict=True)
            frames |= {i: UnfamiliarMap(m.astype(np.float32), Box(*box)) for i, m, box in rows}
            self._on_found()
        count = (
            len(recording) if recording.stills else 1 + int(recording.times[-1] / _APART_SECONDS)
        )
        samples = (
            np.linspace(0, len(recording) - 1, min(count, _SAMPLES)).round().astype(int).tolist()
        )
        known, tried = len(frames), set(frames)
        with recording.reader() as reader:
            while True:
                self._changed.clear()
                if self.found is not found:
                    break
                wanted = [] if self._index is None else [self._index, *samples]
                index = next((one for one in wanted if one not in tried), None)
                if index is None:
                    self._changed.wait()
                    continue
                tried.add(index)
                with suppress(InputError):
                    picture, box = reader.read(index), analysed.field
                    if box is None or picture.shape[1::-1] != reader.size:
                        box = find_field_of_view([picture])
                    frames[index] = UnfamiliarMap(familiarity.commonness(box.crop(picture)), box)
                    self._on_found()
        self._changed.set()
        if len(frames) > known:
            maps, boxes = zip(*frames.values(), strict=True)
            with suppress(OSError):
                path.parent.mkdir(parents=True, exist_ok=True)
                with written_aside(path) as scratch:
                    np.savez(
                        scratch, frames=list(frames), maps=np.array(maps, np.float16), boxes=boxes
                    )

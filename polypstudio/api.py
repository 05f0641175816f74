"""The Python API. Every other module is internal, and may change."""

import os
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

from polypengine.arrays import Mask
from polypengine.errors import UserError
from polypengine.inference.modes import Mode, default_mode, open_stream
from polypengine.media import opening
from polypengine.media.recording import Decoding, Recording
from polypengine.shipped import MODEL, resource
from polypstudio.paths import conversions_folder
from polypstudio.project.store import Project

__all__ = ["Model", "Segmented", "StoredFrame", "UserError", "open_recording", "read_project"]


@dataclass(frozen=True, eq=False)
class Segmented:
    """The model's result for one frame."""

    frame: int
    seconds: float
    mask: Mask
    score: float
    """The cut-off below which the frame counts as showing a polyp."""
    interpolated: bool
    """Whether the fast mode skipped the frame, and made its mask from those either side."""


@dataclass(frozen=True, eq=False)
class StoredFrame:
    """A frame of a project, with its state and its stored masks."""

    recording: str
    frame: int
    seconds: float
    state: str
    masks: dict[int, Mask]
    """By lesion number."""
    decoding: int = Decoding.LATEST
    """Give this to `open_recording`, to get the pictures that the masks were made on."""


def open_recording(
    path: str | os.PathLike[str], *, stills: bool = False, decoding: int = Decoding.LATEST
) -> Recording:
    """A video, a DICOM file, an image, or a folder of images, which may be unrelated ``stills``."""
    if decoding not in [*Decoding]:
        raise UserError(f"the decoding must be from 1 to {Decoding.LATEST}, not {decoding}")
    return opening.open_recording(Path(path), stills=stills, decoding=Decoding(decoding))


class Model:
    """A loaded model that segments recordings."""

    def __init__(self, path: str | os.PathLike[str] | None = None, *, device: str = "auto") -> None:
        """Load a model file, or the shipped model."""
        from polypengine.devices import choose_device
        from polypengine.inference.segmenter import Segmenter

        file = resource(MODEL) if path is None else Path(path)
        self._segmenter = Segmenter(file, choose_device(device), conversions=conversions_folder())

    def segment(
        self, recording: Recording, *, mode: Mode | None = None, cutoff: float | None = None
    ) -> Iterator[Segmented]:
        """Every frame in order, in memory that does not grow."""
        cutoff = self._segmenter.header.cutoff if cutoff is None else cutoff
        if not 0 < cutoff < 1:
            raise UserError(f"the cut-off must lie between 0 and 1, not {cutoff}")
        mode = mode or default_mode(self._segmenter)
        with recording.reader() as reader:
            count, field = len(reader), reader.field_of_view()
            stream = open_stream(mode, self._segmenter, reader.read, count, field, reader.size)
            with closing(stream.predictions(count)) as predictions:
                for index, one in enumerate(predictions):
                    seconds = float(reader.times[index])
                    yield Segmented(index, seconds, one.mask(cutoff), one.score, one.interpolated)


def read_project(path: str | os.PathLike[str]) -> Iterator[StoredFrame]:
    """Each frame that is not unreviewed. The project may be open in the window meanwhile."""
    with Project.open(Path(path), read_only=True) as opened, opened.snapshot() as project:
        for row in project.recordings():
            numbers = {lesion.uuid: lesion.number for lesion in project.lesions(row.uuid)}
            for frame in project.frames(row.uuid):
                masks = {numbers[key]: mask for key, mask in project.masks(frame).items()}
                state = str(frame.state)
                yield StoredFrame(row.name, frame.frame, frame.seconds, state, masks, row.decoding)

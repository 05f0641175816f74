"""What de-identification blanks in a recording's frames."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import count

import cv2
import numpy as np

from polypengine.arrays import Mask, Picture
from polypengine.errors import InputError
from polypengine.lettering import boxes
from polypengine.lettering.lines import find_lines
from polypengine.lettering.onset import new_strokes
from polypengine.lettering.search import find_lettering
from polypengine.media.changes import RecordingChangedError
from polypengine.media.field_of_view import Box, find_field_of_view
from polypengine.media.outline import find_outline
from polypengine.media.recording import Recording
from polypengine.progress import OnProgress, Progress, ignore_progress
from polypstudio.project.rows import RecordingRow

_STAGE = "Looking for lettering"
_SAMPLES = 16
_FEW_FRAMES = 24
"""Up to this many frames of a recording are each searched for lettering."""
_KEPT_SHARE = 0.9
"""Lettering stays visible only if this much of it lies in an area that the user kept."""
_MASK_OVERHANG_SHARE = 0.01
"""This much of a mask may lie outside the outline unremarked, as hand-drawn masks often do."""


@dataclass(frozen=True)
class RecordingSearch:
    """What a sample of a recording's frames shows."""

    field: Box
    """For stills, the field of view that those of the recording's size usually have."""
    outline: Mask
    lettering: list[Box]
    lettering_varies: bool


@dataclass(frozen=True)
class Blanking:
    """What is blanked in one frame: all outside ``outline``, and the areas."""

    outline: Mask
    lettering: list[Box]
    marked: list[Box]

    @cached_property
    def shown(self) -> Mask:
        shown = self.outline.copy()
        for area in (*self.lettering, *self.marked):
            area.crop(shown)[:] = False
        return shown

    def apply(self, picture: Picture) -> Picture:
        return np.asarray(cv2.copyTo(picture, self.shown.view(np.uint8)), np.uint8)

    def covers(self, mask: Mask) -> bool:
        """Whether part of a lesion is blanked."""
        if any(area.crop(mask).any() for area in (*self.lettering, *self.marked)):
            return True
        outside = np.count_nonzero(mask & ~self.outline)
        return bool(outside > _MASK_OVERHANG_SHARE * np.count_nonzero(mask))


def search_recording(
    row: RecordingRow, recording: Recording, on_progress: OnProgress = ignore_progress
) -> RecordingSearch:
    """Reads the same number of frames however long the recording is."""
    samples = _samples(recording, on_progress)
    field = row.field or _usual_field(samples)
    steps = count(1)
    lettering = find_lettering(
        samples, field, lambda: on_progress(Progress(_STAGE, next(steps), len(samples)))
    )
    areas = lettering.lasting if row.stills or lettering.varies else lettering.all
    return RecordingSearch(field, find_outline(samples, field), areas, lettering.varies)


def blanked_lettering(row: RecordingRow, found: Iterable[Box]) -> list[Box]:
    """The found areas, less those that the user removed."""
    kept = row.kept
    return [area for area in found if not boxes.lies_in(area, kept, _KEPT_SHARE)]


class Blanker:
    """Gives the blanking of one recording's frames, which are asked for in order.

    It also looks for lettering that the sample missed, and blanks that from there on.
    """

    def __init__(
        self,
        row: RecordingRow,
        recording: Recording,
        search: RecordingSearch,
        frame_count: int,
        more: Sequence[Box] = (),
    ) -> None:
        """``frame_count`` is how many frames will be asked for; ``more`` are further areas."""
        self._row, self._recording, self._search = row, recording, search
        self._few = frame_count <= _FEW_FRAMES
        lettering = blanked_lettering(row, search.lettering)
        self._shared = Blanking(search.outline, lettering, [*row.hidden, *more])
        self._previous: Picture | None = None

    def certain(self, picture: Picture) -> Blanking:
        """What is blanked in this frame whichever others are exported with it."""
        shared = self._shared
        if not self._stands_alone(picture):
            return shared
        usual_size = picture.shape[:2] == shared.outline.shape
        field, outline = self._search.field, shared.outline
        if self._row.stills or not usual_size:
            own = find_field_of_view([picture])
            # In a picture too dark to tell, the answer is the whole frame, or else a lit panel.
            unsure = _is_whole(own, picture) or not boxes.lies_in(own, [field], 0.5)
            field = field if usual_size and unsure else own
            outline = find_outline([picture], field)
        lettering = shared.lettering if usual_size else []
        return Blanking(outline, self._with_lines(lettering, picture, field), shared.marked)

    def __call__(self, index: int, picture: Picture) -> Blanking:
        if self._stands_alone(picture):
            return self.certain(picture)
        shared = self._shared
        if self._few or self._may_have_new_lettering(index, picture):
            lettering = self._with_lines(shared.lettering, picture, self._search.field)
            if lettering != shared.lettering:
                self._shared = Blanking(shared.outline, lettering, shared.marked)
        self._previous = picture
        return self._shared

    def _stands_alone(self, picture: Picture) -> bool:
        odd_size = picture.shape[:2] != self._search.outline.shape
        return bool(self._row.stills) or self._search.lettering_varies or odd_size

    def _with_lines(self, known: list[Box], picture: Picture, field: Box) -> list[Box]:
        lines = find_lines(picture, field, known)
        new = [line.box for line in lines if line.sure and not boxes.lies_in(line.text, known)]
        return boxes.merged([*known, *blanked_lettering(self._row, new)]) if new else known

    def _may_have_new_lettering(self, index: int, picture: Picture) -> bool:
        following = _read(self._recording, index + 1)
        if self._previous is None or following is None or following.shape != picture.shape:
            return True
        return new_strokes(self._previous, picture, following, self._shared.shown)


def _samples(recording: Recording, on_progress: OnProgress) -> list[Picture]:
    quick = recording.seek_points()
    pool = quick if len(quick) >= _SAMPLES else np.arange(len(recording))
    chosen = pool[np.linspace(0, len(pool) - 1, _SAMPLES).round().astype(int)]
    chosen[-1] = len(recording) - 1  # where a counter is at its longest
    samples = [recording.read(0)]
    for index in np.unique(chosen)[1:].tolist():
        on_progress(Progress(_STAGE, 0, len(chosen)))
        picture = _read(recording, index)
        if picture is not None and picture.shape == samples[0].shape:
            samples.append(picture)
    return samples


def _read(recording: Recording, index: int) -> Picture | None:
    """A frame that cannot be read stops an export only if it is one of the exported ones."""
    try:
        return recording.read(index)
    except RecordingChangedError:
        raise
    except InputError:
        return None


def _usual_field(stills: Sequence[Picture]) -> Box:
    """The middle one by area, of the fields of view that leave something out."""
    fields = [find_field_of_view([picture]) for picture in stills]
    sure = sorted((one for one in fields if not _is_whole(one, stills[0])), key=boxes.area)
    return sure[len(sure) // 2] if 2 * len(sure) >= len(fields) else max(fields, key=boxes.area)


def _is_whole(field: Box, picture: Picture) -> bool:
    return (field.height, field.width) == picture.shape[:2]

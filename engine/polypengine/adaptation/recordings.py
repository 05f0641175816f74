"""What adaptation learns from: recordings, with whatever people have checked in them. No torch."""

import hashlib
import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from polypengine.arrays import Mask
from polypengine.datasets import LabelledSet, Sample
from polypengine.files import distinct_names
from polypengine.media.field_of_view import Box
from polypengine.media.fingerprint import content_fingerprint
from polypengine.media.folder import ImageFiles
from polypengine.media.recording import Recording


class FrameKey(NamedTuple):
    """Names a frame by its recording's content, so that it holds in any project."""

    recording: str
    """A `TrainingRecording.key`."""
    frame: int


class CheckedFrame(NamedTuple):
    """A frame's label that a person has checked. Its mask is loaded when it is needed."""

    load: Callable[[], Mask] | None
    """None for a frame with no polyp."""
    approved: bool = False
    """Whether it is a model's own mask that a person approved unedited."""


@dataclass(frozen=True, eq=False)
class TrainingRecording:
    """A recording to learn from, with its checked frames and the frames to leave out."""

    key: str
    """A fingerprint of the content."""
    name: str
    media: Recording
    box: Box | None
    """The field of view; None for stills."""
    labels: Mapping[int, CheckedFrame] = field(default_factory=dict)
    skip: Mask | None = None
    """Frames that must get no pseudo-label."""
    patient: str = ""
    """A key that one patient's recordings share. With none, it is a patient by itself."""
    validation: bool = False
    """Whether a person has set it aside for validation."""
    passages: Mask | None = None
    """The frames in which a person has said that a lesion is, whether or not they are checked."""

    @cached_property
    def lesion_frames(self) -> list[int]:
        """Those in a passage, and those with a checked mask."""
        masked = [index for index, label in self.labels.items() if label.load]
        return masked + ([] if self.passages is None else np.flatnonzero(self.passages).tolist())


def digest(*parts: object) -> str:
    """A stable hash, which also serves as an order that does not depend on the data's own."""
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:16]


def training_recording(recording: Recording, name: str) -> TrainingRecording:
    return TrainingRecording(
        content_fingerprint(recording.path), name, recording, recording.field_of_view()
    )


def recording_names(paths: Sequence[Path]) -> list[str]:
    """Names that tell the paths apart. A folder called "images" goes by its parent's name."""
    absolute = (Path(os.path.abspath(path)) for path in paths)
    return distinct_names(
        [
            path.parent if path.is_dir() and path.name.lower() in ("images", "frames") else path
            for path in absolute
        ]
    )


def labelled_recordings(sets: Sequence[LabelledSet]) -> list[TrainingRecording]:
    """One recording for each clip, and one for each set's stills, without held-out splits."""
    groups: list[tuple[str, Sequence[Sample], bool]] = []
    for one in (one.for_training() for one in sets):
        clips = [clip.samples for clip in one.clips]
        groups += [(f"{one.name} {n}", c, False) for n, c in enumerate(clips, 1) if len(c) > 1]
        if stills := [clip[0] for clip in clips if len(clip) == 1]:
            groups.append((one.name, stills, True))
    recordings = []
    for name, samples, unrelated in groups:
        images = [sample.image for sample in samples]
        recording = ImageFiles(images[0].parent, images, stills=unrelated)
        labels = {
            index: CheckedFrame(partial(_mask, sample) if sample.shows_polyp() else None)
            for index, sample in enumerate(samples)
        }
        key = digest([content_fingerprint(image) for image in images])
        recordings.append(
            TrainingRecording(key, name, recording, recording.field_of_view(), labels)
        )
    return recordings


def _mask(sample: Sample) -> Mask:
    return sample.load()[1]

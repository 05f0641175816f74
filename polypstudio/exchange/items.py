"""The frames that an export takes from a project, ready for any format."""

from collections.abc import Callable, Generator
from contextlib import AbstractContextManager, ExitStack
from dataclasses import dataclass
from functools import partial
from typing import Any, Protocol, TypeAlias

import numpy as np
from numpy.typing import NDArray

from polypengine.arrays import Mask, Picture
from polypengine.errors import InputError
from polypengine.masks.drawing import MASK_COLOUR, Colour
from polypengine.media.recording import Recording
from polypengine.names import readable_name
from polypstudio.exchange.options import ExportOptions
from polypstudio.project.names import pseudonym
from polypstudio.project.policy import FramePolicy
from polypstudio.project.rows import RecordingRow
from polypstudio.project.store import Project

PREDICTED = "predicted"
"""The exported state of an unreviewed frame that carries the model's mask."""

Predict: TypeAlias = Callable[[int], tuple[Mask, str]]
"""From a frame to the model's exact mask, and the model's fingerprint."""
Predictions: TypeAlias = Callable[[RecordingRow, Recording], AbstractContextManager[Predict]]


@dataclass(frozen=True)
class Part:
    """One recording, as the export names it."""

    name: str
    split: str
    patient: str
    size: tuple[int, int]
    frame_rate: float
    colours: dict[int, Colour]
    """By mask value: each lesion's number, then `predicted_value`."""

    @property
    def predicted_value(self) -> int:
        """What stands for the model's mask, which belongs to no lesion yet."""
        return max(self.colours)

    @property
    def value_type(self) -> type[np.uint8] | type[np.uint16]:
        return np.uint8 if self.predicted_value < 256 else np.uint16


@dataclass(frozen=True)
class Item:
    """One exported frame: its picture, its masks by value, and who or what gave them."""

    part: Part
    frame: int
    name: str
    seconds: float
    state: str
    origin: str
    reviewer: str
    model: str
    blind: bool
    picture: Picture
    masks: dict[int, Mask]

    def values(self) -> NDArray[Any]:
        """One value for each lesion, and 0 elsewhere."""
        values = np.zeros(self.picture.shape[:2], self.part.value_type)
        for value, mask in self.masks.items():
            values[mask] = value
        return values


class Writer(Protocol):
    """Each format has a context manager that yields one of these."""

    def __call__(self, item: Item) -> dict[str, Any]:
        """Write a frame, and return where it went, for the manifest."""


def chosen_frames(project: Project, row: RecordingRow, options: ExportOptions) -> NDArray[np.int64]:
    exported = partial(
        FramePolicy.of(project, row).exported,
        propagated=options.propagated,
        predicted=options.predicted,
        poor=not options.skip_poor,
    )
    # Every nth is counted first, so that de-identifying does not shift which frames are taken.
    frames = np.flatnonzero(exported())[:: options.every]
    return frames[exported(out_of_body=options.out_of_body or not options.deidentify)[frames]]


def describe_part(
    project: Project, row: RecordingRow, recording: Recording, deidentify: bool
) -> Part:
    colours = {lesion.number: lesion.rgb for lesion in project.lesions(row.uuid)}
    colours[max(colours, default=0) + 1] = MASK_COLOUR
    name = pseudonym(project, "recording", row.uuid) if deidentify else row.name
    patient = pseudonym(project, "patient", row.patient) if deidentify else row.patient
    return Part(name, row.split, patient, recording.size, recording.frame_rate, colours)


def items(
    project: Project,
    row: RecordingRow,
    recording: Recording,
    part: Part,
    options: ExportOptions,
    predictions: Predictions | None,
) -> Generator[Item, None, None]:
    """The pictures are as recorded. Blanking them is the export's next step."""
    numbers = {lesion.uuid: lesion.number for lesion in project.lesions(row.uuid)}
    with ExitStack() as stack:
        predict = None
        for index in chosen_frames(project, row, options).tolist():
            picture, stored = recording.read(index), project.frame(row.uuid, index)
            if stored is None:
                assert predictions is not None
                predict = predict or stack.enter_context(predictions(row, recording))
                mask, model = predict(index)
                masks = {part.predicted_value: mask} if mask.any() else {}
                state, origin, reviewer, blind = PREDICTED, PREDICTED, "", False
            else:
                if stored.size != picture.shape[1::-1]:
                    raise InputError(
                        recording.path, f"frame {index} has changed size since its mask was made"
                    )
                masks = dict(
                    sorted((numbers[k], mask) for k, mask in project.masks(stored).items())
                )
                state, origin, model = stored.state.value, stored.origin.value, stored.model
                reviewer, blind = stored.reviewer, bool(stored.blind)
            name = readable_name(recording.frame_name(index))
            if name != recording.frame_name(index):  # two names may differ only in what was lost
                name = f"{name}_{index:06d}"
            if options.deidentify:
                name, reviewer = f"{index:06d}", pseudonym(project, "reviewer", reviewer)
            seconds = round(float(recording.times[index]), 6)
            yield Item(
                part, index, name, seconds, state, origin, reviewer, model, blind, picture, masks
            )

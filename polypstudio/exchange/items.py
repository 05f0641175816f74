"""The frames that an export takes from a project, ready for any format."""

from collections.abc import Callable, Generator
from contextlib import AbstractContextManager, ExitStack
from dataclasses import dataclass
from typing import Any, Protocol, TypeAlias

import numpy as np
from numpy.typing import NDArray

from polypengine.arrays import Mask, Picture
from polypengine.errors import InputError
from polypengine.masks.drawing import MASK_COLOUR, Colour
from polypengine.media.field_of_view import Box
from polypengine.media.recording import Recording
from polypengine.names import readable_name
from polypstudio.exchange.options import ExportOptions
from polypstudio.exchange.records import Record, sharing_for
from polypstudio.project import rows
from polypstudio.project.names import pseudonym
from polypstudio.project.policy import FramePolicy
from polypstudio.project.procedures import procedure_of
from polypstudio.project.record import LESION
from polypstudio.project.rows import CHECKED, TAGS, Lesion, Origin, RecordingRow
from polypstudio.project.store import Project

PREDICTED = "predicted"
"""The exported state of an unreviewed frame that carries the model's mask."""
REJECTED, REJECTED_FINDING = "rejected", "rejected_finding"
"""The exported state and origin of an unreviewed frame in a finding that a person rejected."""

Predict: TypeAlias = Callable[[int], tuple[Mask, str]]
"""From a frame to the model's exact mask, and the model's fingerprint."""
Predictions: TypeAlias = Callable[[RecordingRow, Recording], AbstractContextManager[Predict]]


@dataclass(frozen=True)
class ExportPart:
    """One recording, as the export names it."""

    name: str
    split: str
    patient: str
    patient_pseudonym: str
    procedure: str
    size: tuple[int, int]
    """Of the exported pictures. Stills can differ from it."""
    frame_rate: float
    colours: dict[int, Colour]
    """By mask value: each lesion's number, then `predicted_value`."""
    lesions: dict[int, Lesion]
    """By mask value, as are the records."""
    records: dict[int, Record]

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

    part: ExportPart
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
    mask_origins: dict[int, str]
    """For the stored masks. Two lesions in one frame can have come about differently."""
    tags: tuple[str, ...] = ()
    """The kinds of the marks that say how it was filmed."""
    crop: Box | None = None
    """Where the picture lies in the whole frame, if it was cut."""

    @property
    def checked(self) -> bool:
        return self.state in CHECKED

    @property
    def adjudicated(self) -> bool:
        return self.origin == Origin.ADJUDICATED

    @property
    def unique_name(self) -> str:
        """No other frame has it, whatever the recordings and their images are called."""
        return f"{self.part.name}_{self.frame:06d}"

    @property
    def mask_pixels(self) -> int:
        return sum(int(np.count_nonzero(mask)) for mask in self.masks.values())

    def place(self, flat: bool) -> str:
        """Its path in a folder of all the recordings, with no suffix."""
        return self.unique_name if flat else f"{self.part.name}/{self.name}"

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
    policy = FramePolicy.of(project, row)
    chosen = policy.exported(
        propagated=options.propagated, predicted=options.predicted, poor=not options.skip_poor
    )
    if options.rejected:
        chosen |= policy.teaches_no_polyp & ~(policy.poor & options.skip_poor)
    # Every nth is counted first, so that de-identifying does not shift which frames are taken.
    frames = np.flatnonzero(chosen)[:: options.every]
    if options.deidentify and not options.out_of_body:
        return frames[~policy.marked("out_of_body")[frames]]
    return frames


def describe_part(
    project: Project, row: RecordingRow, recording: Recording, options: ExportOptions
) -> ExportPart:
    deidentify, sharing = options.deidentify, sharing_for(project, options.deidentify)
    lesions = {lesion.number: lesion for lesion in project.lesions_in(row.uuid)}
    colours = {number: lesion.rgb for number, lesion in lesions.items()}
    colours[project.highest_lesion_number(row.uuid) + 1] = MASK_COLOUR
    patient = pseudonym(project, "patient", row.patient)
    return ExportPart(
        name=pseudonym(project, "recording", row.uuid) if deidentify else row.name,
        split=row.split,
        patient=patient if deidentify else row.patient,
        patient_pseudonym=patient,
        procedure=sharing.procedure_name(procedure_of(project, row)),
        size=(row.field.width, row.field.height) if options.crop and row.field else recording.size,
        frame_rate=recording.frame_rate,
        colours=colours,
        lesions=lesions,
        records={n: sharing.record(LESION, lesion) for n, lesion in lesions.items()},
    )


def items(
    project: Project,
    row: RecordingRow,
    recording: Recording,
    part: ExportPart,
    options: ExportOptions,
    predictions: Predictions | None,
) -> Generator[Item, None, None]:
    """The pictures are as recorded. Blanking and cropping are the export's next steps."""
    numbers = {lesion.uuid: number for number, lesion in part.lesions.items()}
    policy = FramePolicy.of(project, row)
    tagged = {kind: policy.marked(kind) for kind in TAGS}
    with ExitStack() as stack:
        predict = None
        for index in chosen_frames(project, row, options).tolist():
            picture, stored = recording.read(index), project.frame(row.uuid, index)
            masks: dict[int, Mask] = {}
            origins: dict[int, str] = {}
            if stored is None and policy.rejected[index]:
                state, origin, model, blind = REJECTED, REJECTED_FINDING, "", False
                reviewer = policy.marks_at(index, rows.REJECTED)[0].reviewer
            elif stored is None:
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
                origins = {
                    numbers[one.lesion]: str(one.origin)
                    for one in project.mask_rows(row.uuid, index)
                }
                state, origin, model = stored.state.value, stored.origin.value, stored.model
                reviewer, blind = stored.reviewer, bool(stored.blind)
            name = readable_name(recording.frame_name(index))
            if name != recording.frame_name(index):  # two names may differ only in what was lost
                name = f"{name}_{index:06d}"
            if options.deidentify:
                name, reviewer = f"{index:06d}", pseudonym(project, "reviewer", reviewer)
            seconds = round(float(recording.times[index]), 6)
            label = state, origin, reviewer, model, blind
            tags = tuple(kind for kind, frames in tagged.items() if frames[index])
            yield Item(part, index, name, seconds, *label, picture, masks, origins, tags)

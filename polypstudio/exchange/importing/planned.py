"""What an import would do, and the one change that does it."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from polypengine.errors import InputError, UserError
from polypengine.masks.packing import PackedMask, pack, unpack
from polypengine.media.recording import Recording
from polypstudio.exchange.entries import MaskObject, MaskSource
from polypstudio.exchange.importing.categories import Categories
from polypstudio.exchange.importing.choices import Question
from polypstudio.exchange.importing.lesions import FrameMasks, LesionAssigner
from polypstudio.exchange.importing.objects import SAME_BOX_OVERLAP, box_overlap
from polypstudio.exchange.importing.records import RecordFiller
from polypstudio.formatting import counted
from polypstudio.project.rows import (
    Change,
    FrameRow,
    MaskRow,
    Origin,
    ProcedureRow,
    RecordingRow,
    RowChange,
    State,
)
from polypstudio.project.store import Project


class PlannedFrame(NamedTuple):
    """What one frame will hold, and the name of the mask that says so."""

    state: State
    masks: FrameMasks
    name: str
    boxed: Sequence[MaskObject] = ()
    """All its polyps, while some are still boxes. Until then ``masks`` has the boxes' pixels."""
    model: str = ""
    """The fingerprint of the model that made masks of the boxes."""


class Counts(NamedTuple):
    """What an import does to the recording's frames. The three add up to all of them."""

    with_polyp: int
    no_polyp: int
    left_alone: int


@dataclass
class ImportPlan:
    """What an import would do. While it has questions, it shows the likeliest reading."""

    row: RecordingRow
    recording: Recording
    source: MaskSource
    rule: str = ""
    counted: bool = False
    """Whether the numbers in the masks' names were taken for places in the recording."""
    checked: bool = True
    """Whether the masks count as checked by a person."""
    doubted: int = 0
    """How many frames have a mask that, by its file, nobody may have checked."""
    empty: int = 0
    """How many frames have a black mask, or are listed with no outline."""
    objects: dict[int, Sequence[MaskObject]] = field(default_factory=dict)
    """What the source has on each frame, polyp or not."""
    questions: list[Question] = field(default_factory=list)
    categories: Categories = field(default_factory=lambda: Categories({}, frozenset()))
    frames: dict[int, PlannedFrame] = field(default_factory=dict)
    same: dict[int, FrameMasks] = field(default_factory=dict)
    """The frames that already have exactly these masks."""
    problems: list[str] = field(default_factory=list)
    """A line for each mask that cannot be used."""
    advice: str = ""
    """What might put the problems right."""
    conflicts: list[int] = field(default_factory=list)
    """The frames that a person has already decided otherwise."""

    @property
    def unchanged(self) -> int:
        return len(self.same)

    def written(self, *, overwrite: bool) -> list[int]:
        return sorted(self.frames.keys() - set(() if overwrite else self.conflicts))

    def counts(self, *, overwrite: bool) -> Counts:
        frames = self.written(overwrite=overwrite)
        with_polyp = sum(bool(self.frames[index].masks) for index in frames)
        return Counts(with_polyp, len(frames) - with_polyp, self.row.frame_count - len(frames))

    def proposals(self, *, overwrite: bool) -> int:
        """How many of the frames with a polyp stay unchecked."""
        states = (self.frames[index].state for index in self.written(overwrite=overwrite))
        return sum(not state.checked for state in states)

    def boxed(self, *, overwrite: bool) -> list[int]:
        """The frames with a box whose mask is still to be made."""
        return [index for index in self.written(overwrite=overwrite) if self.frames[index].boxed]

    def summary(self, *, overwrite: bool) -> str:
        with_polyp, no_polyp, left_alone = self.counts(overwrite=overwrite)
        proposals = self.proposals(overwrite=overwrite)
        unchecked = f" ({proposals:,} of them unchecked)" if proposals else ""
        return (
            f"{counted(with_polyp + no_polyp, 'frame')}, matched by {self.rule}: {with_polyp:,} "
            f"with a polyp{unchecked}, {no_polyp:,} as no polyp, and {left_alone:,} left alone"
        )

    def is_ready(self, *, skip_problems: bool, overwrite: bool) -> bool:
        """Whether there is something to import, and nothing is left to settle."""
        settled = not self.questions and (skip_problems or not self.problems)
        return settled and bool(self.written(overwrite=overwrite))


def add_frame(plan: ImportPlan, project: Project | None, index: int, planned: PlannedFrame) -> None:
    """Adds a frame to the plan, as new, as a conflict, or as what the project has already."""
    stored = project.frame(plan.row.uuid, index) if project else None
    if project and stored and (stored.state.checked or not planned.state.checked):
        old = [row.packed for row in project.mask_rows(plan.row.uuid, index)]
        size, new = plan.recording.frame_size(index), list(planned.masks.values())
        # A binary mask cannot tell two lesions apart, so it agrees with any that it covers exactly.
        alike = sorted(old) == sorted(new) or (
            len(new) < len(old) and _union(old, size) == _union(new, size)
        )
        if planned.boxed:  # a checked mask that fills its box is what the box was to lead to
            alike = stored.state.checked and _fill(old, new)
        if alike and stored.state != State.UNUSABLE:
            plan.same[index] = planned.masks
            return
        if stored.state.checked:
            plan.conflicts.append(index)
    plan.frames[index] = planned


def _fill(masks: list[PackedMask], boxes: list[PackedMask]) -> bool:
    return len(masks) == len(boxes) and all(
        any(box_overlap(box, mask) >= SAME_BOX_OVERLAP for mask in masks) for box in boxes
    )


def _union(masks: list[PackedMask], size: tuple[int, int]) -> PackedMask:
    union = np.zeros(size[::-1], np.bool_)
    for packed in masks:
        union |= unpack(packed, size)
    return pack(union)


def import_change(
    project: Project,
    plan: ImportPlan,
    reviewer: str,
    *,
    overwrite: bool,
    record: ProcedureRow | None = None,
) -> Change:
    """Without ``overwrite``, the plan's conflicts keep what a person decided.

    ``record`` is the procedure's, where that is not stored yet.
    """
    if plan.questions:
        raise UserError(f"nothing was imported, because {plan.questions[0].text}")
    if plan.boxed(overwrite=overwrite):
        raise InputError(plan.recording.path, "its boxes must become masks before they are stored")
    row, recording = plan.row, plan.recording
    frames = plan.written(overwrite=overwrite)
    offered = {index: frame.masks for index, frame in plan.frames.items()} | plan.same
    source, row_changes = plan.source, list[RowChange]()
    filler = RecordFiller(project, source.fields)
    lesions = LesionAssigner(project, row, recording, source.lesions, filler, offered, set(frames))
    for index in frames:
        masks = [
            MaskRow(row.uuid, index, lesion, Origin.IMPORTED, reviewer, *packed)
            for lesion, packed in lesions.assign(index).items()
        ]
        seconds, size = float(recording.times[index]), recording.frame_size(index)
        state, model = plan.frames[index].state, plan.frames[index].model
        frame = FrameRow(
            row.uuid, index, seconds, *size, state, Origin.IMPORTED, reviewer, model, False
        )
        row_changes += project.frame_changes(row.uuid, index, frame, masks)
    record = record or project.procedure_row(row.procedure)
    old = record or ProcedureRow(row.procedure)
    if (new := filler.filled(old, source.procedure)) != old:
        row_changes.append(RowChange(record, new))
    row_changes += [*lesions.row_changes, *filler.row_changes]
    return Change("import", tuple(row_changes), row.uuid, frames[0] if frames else None)

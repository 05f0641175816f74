"""Importing masks: a plan that reads everything and writes nothing, then one change."""

import os
import re
import uuid
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from polypengine.errors import InputError
from polypengine.masks.packing import PackedMask, pack
from polypengine.media.recording import Recording
from polypengine.progress import OnProgress, Progress, ignore_progress
from polypstudio.exchange.entries import Entry, Label
from polypstudio.exchange.items import PREDICTED
from polypstudio.exchange.matching import match
from polypstudio.exchange.sources import MaskSource, open_source
from polypstudio.project.names import pseudonym
from polypstudio.project.record import CHOICES, COLOURS, LABELS, SAME_LESION_SECONDS
from polypstudio.project.rows import (
    Change,
    FrameRow,
    Lesion,
    MaskRow,
    Origin,
    RecordingRow,
    RowChange,
    State,
    Term,
)
from polypstudio.project.store import Project

_OVERLAP = "Some objects overlap; the pixels that they share go to the first."


@dataclass
class ImportPlan:
    row: RecordingRow
    recording: Recording
    source: MaskSource
    rule: str
    frames: dict[int, dict[Label, PackedMask]] = field(default_factory=dict)
    problems: list[str] = field(default_factory=list)
    """A line for each mask that cannot be used."""
    conflicts: list[int] = field(default_factory=list)
    """The frames that a person has already decided otherwise."""
    unchanged: int = 0
    """How many frames already have exactly these masks."""
    propagated: set[int] = field(default_factory=set)


def plan_import(
    project: Project | None,
    row: RecordingRow,
    recording: Recording,
    masks: Path,
    first_number: int = 0,
    on_progress: OnProgress = ignore_progress,
) -> ImportPlan:
    place = Path(os.path.abspath(recording.path))
    known_as = [row.fingerprint, row.name, place.stem, place.name, place.parent.name]
    if project is not None:
        known_as.insert(1, pseudonym(project, "recording", row.uuid))
    source = open_source(masks, known_as)
    entries = [entry for entry in source.entries if entry.state != PREDICTED]
    if unchecked := len(source.entries) - len(entries):
        source.notes.append(f"Left out: {unchecked:,} predicted masks that nobody checked.")
    matching = match(entries, recording, first_number)
    plan = ImportPlan(row, recording, source, matching.rule)
    claims = Counter(matching.frames)
    for done, (entry, index) in enumerate(zip(entries, matching.frames, strict=True)):
        on_progress(Progress("Reading masks", done, len(entries)))
        if index is None:
            plan.problems.append(f"{entry.where}: no frame matches by {matching.rule}")
        elif claims[index] > 1:
            plan.problems.append(f"{entry.where}: another mask is also for frame {index}")
        else:
            _read(plan, project, entry, index)
    return plan


def _read(plan: ImportPlan, project: Project | None, entry: Entry, index: int) -> None:
    try:
        size = plan.recording.frame_size(index)
        masks = entry.load(size)
    except InputError as error:
        plan.problems.append(str(error))
        return
    except (ValueError, OSError) as error:
        plan.problems.append(f"{entry.where}: {error}")
        return
    union = np.zeros(size[::-1], np.bool_)
    packed = {}
    for label, mask in masks.items():
        if (mask & union).any() and _OVERLAP not in plan.source.notes:
            plan.source.notes.append(_OVERLAP)
        packed[label] = pack(mask & ~union)
        union |= mask
    stored = project.frame(plan.row.uuid, index) if project else None
    if project and stored and stored.state.checked:
        kept = np.any([np.zeros_like(union), *project.masks(stored).values()], axis=0)
        if stored.state != State.UNUSABLE and np.array_equal(kept, union):
            plan.unchanged += 1
            return
        plan.conflicts.append(index)
    plan.frames[index] = {label: mask for label, mask in packed.items() if mask.area}
    if entry.state == State.PROPAGATED:
        plan.propagated.add(index)


def import_change(project: Project, plan: ImportPlan, reviewer: str, *, overwrite: bool) -> Change:
    """Without ``overwrite``, the plan's conflicts keep what a person decided."""
    row, recording = plan.row, plan.recording
    lesions = _Lesions(project, plan)
    row_changes: list[RowChange] = []
    frames = sorted(plan.frames.keys() - set(() if overwrite else plan.conflicts))
    for index in frames:
        masks = [
            MaskRow(
                row.uuid, index, lesions.for_label(label, index), Origin.IMPORTED, reviewer, *packed
            )
            for label, packed in plan.frames[index].items()
        ]
        state = (
            State.PROPAGATED
            if index in plan.propagated
            else State.APPROVED
            if masks
            else State.NO_POLYP
        )
        seconds, size = float(recording.times[index]), recording.frame_size(index)
        frame = FrameRow(
            row.uuid, index, seconds, *size, state, Origin.IMPORTED, reviewer, "", False
        )
        row_changes += project.frame_changes(row.uuid, index, frame, masks)
    return Change(
        "import", (*row_changes, *lesions.row_changes), row.uuid, frames[0] if frames else None
    )


class _Lesions:
    """Turns labels into lesions: those of our own export, or new ones."""

    def __init__(self, project: Project, plan: ImportPlan) -> None:
        self._project, self._plan = project, plan
        self._numbers = {lesion.number for lesion in project.lesions(plan.row.uuid)}
        self._highest = max([0, *self._numbers, *plan.source.lesions])
        self._last: dict[Label, tuple[str, float]] = {}
        self.row_changes: list[RowChange] = []

    def for_label(self, label: Label, index: int) -> str:
        seconds = float(self._plan.recording.times[index])
        lesion, seen = self._last.get(label, (None, 0.0))
        unrelated = self._plan.row.stills or seconds - seen > SAME_LESION_SECONDS
        if lesion is None or (isinstance(label, str) and unrelated):
            lesion = self._make(
                self._plan.source.lesions.get(label, {}) if isinstance(label, int) else {}
            )
        self._last[label] = lesion, seconds
        return lesion

    def _make(self, record: dict[str, Any]) -> str:
        recording, identity = self._plan.row.uuid, record.get("uuid")
        if existing := self._project.lesion(identity):
            if existing.recording == recording:
                return existing.uuid
            identity = None
        number = record.get("lesion")
        if number is None or number in self._numbers:
            number = self._highest = self._highest + 1
        self._numbers.add(number)
        colour = record.get("colour", "")
        if not re.fullmatch("#[0-9a-f]{6}", colour):
            colour = COLOURS[(number - 1) % len(COLOURS)]
        values = {name: record[name] for name in LABELS if name in record}
        lesion = Lesion(identity or str(uuid.uuid4()), recording, number, colour, **values)
        self.row_changes.append(RowChange(None, lesion))
        for name in CHOICES:
            term = RowChange(None, Term(name, value := getattr(lesion, name)))
            if value and value not in self._project.choices(name) and term not in self.row_changes:
                self.row_changes.append(term)
        return lesion.uuid

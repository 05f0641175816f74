"""Decides which lesion each imported mask belongs to: one that is there already, or a new one."""

import re
import uuid
from bisect import bisect
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import Any, TypeAlias

import numpy as np

from polypengine.masks.packing import PackedMask, pack, unpack
from polypengine.masks.regions import nearest_region
from polypengine.media.recording import Recording
from polypstudio.exchange.entries import Label, Track
from polypstudio.exchange.importing.records import RecordFiller
from polypstudio.project.procedures import procedure_of
from polypstudio.project.record import SAME_LESION_SECONDS, colour_of
from polypstudio.project.rows import Lesion, RecordingRow, RowChange
from polypstudio.project.store import Project

FrameMasks: TypeAlias = dict[Label, PackedMask]


@dataclass
class _Run:
    """The frames on which one label stands for one lesion."""

    seen: float
    frames: list[int] = field(default_factory=list)
    """Those where the label's mask revises a stored one, in order."""
    lesions: list[str] = field(default_factory=list)
    """The lesion of each of those stored masks."""
    made: str | None = None


class LesionAssigner:
    """For one import. A mask that revises a stored one keeps its lesion, and so its record."""

    def __init__(
        self,
        project: Project,
        row: RecordingRow,
        recording: Recording,
        records: Mapping[int, dict[str, Any]],
        filler: RecordFiller,
        offered: Mapping[int, FrameMasks],
        written: Collection[int],
    ) -> None:
        """``offered`` holds every frame of the source, including those that are not ``written``."""
        self._project, self._row, self._recording = project, row, recording
        self._records, self._filler, self._offered = records, filler, offered
        # The recording itself may not be stored yet.
        lesions = project.lesions(procedure_of(project, row).recordings[0].uuid)
        self._in_procedure = {lesion.uuid for lesion in lesions}
        self._numbers = {lesion.number for lesion in lesions}
        self._highest = max([0, *self._numbers, *records])
        self._runs: dict[tuple[int, Label], _Run] = {}
        self._revised: dict[int, dict[Label, list[str]]] = {}
        self._completed: set[str] = set()
        self.row_changes: list[RowChange] = []
        current: dict[Label, _Run] = {}
        for index, masks in sorted(offered.items()):
            seconds = float(recording.times[index])
            revised = self._revised[index] = self._pair(index, masks, index in written)
            for label in masks:
                run = current.get(label)
                unrelated = row.stills or (run and seconds - run.seen > SAME_LESION_SECONDS)
                followed = isinstance(label, int) or (isinstance(label, Track) and not row.stills)
                if run is None or (unrelated and not followed):
                    run = current[label] = _Run(seconds)
                run.seen, self._runs[index, label] = seconds, run
                if label in revised:
                    run.frames.append(index)
                    run.lesions.append(revised[label][0])

    def _pair(self, index: int, masks: FrameMasks, replaced: bool) -> dict[Label, list[str]]:
        """The stored lesions that each mask revises, the one that it overlaps most first."""
        rows = self._project.mask_rows(self._row.uuid, index) if masks and self._numbers else []
        if not rows:
            return {}
        size, shared = self._recording.frame_size(index), []
        places = np.zeros(size[::-1], np.int32)
        for place, row in enumerate(rows, 1):
            places[unpack(row.packed, size)] = place
        for label, packed in masks.items():
            areas = np.bincount(places[unpack(packed, size)], minlength=len(rows) + 1)[1:]
            shared += [(int(n), label, row) for n, row in zip(areas, rows, strict=True) if n]
        shared.sort(key=lambda found: -found[0])
        pairs: dict[Label, list[str]] = {}
        free = {row.lesion for row in rows}
        for _, label, row in shared:
            if row.lesion in free and label not in pairs:
                pairs[label] = [row.lesion]
                free.remove(row.lesion)
        for area, label, row in shared:  # one binary mask may cover several lesions
            if row.lesion in free and isinstance(label, str) and 2 * area >= row.area:
                pairs[label].append(row.lesion)
                free.remove(row.lesion)
        if replaced and not pairs and len(masks) == len(rows) == 1:
            return {label: [rows[0].lesion] for label in masks}
        return pairs

    def assign(self, index: int) -> dict[str, PackedMask]:
        """The frame's masks, by lesion."""
        revised, offered = self._revised[index], self._offered[index]
        assigned: dict[str, PackedMask] = {}
        known = {label: self._known(label) for label in offered}
        for label in sorted(offered, key=lambda label: (not known[label], label not in revised)):
            run, lesion = self._runs[index, label], known[label]
            wanted = [lesion] if lesion else revised.get(label) or self._nearest(run, index)
            lesions = [one for one in wanted if one not in assigned]
            if lesions and not lesion:
                self._complete(lesions[0], self._record(label))
            if len(lesions) > 1:
                assigned |= self._shared_out(index, offered[label], lesions)
                continue
            if not lesions:
                run.made = run.made or self._make(self._record(label))
            assigned[lesions[0] if lesions else str(run.made)] = offered[label]
        return assigned

    def _record(self, label: Label) -> dict[str, Any]:
        return self._records.get(label, {}) if isinstance(label, int) else {}

    def _known(self, label: Label) -> str | None:
        """The lesion that one of our exports names, if this procedure has it."""
        identity = self._record(label).get("uuid")
        return identity if identity in self._in_procedure else None

    def _nearest(self, run: _Run, index: int) -> list[str]:
        after = bisect(run.frames, index)
        around = range(max(0, after - 1), min(after + 1, len(run.frames)))
        closest = sorted(around, key=lambda place: abs(run.frames[place] - index))
        return [run.lesions[place] for place in closest[:1]]

    def _shared_out(
        self, index: int, mask: PackedMask, lesions: list[str]
    ) -> dict[str, PackedMask]:
        """Each pixel goes to the lesion whose stored mask is nearest."""
        size = self._recording.frame_size(index)
        stored = {row.lesion: row.packed for row in self._project.mask_rows(self._row.uuid, index)}
        nearest = nearest_region([unpack(stored[lesion], size) for lesion in lesions])
        nearest[~unpack(mask, size)] = 0
        return {lesion: pack(nearest == place) for place, lesion in enumerate(lesions, 1)}

    def _complete(self, identity: str, record: dict[str, Any]) -> None:
        """An imported record fills the gaps in that of the lesion which its masks revise."""
        if record and identity not in self._completed and (old := self._project.lesion(identity)):
            self._completed.add(identity)
            if (new := self._filler.filled(old, record)) != old:
                self.row_changes.append(RowChange(old, new))

    def _make(self, record: dict[str, Any]) -> str:
        identity, number = record.get("uuid"), record.get("lesion")
        if not identity or identity in self._completed or self._project.lesion(identity):
            identity = str(uuid.uuid4())
        self._completed.add(identity)
        if number is None or number in self._numbers:
            number = self._highest = self._highest + 1
        self._numbers.add(number)
        colour = record.get("colour", "")
        if not re.fullmatch("#[0-9a-f]{6}", colour):
            colour = colour_of(number)
        lesion = self._filler.filled(Lesion(identity, self._row.uuid, number, colour), record)
        self.row_changes.append(RowChange(None, lesion))
        return str(identity)

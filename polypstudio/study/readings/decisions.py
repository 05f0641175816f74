"""Turns an adjudicator's choice into a change to the final reading. The two readings stay."""

import json
import uuid
from dataclasses import astuple, replace
from functools import cache

import numpy as np

from polypengine.arrays import Mask
from polypengine.errors import UserError
from polypengine.masks.packing import pack, shared_pixels, unpack
from polypstudio.editing import lesions
from polypstudio.editing.context import EditContext, new_lesion
from polypstudio.editing.records import RecordParser
from polypstudio.project.procedures import procedure_of
from polypstudio.project.reading_rows import FIRST, SECOND, Decision, ReadMask
from polypstudio.project.record import LESION, PROCEDURE, value_text
from polypstudio.project.rows import (
    SIGHTED,
    Change,
    FrameRow,
    Lesion,
    Mark,
    MaskRow,
    Origin,
    RowChange,
    State,
)
from polypstudio.study.readings.disagreements import Choice, Disagreement, DisagreementKind
from polypstudio.study.readings.later_work import lesion_now, lesion_under


def decide(
    context: EditContext, one: Disagreement, choice: Choice, verdict: State | None = None
) -> Change:
    """``context`` is for the disagreement's recording.

    `Choice.OWN` keeps the frame's masks as they are now, or else gives it the ``verdict``.
    """
    edit = _Edit(context, one)
    if one.kind == DisagreementKind.FIELD:
        edit.set_field(choice)
    elif one.kind == DisagreementKind.LESION:
        edit.settle_lesion(choice)
    elif choice == Choice.OWN:
        edit.keep_own(verdict)
    else:
        edit.take_outlines(choice)
    decision = Decision(one.place[0], one.subject, choice, context.reviewer)
    return Change("adjudicate", (*edit.row_changes(), RowChange(None, decision)), *one.place)


class _Edit:
    """The changes of one decision."""

    def __init__(self, context: EditContext, one: Disagreement) -> None:
        self._context, self._project, self._one = context, context.project, one
        self._index, self._changes = one.place[1], list[RowChange]()
        self._parser, self._made = RecordParser(context.project), dict[str, Lesion]()
        self._key = cache(self._find_key)

    def row_changes(self) -> list[RowChange]:
        made = (RowChange(None, lesion) for lesion in self._made.values())
        changed = (change for change in self._changes if change.before != change.after)
        return [*self._parser.term_changes(), *made, *changed]

    def set_field(self, choice: Choice) -> None:
        field, key = self._one.field, self._one.lesions[0]
        assert field is not None
        text = self._one.answers[choice == Choice.SECOND]
        value = self._parser.parse(LESION if key else PROCEDURE, field.key, text)
        if key is None:
            procedure = procedure_of(self._project, self._context.row)
            after = procedure.row.with_value(field.key, value)
            self._changes.append(RowChange(procedure.stored, after))
        elif lesion := self._project.lesion(self._key(FIRST, key)):
            self._changes.append(RowChange(lesion, lesion.with_value(field.key, value)))

    def settle_lesion(self, choice: Choice) -> None:
        """The final reading began as the first, so it changes only if the second is taken."""
        ours, theirs = self._one.lesions
        if theirs and choice == Choice.SECOND:
            self._add_second_readers(theirs)
        elif theirs:
            self._delete(self._key(SECOND, theirs))
        elif ours and choice == Choice.SECOND:
            self._delete(self._key(FIRST, ours) if self._is_elsewhere(ours) else ours)

    def keep_own(self, verdict: State | None) -> None:
        stored = self._project.frame(*self._one.place)
        if verdict is not None:
            self._store({}, verdict, "")
        elif stored is None or not stored.state.checked:
            raise UserError("Draw the outline first, or press N if there is no polyp.")
        else:
            self._store(self._project.masks(stored), stored.state, stored.model)

    def take_outlines(self, choice: Choice) -> None:
        one = self._one
        frames = [reading.frames[one.place] for reading in (one.pair.first, one.pair.second)]
        size = self._context.recording.frame_size(self._index)
        taken = {Choice.SECOND: one.second, Choice.UNION: [*one.first, *one.second]}
        free = np.ones(size[::-1], np.bool_)
        if choice == Choice.OVERLAP:
            free = np.asarray(np.any([unpack(mask.packed, size) for mask in one.second], axis=0))
        masks: dict[str, Mask] = {}
        for row in taken.get(choice, one.first):
            if (mask := unpack(row.packed, size) & free).any():  # lesions never overlap
                key = self._owner(row)
                masks[key], free = masks.get(key, False) | mask, free & ~mask
        if choice in (Choice.FIRST, Choice.SECOND):
            frames = [frames[choice == Choice.SECOND]]
        state = State(frames[0].state) if len(frames) == 1 else State.CORRECTED
        self._store(masks, state, max(frame.model for frame in frames))

    def _store(self, masks: dict[str, Mask], state: State, model: str) -> None:
        context, packed = self._context, {key: pack(mask) for key, mask in masks.items()}
        frame = context.frame_row(self._index, state, Origin.ADJUDICATED, model)
        rows = context.mask_rows(self._index, packed, Origin.ADJUDICATED)
        self._changes += context.replace_frame(self._index, frame, rows)

    def _delete(self, key: str) -> None:
        if stored := self._project.lesion(key):
            self._changes += lesions.delete(self._project, stored).row_changes

    def _is_elsewhere(self, key: str) -> bool:
        """Whether this lesion is another procedure's, as it can be once files are separated."""
        stored = self._project.lesion(key)
        return stored is not None and stored not in self._project.lesions(self._context.row.uuid)

    def _find_key(self, reading: int, lesion: str) -> str:
        """The UUID that a reading's lesion has in the final reading, or would get there."""
        one = self._one
        partners = {theirs: ours for ours, theirs in one.matching.pairs.items()}
        ours = lesion if reading == FIRST else partners.get(lesion)
        if ours and (now := lesion_now(self._project, one.pair.first, ours, one.place)):
            return now
        key = ours or _derived_key(lesion)
        return _derived_key(key + self._context.row.procedure) if self._is_elsewhere(key) else key

    def _owner(self, mask: ReadMask) -> str:
        """The lesion that gets a reader's outline.

        If the final reading lacks that reader's lesion, one in the same place is the same polyp.
        """
        touching = (
            self._key(other.reading, other.lesion)
            for other in (*self._one.first, *self._one.second)
            if shared_pixels(other.packed, mask.packed)
        )
        keys = self._key(mask.reading, mask.lesion), lesion_under(self._project, mask), *touching
        stored = next(filter(None, map(self._project.lesion, keys)), None)
        return stored.uuid if stored else self._lesion(mask.reading, mask.lesion)

    def _lesion(self, reading: int, lesion: str) -> str:
        """Its UUID in the final reading. If it is missing there, it is made from its record."""
        key = self._key(reading, lesion)
        if key not in self._made and self._project.lesion(key) is None:
            made = new_lesion(self._project, self._context.row.uuid, len(self._made))
            pair = self._one.pair
            record = (pair.first if reading == FIRST else pair.second).record(lesion)
            for field in self._project.fields(LESION):
                text = value_text(record.get(field.key))
                made = made.with_value(field.key, self._parser.parse(LESION, field.key, text))
            self._made[key] = replace(made, uuid=key)
        return key

    def _add_second_readers(self, lesion: str) -> None:
        """Add a lesion that only the second reader found, with its passages and checked frames.

        A frame that anyone else has checked is left alone, and is settled by itself.
        """
        reading, key = self._one.pair.second, self._lesion(SECOND, lesion)
        reader = min(reading.readers, default="")
        for row in reading.lesions[lesion]:
            for first, last in json.loads(row.passages):
                span = first, last, (first + last) // 2
                mark = Mark(str(uuid.uuid4()), row.recording, SIGHTED, *span, key, reader)
                self._changes.append(RowChange(None, mark))
        for mask in reading.masks_by_lesion()[lesion]:
            place = mask.recording, mask.frame
            stored = self._project.frame(*place)
            if (stored and stored.state.checked) or place in self._one.pair.first.frames:
                continue
            frame = FrameRow(*astuple(reading.frames[place])[1:])
            if place == self._one.place:
                frame = replace(frame, origin=Origin.ADJUDICATED, reviewer=self._context.reviewer)
            if rows := self._mask_rows(reading.masks[place], frame, key):
                self._changes += self._project.frame_changes(*place, frame, rows)

    def _mask_rows(self, masks: list[ReadMask], frame: FrameRow, added: str) -> list[MaskRow]:
        """The second reader's masks of a frame, or none unless each has a lesion of its own."""
        keys = [self._key(SECOND, mask.lesion) for mask in masks]
        if len({key for key in keys if key == added or self._project.lesion(key)}) < len(keys):
            return []
        return [
            MaskRow(frame.recording, frame.frame, key, frame.origin, frame.reviewer, *mask.packed)
            for key, mask in zip(keys, masks, strict=True)
        ]


def _derived_key(text: str) -> str:
    """The same text always gives the same UUID, so that later decisions find the lesion again."""
    return str(uuid.uuid5(uuid.NAMESPACE_OID, text))

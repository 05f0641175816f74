"""Turns an adjudicator's choice into a change to the final reading. The two readings stay."""

import json
import uuid
from dataclasses import astuple, replace

import numpy as np

from polypengine.arrays import Mask
from polypengine.errors import UserError
from polypengine.masks.packing import pack, unpack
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
from polypstudio.study.readings.disagreements import Choice, Disagreement, Kind


def decide(
    context: EditContext, one: Disagreement, choice: Choice, verdict: State | None = None
) -> Change:
    """``context`` is for the disagreement's recording.

    `Choice.OWN` keeps the frame's masks as they are now, or else gives it the ``verdict``.
    """
    edit = _Edit(context, one)
    if one.kind == Kind.FIELD:
        edit.set_field(choice)
    elif one.kind == Kind.LESION:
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
        elif lesion := self._project.lesion(key):
            self._changes.append(RowChange(lesion, lesion.with_value(field.key, value)))

    def settle_lesion(self, choice: Choice) -> None:
        """The final reading began as the first, so it changes only if the second is taken."""
        ours, theirs = self._one.lesions
        stored = self._project.lesion(ours or self._key(SECOND, theirs or ""))
        if theirs and choice == Choice.SECOND:
            self._add_second_readers(theirs)
        elif stored and (choice == Choice.SECOND or theirs):
            self._changes += lesions.delete(self._project, stored).row_changes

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
                key = self._lesion(row.reading, row.lesion)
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

    def _key(self, reading: int, lesion: str) -> str:
        """The UUID that a reading's lesion has in the final reading."""
        if reading == FIRST:
            return lesion
        partners = (ours for ours, theirs in self._one.matching.pairs.items() if theirs == lesion)
        return next(partners, str(uuid.uuid5(uuid.NAMESPACE_OID, lesion)))

    def _lesion(self, reading: int, lesion: str) -> str:
        """`_key`, with the lesion made from that reading's record if the final one lacks it."""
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
        """Its passages and checked frames come in as that reader's, where nobody else has spoken.

        Frames that both readers checked are settled one by one.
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
            if (
                stored is None or not stored.state.checked
            ) and place not in self._one.pair.first.frames:
                frame = FrameRow(*astuple(reading.frames[place])[1:])
                if place == self._one.place:
                    frame = replace(
                        frame, origin=Origin.ADJUDICATED, reviewer=self._context.reviewer
                    )
                if rows := self._all_known(reading.masks[place], frame, key):
                    self._changes += self._project.frame_changes(*place, frame, rows)

    def _all_known(self, masks: list[ReadMask], frame: FrameRow, key: str) -> list[MaskRow]:
        """A frame's masks, unless one is of a lesion that the final reading does not have."""
        keys = [self._key(SECOND, mask.lesion) for mask in masks]
        if not all(one == key or self._project.lesion(one) for one in keys):
            return []
        return [
            MaskRow(frame.recording, frame.frame, one, frame.origin, frame.reviewer, *mask.packed)
            for one, mask in zip(keys, masks, strict=True)
        ]

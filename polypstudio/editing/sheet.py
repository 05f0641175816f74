"""The labels that approving a page of the sheet gives. They are exactly what the page showed."""

import uuid
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import pairwise
from typing import NamedTuple

from polypengine.masks.packing import PackedMask, pack, unpack
from polypstudio.editing.context import EditContext
from polypstudio.editing.identity import Identities
from polypstudio.project.rows import (
    SAMPLED,
    Change,
    FrameRow,
    Mark,
    MaskRow,
    Origin,
    RowChange,
    State,
)

_ORIGIN = Origin.APPROVED_ON_SHEET


class ShownMasks(NamedTuple):
    """What one frame held when it was drawn on the sheet."""

    frame: FrameRow | None
    stored: tuple[MaskRow, ...] = ()
    proposal: PackedMask | None = None
    """The model's mask, where that is what an approval would store."""

    def has_mask(self, lesion: str | None) -> bool:
        """Of that lesion, or with None, of any."""
        return bool(self.proposal) or any(lesion in (None, row.lesion) for row in self.stored)

    def outcome(self, lesion: str | None, verdict: State | None) -> State | None:
        """The state that approving the page gives, or None if the frame is left alone.

        A ``verdict`` of "no polyp" strikes out ``lesion`` alone, where there is one.
        """
        if self.frame is not None and self.frame.state.checked:
            return None
        if verdict == State.NO_POLYP and lesion and any(r.lesion != lesion for r in self.stored):
            return State.APPROVED
        return verdict or (State.APPROVED if self.has_mask(lesion) else None)


def label_page(
    context: EditContext,
    page: Mapping[int, ShownMasks],
    verdicts: Mapping[int, State],
    lesion: str | None,
    model: str,
) -> Change:
    """A frame that has changed since it was drawn is left alone."""
    project, recording, hidden = context.project, context.row.uuid, context.policy().hidden
    identities, row_changes = Identities(context), []
    for index, shown in sorted(page.items()):
        state = shown.outcome(lesion, verdicts.get(index))
        now = project.frame(recording, index), tuple(project.mask_rows(recording, index))
        if state is None or hidden[index] or now != (shown.frame, shown.stored):
            continue
        masks = {}
        if state == State.APPROVED and shown.proposal:
            proposed = unpack(shown.proposal, context.recording.frame_size(index))
            identities.remember(index, shared := identities.share_out(index, proposed))
            masks = {key: pack(mask) for key, mask in shared.items()}
        elif state == State.APPROVED:
            struck = lesion if index in verdicts else None
            masks = {row.lesion: row.packed for row in shown.stored if row.lesion != struck}
        began_from = shown.frame.model if shown.frame else context.reader.filter(model) or ""
        frame = context.frame_row(index, state, _ORIGIN, began_from)
        row_changes += context.replace_frame(index, frame, context.mask_rows(index, masks, _ORIGIN))
    made = [RowChange(None, one) for one in identities.made]
    return Change("approve a page", (*made, *row_changes), recording, min(page, default=None))


def with_sampled_marks(context: EditContext, change: Change, samples: Sequence[int]) -> Change:
    """Add a mark between neighbouring ``samples`` that are "no polyp" once ``change`` is made."""
    policy = context.policy()
    rows = (row for _, row in change.row_changes)
    new = {row.frame for row in rows if isinstance(row, FrameRow) and row.state == State.NO_POLYP}
    clear = policy.in_states(State.NO_POLYP)
    clear[[*new]] = True
    has_lesion = policy.in_passage | policy.in_states(State.APPROVED, State.CORRECTED)
    gaps = [
        (first, last)
        for first, last in pairwise(samples)
        if clear[first] and clear[last] and {first, last} & new
        if not has_lesion[first : last + 1].any()
    ]
    old = {
        (mark.first, mark.last): mark
        for mark in context.visible_marks(SAMPLED)
        if mark.reviewer == context.reviewer
    }
    joined, recording = _joined([*old, *gaps]), context.row.uuid
    removed = [RowChange(mark, None) for ends, mark in old.items() if ends not in joined]
    added = [
        Mark(str(uuid.uuid4()), recording, SAMPLED, first, last, first, None, context.reviewer)
        for first, last in joined
        if (first, last) not in old
    ]
    marks = (*removed, *(RowChange(None, mark) for mark in added))
    return replace(change, row_changes=change.row_changes + marks)


def _joined(stretches: Iterable[tuple[int, int]]) -> list[tuple[int, int]]:
    joined: list[tuple[int, int]] = []
    for first, last in sorted(stretches):
        if joined and first <= joined[-1][1]:
            joined[-1] = joined[-1][0], max(last, joined[-1][1])
        else:
            joined.append((first, last))
    return joined

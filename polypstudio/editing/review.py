"""Labels for whole frames, one at a time or a stretch at once. The frame policy says which."""

from collections.abc import Iterator

import numpy as np

from polypengine.arrays import Mask
from polypengine.masks.packing import pack
from polypengine.progress import OnProgress, Progress, ignore_progress
from polypstudio.editing.context import EditContext
from polypstudio.editing.draft import Proposal
from polypstudio.editing.identity import Identities
from polypstudio.project.rows import Change, Origin, RowChange, State

_FRAMES_A_QUERY = 2000


def frames_where(chosen: Mask, frames: range) -> list[int]:
    return [
        frames.start + place
        for place in np.flatnonzero(chosen[frames.start : frames.stop]).tolist()
    ]


def _origin(frames: range) -> Origin:
    return Origin.APPROVED_SINGLY if len(frames) == 1 else Origin.APPROVED_IN_BULK


def approve(context: EditContext, index: int, proposal: Proposal | None) -> Change:
    """Approve the masks that this frame shows. One that shows none is left as it is."""
    if not context.policy().approvable[index]:
        return Change("approve", ())
    identities, origin = Identities(context), Origin.APPROVED_SINGLY
    masks, model = dict[str, Mask](), ""
    if stored := context.project.frame(context.row.uuid, index):
        masks, model = context.project.masks(stored), stored.model
    elif proposal is not None:
        masks, model = identities.share_out(index, proposal.mask), proposal.model
    row_changes = [RowChange(None, lesion) for lesion in identities.made]
    if rows := context.mask_rows(index, {key: pack(mask) for key, mask in masks.items()}, origin):
        frame = context.frame_row(index, State.APPROVED, origin, model)
        row_changes += context.replace_frame(index, frame, rows)
    return Change("approve", tuple(row_changes), context.row.uuid, index)


def confirm_empty(context: EditContext, index: int, model: str) -> Change:
    """Give "no polyp" to a frame that a person was shown with no mask on it."""
    policy = context.policy()
    if not policy.unreviewed[index] or policy.in_passage[index]:
        return Change("approve", ())
    frame = context.frame_row(index, State.NO_POLYP, Origin.APPROVED_SINGLY, model)
    return Change("approve", (RowChange(None, frame),), context.row.uuid, index)


def mark(
    context: EditContext,
    frames: range,
    state: State,
    on_progress: OnProgress = ignore_progress,
    *,
    keep: Mask | None = None,
) -> Change:
    """Mark frames "no polyp" or "unusable", except for those that the user chose to ``keep``."""
    policy = context.policy()
    chosen = policy.markable_in_bulk(state) if len(frames) > 1 else policy.markable(state)
    chosen = chosen if keep is None else chosen & ~keep
    row_changes = tuple(_replaced(context, frames, chosen, state, on_progress))
    return Change(f"mark {state.label.lower()}", row_changes, context.row.uuid, frames[0])


def revert(
    context: EditContext, frames: range, on_progress: OnProgress = ignore_progress
) -> Change:
    """Make frames unreviewed again, so that they show the model's mask."""
    chosen = context.policy().markable(State.UNREVIEWED)
    row_changes = tuple(_replaced(context, frames, chosen, State.UNREVIEWED, on_progress))
    return Change("go back to the model's mask", row_changes, context.row.uuid, frames[0])


def _replaced(
    context: EditContext, frames: range, chosen: Mask, state: State, on_progress: OnProgress
) -> Iterator[RowChange]:
    """Give the chosen frames a state that has no masks."""
    project, recording, origin = context.project, context.row.uuid, _origin(frames)
    for done in range(0, len(frames), _FRAMES_A_QUERY):
        on_progress(Progress("Going through the frames", done, len(frames)))
        part = frames[done : done + _FRAMES_A_QUERY]
        stored = {frame.frame: frame for frame in project.frames(recording, part)}
        for index in frames_where(chosen, part):
            before, after = stored.get(index), None
            if state != State.UNREVIEWED:
                after = context.frame_row(index, state, origin, begun_from=[before])
            yield RowChange(before, after)
        masks = project.mask_rows_within(recording, part)
        yield from (RowChange(row, None) for row in masks if chosen[row.frame])

"""Verdicts on whole frames, one at a time or a stretch at once."""

from collections.abc import Callable

from polypengine.masks.packing import pack
from polypengine.progress import OnProgress, Progress, ignore_progress
from polypstudio.editing.context import EditContext
from polypstudio.editing.draft import Proposal
from polypstudio.editing.identity import Identities
from polypstudio.project.policy import FramePolicy
from polypstudio.project.rows import SIGHTED, Change, Origin, RowChange, State


def _origin(frames: range) -> Origin:
    return Origin.APPROVED_SINGLY if len(frames) == 1 else Origin.APPROVED_IN_BULK


def approve(
    context: EditContext,
    frames: range,
    propose: Callable[[int], Proposal],
    on_progress: OnProgress = ignore_progress,
) -> Change:
    """Copy the proposals into the project. Frames that a person decided stay as they are.

    So do those where a person sighted a lesion and the model shows none.
    """
    policy = FramePolicy.of(context.project, context.row)
    sighted, rejected = policy.marked(SIGHTED), policy.rejected
    origin, identities = _origin(frames), Identities(context)
    row_changes: list[RowChange] = []
    for done, index in enumerate(frames):
        on_progress(Progress("Approving frames", done, len(frames)))
        stored = context.project.frame(context.row.uuid, index)
        if stored is not None and stored.state.checked:
            continue
        if stored is None:
            proposal = propose(index)
            masks = {} if rejected[index] else identities.share_out(index, proposal.mask)
            model = proposal.model
        else:
            masks, model = context.project.masks(stored), stored.model
        if sighted[index] and not masks:
            continue
        identities.saw(index, masks)
        rows = context.mask_rows(
            index, {lesion: pack(mask) for lesion, mask in masks.items()}, origin
        )
        frame = context.frame_row(index, State.APPROVED if rows else State.NO_POLYP, origin, model)
        row_changes += context.replace_frame(index, frame, rows)
    made = [RowChange(None, lesion) for lesion in identities.made]
    return Change("approve", (*made, *row_changes), context.row.uuid, frames[0])


def mark(
    context: EditContext,
    frames: range,
    state: State,
    keep_masks: bool = False,
    on_progress: OnProgress = ignore_progress,
) -> Change:
    """Mark frames "no polyp" or "unusable". ``keep_masks`` passes over those with checked masks.

    "No polyp" on a stretch also passes over frames where a person sighted a lesion.
    """
    spared = FramePolicy.of(context.project, context.row).marked(SIGHTED) & (
        state == State.NO_POLYP and len(frames) > 1
    )
    row_changes: list[RowChange] = []
    for done, index in enumerate(frames):
        on_progress(Progress("Marking frames", done, len(frames)))
        stored = context.project.frame(context.row.uuid, index)
        before = stored.state if stored else State.UNREVIEWED
        if (
            before != state
            and not spared[index]
            and not (keep_masks and before in (State.APPROVED, State.CORRECTED))
        ):
            row_changes += context.replace_frame(
                index, context.frame_row(index, state, _origin(frames))
            )
    return Change(f"mark {state.label.lower()}", tuple(row_changes), context.row.uuid, frames[0])


def revert(
    context: EditContext, frames: range, on_progress: OnProgress = ignore_progress
) -> Change:
    """Make frames unreviewed again, so that they show the model's mask."""
    row_changes: list[RowChange] = []
    for done, index in enumerate(frames):
        on_progress(Progress("Clearing frames", done, len(frames)))
        row_changes += context.replace_frame(index, None)
    return Change("go back to the model's mask", tuple(row_changes), context.row.uuid, frames[0])

"""Verdicts on whole frames, one at a time or a stretch at once."""

from collections.abc import Callable

from polypengine.masks.packing import pack
from polypengine.progress import OnProgress, Progress, ignore_progress
from polypstudio.editing.draft import Proposal
from polypstudio.editing.frames import Desk
from polypstudio.editing.identity import Identities
from polypstudio.project.rows import REJECTED, SIGHTED, Change, Origin, State, Swap


def _origin(frames: range) -> Origin:
    return Origin.APPROVED_SINGLY if len(frames) == 1 else Origin.APPROVED_IN_BULK


def approve(
    desk: Desk,
    frames: range,
    propose: Callable[[int], Proposal],
    on_progress: OnProgress = ignore_progress,
) -> Change:
    """Copy the proposals into the project. Frames that a person decided stay as they are.

    So do those where a person sighted a lesion and the model shows none.
    """
    sighted, rejected = (desk.project.marked(desk.row, kind) for kind in (SIGHTED, REJECTED))
    origin, identities = _origin(frames), Identities(desk)
    swaps: list[Swap] = []
    for done, index in enumerate(frames):
        on_progress(Progress("Approving frames", done, len(frames)))
        stored = desk.project.frame(desk.row.uuid, index)
        if stored is not None and stored.state.decided:
            continue
        if stored is None:
            proposal = propose(index)
            masks = {} if rejected[index] else identities.share_out(index, proposal.mask)
            model = proposal.model
        else:
            masks, model = desk.project.masks(stored), stored.model
        if sighted[index] and not masks:
            continue
        identities.saw(index, masks)
        rows = desk.mask_rows(index, {lesion: pack(mask) for lesion, mask in masks.items()}, origin)
        frame = desk.frame_row(index, State.APPROVED if rows else State.NO_POLYP, origin, model)
        swaps += desk.replace_frame(index, frame, rows)
    made = [Swap(None, lesion) for lesion in identities.made]
    return Change("approve", (*made, *swaps), desk.row.uuid, frames[0])


def mark(
    desk: Desk,
    frames: range,
    state: State,
    keep_masks: bool = False,
    on_progress: OnProgress = ignore_progress,
) -> Change:
    """Mark frames "no polyp" or "unusable". ``keep_masks`` passes over those with checked masks.

    "No polyp" on a stretch also passes over frames where a person sighted a lesion.
    """
    spared = desk.project.marked(desk.row, SIGHTED) & (state == State.NO_POLYP and len(frames) > 1)
    swaps: list[Swap] = []
    for done, index in enumerate(frames):
        on_progress(Progress("Marking frames", done, len(frames)))
        stored = desk.project.frame(desk.row.uuid, index)
        before = stored.state if stored else State.UNREVIEWED
        if (
            before != state
            and not spared[index]
            and not (keep_masks and before in (State.APPROVED, State.CORRECTED))
        ):
            swaps += desk.replace_frame(index, desk.frame_row(index, state, _origin(frames)))
    return Change(f"mark {state.label.lower()}", tuple(swaps), desk.row.uuid, frames[0])


def revert(desk: Desk, frames: range, on_progress: OnProgress = ignore_progress) -> Change:
    """Make frames unreviewed again, so that they show the model's mask."""
    swaps: list[Swap] = []
    for done, index in enumerate(frames):
        on_progress(Progress("Clearing frames", done, len(frames)))
        swaps += desk.replace_frame(index, None)
    return Change("go back to the model's mask", tuple(swaps), desk.row.uuid, frames[0])

"""Which lesions an edit bears on, and which of those are outlined again without being asked."""

from polypstudio.project.rows import ACCEPTED, SIGHTED, Change, FrameRow, Mark, MaskRow, Origin
from polypstudio.workspace.opened import OpenRecording


def lesions_affected(current: OpenRecording, change: Change) -> set[str]:
    """Those whose passage has moved, or whose checked frames are no longer the same."""
    rows = [row for row_change in change.row_changes for row in row_change]
    policy, recording = current.policy, current.row.uuid
    labelled = {
        row.frame
        for row in rows
        if isinstance(row, FrameRow) and row.recording == recording and row.state.checked
    }
    lesions: set[str | None] = set()
    for row in rows:
        if isinstance(row, Mark) and row.recording == recording:
            lesions.add(row.lesion)
        if isinstance(row, MaskRow) and row.recording == recording:
            was_or_is_checked = row.frame in labelled or policy.checked[row.frame]
            lesions.add(row.lesion if was_or_is_checked else None)
    for mark in policy.marks:
        if any(mark.first <= frame <= mark.last for frame in labelled):
            lesions.add(mark.lesion)
    return {lesion for lesion in lesions if lesion}


def updates_by_itself(current: OpenRecording, lesion: str) -> bool:
    """A lesion that is only drawn on a few frames is left so, until the user propagates it."""
    if current.row.stills or lesion not in current.overview.lesions:
        return False
    policy, frames = current.policy, current.overview.frames_of(lesion)
    kinds = {mark.kind for mark in policy.marks if mark.lesion == lesion}
    unchecked = [frame for frame in frames if not policy.checked[frame]]
    if ACCEPTED in kinds or len(unchecked) == len(frames):
        return ACCEPTED in kinds
    if SIGHTED in kinds or not unchecked:
        return SIGHTED in kinds
    # Masks that were imported as proposals are somebody else's work.
    (row,) = current.project.lesion_masks(
        lesion, current.row.uuid, range(unchecked[0], unchecked[0] + 1)
    )
    return row.origin == Origin.PROPAGATED

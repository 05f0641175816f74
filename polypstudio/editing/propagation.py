"""Stores a lesion's outlines as unchecked masks."""

from collections.abc import Iterable
from functools import cache

from polypengine.masks.packing import PackedMask, pack, unpack
from polypengine.review.sheet import Outline
from polypstudio.editing.context import EditContext
from polypstudio.project.rows import Change, MaskRow, Origin, RowChange, State


def store_outlines(
    context: EditContext, lesion: str, outlines: Iterable[Outline], model: str
) -> Change:
    """Make these the lesion's unchecked masks, as far as the project allows that now.

    Checked frames, hidden frames and other lesions' masks stay as they are. So do imported
    proposals, until the lesion has a checked frame to do better by.
    """
    project, recording = context.project, context.row.uuid
    row_changes: list[RowChange] = []
    is_taught = cache(lambda: bool(project.checked_frames_by_area(lesion, context.row.uuid)))
    for outline in outlines if project.lesion(lesion) else ():
        frame = project.frame(recording, outline.index)
        if frame and (frame.state.checked or not context.reader.sees_frame(frame)):
            continue
        others = project.mask_rows(recording, outline.index) if frame else []
        old = next((row for row in others if row.lesion == lesion), None)
        others = [row for row in others if row is not old]
        if old and old.origin == Origin.IMPORTED and not is_taught():
            continue
        mask = outline.mask
        if mask and frame:
            mask = _without(mask, others, frame.size)
        if mask == (old and old.packed):
            continue
        rows = context.mask_rows(outline.index, {lesion: mask} if mask else {}, Origin.PROPAGATED)
        after = frame if others else None
        if rows:
            after = context.frame_row(outline.index, State.PROPAGATED, Origin.PROPAGATED, model)
        row_changes += [RowChange(frame, after)] * (frame != after)
        row_changes.append(RowChange(old, rows[0] if rows else None))
    return Change("propagate", tuple(row_changes), recording)


def _without(
    mask: PackedMask, others: Iterable[MaskRow], size: tuple[int, int]
) -> PackedMask | None:
    """The part of a mask that no other covers, if there is any."""
    for other in others:
        apart_across = mask.x >= other.x + other.width or other.x >= mask.x + mask.width
        apart_down = mask.y >= other.y + other.height or other.y >= mask.y + mask.height
        if not (apart_across or apart_down):
            mask = pack(unpack(mask, size) & ~unpack(other.packed, size))
            if not mask.area:
                return None
    return mask

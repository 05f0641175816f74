"""Propagation as one change to the project."""

from collections.abc import Callable, Iterable, Sequence
from functools import cache
from typing import TypeAlias

from polypengine.arrays import Mask
from polypengine.assist.propagation import open_stretch
from polypengine.errors import UserError
from polypengine.masks.packing import PackedMask, pack, unpack
from polypengine.review.sheet import Outline
from polypstudio.editing.context import EditContext
from polypstudio.project.rows import Change, MaskRow, Origin, RowChange, State

Track: TypeAlias = Callable[[range, Mask, Mask | None], Iterable[tuple[int, Mask | None]]]
"""From frames and the masks at their two ends to each frame's mask, as `propagate` does."""


def propagate_lesions(
    context: EditContext,
    index: int,
    steps: Sequence[int],
    track: Track,
    model: str,
    within: range | None = None,
) -> Change:
    """Propagate the selected lesion, or all, from a checked frame up to the next checked ones.

    Where that next frame has the lesion too, both ends are used.
    """
    project, recording = context.project, context.row.uuid
    source = project.frame(recording, index)
    given = project.masks(source) if source and source.state.checked else {}
    given = {lesion: mask for lesion, mask in given.items() if context.selected in (None, lesion)}
    if not given or source is None:
        raise UserError("Propagation starts from a mask that you have corrected or approved.")
    if context.row.stills:
        raise UserError("These are unrelated stills, so there is nothing to propagate to.")
    checked = context.policy().checked.copy()
    if within is not None:
        checked[: within.start] = checked[within.stop :] = True

    rows: dict[int, dict[str, MaskRow]] = {}
    for step in steps:
        frames = open_stretch(checked, index, step)
        far = project.frame(recording, frames.stop)
        ends = project.masks(far) if far and far.state.checked and far.size == source.size else {}
        for lesion, start in given.items():
            for frame, mask in track(frames, start, ends.get(lesion)):
                if frame not in rows:
                    rows[frame] = {row.lesion: row for row in project.mask_rows(recording, frame)}
                rows[frame].pop(lesion, None)
                if mask is not None:
                    for other in rows[frame].values():
                        mask &= ~unpack(other.packed, source.size)
                    for row in context.mask_rows(frame, {lesion: pack(mask)}, Origin.PROPAGATED):
                        rows[frame][lesion] = row
    row_changes = []
    for frame, masks in sorted(rows.items()):
        state = (
            context.frame_row(frame, State.PROPAGATED, Origin.PROPAGATED, model) if masks else None
        )
        row_changes += context.replace_frame(frame, state, masks.values())
    return Change("propagate", tuple(row_changes), recording, index)


def store_outlines(
    context: EditContext, lesion: str, outlines: Iterable[Outline], model: str
) -> Change:
    """Make these the lesion's unchecked masks, as far as the project allows that now.

    Checked frames, hidden frames and other lesions' masks stay as they are. So do imported
    proposals, until the lesion has a checked frame to do better by.
    """
    project, recording = context.project, context.row.uuid
    row_changes: list[RowChange] = []
    is_taught = cache(lambda: bool(project.checked_frames_by_area(lesion)))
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

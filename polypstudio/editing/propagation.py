"""Propagation as one change to the project."""

from collections.abc import Callable, Iterable, Sequence
from typing import TypeAlias

from polypengine.arrays import Mask
from polypengine.assist.propagation import open_stretch
from polypengine.errors import UserError
from polypengine.masks.packing import pack, unpack
from polypstudio.editing.context import EditContext
from polypstudio.project.rows import Change, MaskRow, Origin, State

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

"""Turns an import's boxes into unchecked masks."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple, TypeAlias

from polypengine.arrays import Mask
from polypengine.masks.packing import PackedMask, pack, unpack
from polypengine.media.field_of_view import Box
from polypengine.progress import OnProgress, Progress
from polypstudio.exchange.entries import MaskObject
from polypstudio.exchange.importing.objects import merged
from polypstudio.exchange.importing.planned import ImportPlan, add_frame
from polypstudio.project.store import Project

MadeMasks: TypeAlias = dict[tuple[int, PackedMask], PackedMask]
"""By frame and box."""


class BoxTool(NamedTuple):
    """What makes a mask of a frame's box, and the fingerprint of the model behind it."""

    mask: Callable[[int, Box], Mask]
    model: str


def with_boxes_outlined(
    project: Project | None,
    plan: ImportPlan,
    tool: BoxTool,
    on_progress: OnProgress,
    *,
    overwrite: bool,
    made: MadeMasks | None = None,
) -> ImportPlan:
    """The plan with a mask for each box that it would write.

    ``made`` keeps the masks, so that an import which was cancelled goes on from there.
    """
    frames, known = plan.boxed(overwrite=overwrite), {} if made is None else made
    result = replace(plan, frames=dict(plan.frames), same=dict(plan.same))
    result.conflicts = sorted(set(plan.conflicts).difference(frames))

    def outlined(index: int, one: MaskObject, size: tuple[int, int]) -> MaskObject:
        box = one.pixels
        assert not isinstance(box, str)
        if (index, box) not in known:
            inside = unpack(box, size)  # which is less than its bounds, if the box is turned
            mask = tool.mask(index, Box(*box[:4])) & inside
            known[index, box] = pack(mask if mask.any() else inside)
        return replace(one, pixels=known[index, box], is_box=False)

    for done, index in enumerate(frames):
        on_progress(Progress("Making masks of the boxes", done, len(frames)))
        planned, size = result.frames.pop(index), plan.recording.frame_size(index)
        objects = [one for one in planned.boxed if not one.is_box]
        # Where two masks overlap, the smaller is the one that would otherwise be lost.
        new = [outlined(index, one, size) for one in planned.boxed if one.is_box]
        objects += sorted(
            new, key=lambda one: 0 if isinstance(one.pixels, str) else one.pixels.area
        )
        masks, _ = merged(objects, size)
        add_frame(result, project, index, planned._replace(masks=masks, boxed=(), model=tool.model))
    return result

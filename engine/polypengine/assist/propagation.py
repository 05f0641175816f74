"""Propagates a person's mask through a stretch of frames, from one end or from both."""

from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING

from polypengine.arrays import Floats, Mask
from polypengine.assist.grid import FrameFeatures, iou, signed_distance
from polypengine.assist.tracking import Tracker
from polypengine.masks.packing import PackedMask, pack, unpack
from polypengine.progress import OnProgress, Progress, ignore_progress

if TYPE_CHECKING:
    from polypengine.assist.sam import Sam

MAX_MISSED_FRAMES = 4
"""A track ends once the lesion has been gone or in doubt for this many frames in a row."""
_STAGE = "Propagating"


def propagate(
    features: Callable[[int], FrameFeatures],
    frames: range,
    start: Mask,
    end: Mask | None = None,
    *,
    sam: "Sam | None" = None,
    on_progress: OnProgress = ignore_progress,
) -> Iterator[tuple[int, Mask | None]]:
    """Each frame reached, with its mask, or None where the lesion is not seen.

    ``frames`` runs either way. ``start`` is the mask of the frame just before it, and ``end``,
    if there is one, that of the frame just after. ``sam`` adds its tracker's vote.
    """
    total = len(frames) * (1 if end is None else 2)

    def track(
        order: range, mask: Mask, done: int
    ) -> Iterator[tuple[int, FrameFeatures, Floats | None]]:
        if not order:
            return
        given = features(order.start - order.step)
        if not (given.shares(mask) > 0.5).any():
            return  # outside the field of view, or too small to follow
        tracker, missed = Tracker(given, mask, sam), 0
        for step, index in enumerate(order, 1):
            on_progress(Progress(_STAGE, done + step, total))
            seen = features(index)
            logits = tracker.step(seen) if seen.size == given.size else None
            yield index, seen, logits
            missed = 0 if logits is not None else missed + 1
            if missed == MAX_MISSED_FRAMES:
                return

    if end is None:
        for index, seen, logits in track(frames, start, 0):
            yield index, None if logits is None else seen.mask(logits)
        return

    # Only packed masks are kept between the passes: a few hundred bytes a frame.
    backward: dict[int, PackedMask | None] = {}
    for index, seen, logits in track(frames[::-1], end, 0):
        backward[index] = None if logits is None else pack(seen.mask(logits))
    size = start.shape[1], start.shape[0]
    for index, seen, logits in track(frames, start, len(frames)):
        forward_mask = None if logits is None else seen.mask(logits)
        packed = backward.pop(index, None)
        backward_mask = None if packed is None else unpack(packed, size)
        if forward_mask is None or backward_mask is None:
            yield index, backward_mask if forward_mask is None else forward_mask
            continue
        share = (frames.index(index) + 1) / (len(frames) + 1)
        if (
            iou(forward_mask, backward_mask) < 0.2
        ):  # they follow different things, so the nearer end wins
            yield index, backward_mask if share > 0.5 else forward_mask
            continue
        one, other = (
            signed_distance(seen.shares(mask) > 0.5, 12) for mask in (forward_mask, backward_mask)
        )
        yield index, seen.mask((1 - share) * one + share * other)
    for index, packed in reversed(backward.items()):
        yield index, None if packed is None else unpack(packed, size)


def open_stretch(checked: Mask, index: int, step: int) -> range:
    """The frames from next to ``index`` up to the first that is checked."""
    ahead = checked[index + 1 :] if step > 0 else checked[:index][::-1]
    length = int(ahead.argmax()) if ahead.any() else len(ahead)
    return range(index + step, index + step * (length + 1), step)

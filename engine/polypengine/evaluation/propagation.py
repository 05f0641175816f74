"""Scores the outlining of lesions from a few checked frames, by the window's own code."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache, partial
from itertools import count, pairwise
from typing import Any

from polypengine.assist.grid import FrameFeatures
from polypengine.assist.sam import Sam
from polypengine.datasets import LabelledSet
from polypengine.evaluation.overlap import Overlap
from polypengine.evaluation.passages import LabelledPassage
from polypengine.inference.segmenter import Segmenter
from polypengine.masks.packing import PackedMask, pack
from polypengine.progress import OnProgress, Progress

CHECKED_COUNTS = 0, 1, 3, 5
_KEPT_EMBEDDINGS = 256
"""SAM's, of 4 MB each, so that a clip of usual length is embedded once."""


def evaluate_propagation(
    labelled: LabelledSet,
    segmenter: Segmenter,
    sam: Sam | None,
    on_progress: OnProgress,
    *,
    counts: Sequence[int] = CHECKED_COUNTS,
    sam_tracker: bool = False,
) -> dict[str, Any]:
    """Outline each clip from the true masks of a few polyp frames, and score the other frames.

    Where the lesion is not found, the window shows the model's own mask, and so ``dice`` scores
    that. The ``carried_only`` figures count such frames as empty. The figures at the top level are
    those for three checked frames, or else for the last of the ``counts``.
    """
    scores = {checked: defaultdict[str, Overlap](Overlap) for checked in counts}
    done = count(1)

    def on_frame() -> None:
        on_progress(Progress(labelled.name, next(done), (1 + len(scores)) * len(labelled)))

    for clip in labelled.clips:
        passage = LabelledPassage(clip, segmenter, on_frame)
        seen = lru_cache(_KEPT_EMBEDDINGS)(partial(passage.seen_by, sam)) if sam else None
        for checked, overlaps in scores.items():
            frames = _spread_evenly(passage.polyp_frames, checked)
            given = {index: pack(passage.truth(index)) for index in frames}
            outlines = passage.outline(given, frozenset(frames), sam if sam_tracker else None)
            tracked = dict(_tracked_by_sam(passage, frames, sam, seen)) if sam and seen else {}
            for index in range(len(passage)):
                on_frame()
                if index in given:
                    continue
                own, outline = passage.model_mask(index), outlines[index].mask
                masks = {
                    "": passage.pixels(outline) if outline else own,
                    "carried_only_": passage.pixels(outline),
                    "model_alone_": own,
                }
                if sam and checked:
                    masks["sam_alone_"] = passage.pixels(tracked.get(index))
                truth, pixels = passage.truth(index), passage.field.width * passage.field.height
                for kind, mask in masks.items():
                    overlaps[kind].add(mask, truth, pixels)
    by_count = {}
    for checked, overlaps in scores.items():
        by_count[str(checked)] = figures = overlaps[""].figures()
        for kind in ("carried_only_", "model_alone_", *["sam_alone_"] * (sam is not None)):
            theirs = overlaps[kind].figures()
            figures |= {kind + name: theirs[name] for name in ("dice", "false_alarm_rate")}
    main = 3 if 3 in scores else counts[-1]
    return {
        "checked_frames_a_clip": main,
        **by_count[str(main)],
        "with_sam": sam is not None,
        "sam_tracker": sam is not None and sam_tracker,
        "by_checked_frames": by_count,
    }


def _spread_evenly(frames: list[int], parts: int) -> list[int]:
    """The middle frame of each of so many equal parts."""
    places = {int((part + 0.5) * len(frames) / parts) for part in range(parts) if frames}
    return [frames[place] for place in sorted(places)]


def _tracked_by_sam(
    passage: LabelledPassage, checked: list[int], sam: Sam, seen: Callable[[int], FrameFeatures]
) -> Iterator[tuple[int, PackedMask]]:
    """Each other frame's mask by SAM's tracker alone, from the nearest checked frame."""
    borders = [0, *((one + other) // 2 + 1 for one, other in pairwise(checked)), len(passage)]
    for start, (first, stop) in zip(checked, pairwise(borders), strict=False):
        for frames in filter(None, (range(start - 1, first - 1, -1), range(start + 1, stop))):
            tracker = sam.tracker(seen(start).sam, seen(start).shares(passage.truth(start)))
            for index in frames:
                yield index, pack(seen(index).mask(tracker.step(seen(index).sam)))

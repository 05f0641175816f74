"""A simulated person, who clicks at the centre of the largest remaining error."""

from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, TypeAlias

import cv2
import numpy as np

from polypengine.arrays import Mask
from polypengine.assist.grid import FrameFeatures, Prompt, PromptKind

if TYPE_CHECKING:
    from polypengine.assist.sam import Sam

Answer: TypeAlias = Callable[[Sequence[Prompt]], Mask]
"""A tool under test: from all the clicks so far to its mask."""

CLICKS = 5
"""The most clicks that one frame gets."""


def next_click(mask: Mask, truth: Mask) -> Prompt | None:
    """The point furthest inside a missed or a wrongly included area."""
    depths = [
        cv2.distanceTransform(np.pad(error, 1).astype(np.uint8), cv2.DIST_L2, 5)[1:-1, 1:-1]
        for error in (mask & ~truth, truth & ~mask)
    ]
    kind, row, column = np.unravel_index(np.argmax(depths), (2, *truth.shape))
    return (
        Prompt(float(column) + 0.5, float(row) + 0.5, PromptKind(int(kind)))
        if (mask != truth).any()
        else None
    )


def clicking(answer: Answer, truth: Mask, start: Mask | None = None) -> Iterator[Mask]:
    """The mask after each click on a polyp. With no ``start``, the first is at its centre."""
    mask, clicks = np.zeros_like(truth) if start is None else start, []
    while True:
        if click := next_click(mask, truth):
            clicks.append(click)
            mask = answer(clicks)
        yield mask


def sam_alone(features: FrameFeatures, sam: "Sam") -> Answer:
    """SAM as other tools use it: its best of three for one click, then refining its last mask."""
    before = None

    def answer(clicks: Sequence[Prompt]) -> Mask:
        nonlocal before
        prompts = [features.on_grid(click) for click in clicks]
        options, quality = sam.masks(features.sam, prompts, before, several=len(clicks) == 1)
        before = options[int(quality.argmax())]
        return features.mask(before)

    return answer

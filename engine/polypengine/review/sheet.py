"""Which of a lesion's frames are on its sheet, in what order, and why a frame is doubtful."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from enum import StrEnum

import numpy as np
from numpy.typing import NDArray

from polypengine.masks.packing import PackedMask

PAGE_FRAMES = 24


class Doubt(StrEnum):
    """Why a frame needs a closer look. Each value is the caption to show, and is never stored."""

    NO_MASK = "No mask"
    UNLIKE_NEIGHBOURS = "Unlike neighbours"
    UNLIKE_CHECKED = "Unfamiliar view"
    UNLIKE_MODEL = "Model disagrees"
    UNSURE = "Unclear edge"
    BLURRED = "Blurred"


@dataclass(frozen=True, slots=True)
class Outline:
    """One lesion's unchecked mask in one frame, and how likely that is to be wrong."""

    index: int
    mask: PackedMask | None
    """None where the lesion was not found."""
    doubt: float
    """From 0 to 1."""
    reason: Doubt | None
    """None if the doubt is too small to point out."""


def sheet_pages(
    outlines: Mapping[int, Outline],
    times: NDArray[np.float64],
    *,
    per_second: float | None = None,
    checked: Iterable[int] = (),
) -> list[list[int]]:
    """The frames of each page: the doubtful ones, worst first, and then the rest in time order.

    With ``per_second``, the recording is cut into that many slots a second, and a slot shows its
    most doubtful frame. A slot that holds a ``checked`` frame shows none, so approving the pages
    finishes the sheet.
    """
    done = set(checked)
    shown = [one for index, one in outlines.items() if index not in done]
    shown.sort(key=lambda one: (-one.doubt, one.index))
    if per_second is not None:
        # The small addition keeps a frame that starts a slot from being rounded into the last.
        slots = np.floor(times * per_second + 1e-6).astype(int)
        finished, firsts = {slots[index] for index in done}, dict[int, Outline]()
        for one in shown:
            if slots[one.index] not in finished:
                firsts.setdefault(slots[one.index], one)
        shown = list(firsts.values())
    order = [one.index for one in shown if one.reason]
    order += sorted(one.index for one in shown if not one.reason)
    return [order[first : first + PAGE_FRAMES] for first in range(0, len(order), PAGE_FRAMES)]

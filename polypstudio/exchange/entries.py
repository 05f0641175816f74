"""One frame's masks, as any import format offers them."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from polypengine.arrays import Mask

Label: TypeAlias = int | str
"""An int is the number of a lesion in one of our exports; text only tells objects apart."""


@dataclass(frozen=True)
class Entry:
    name: str
    """The stem of the frame that it is for."""
    where: str
    """How a message names it."""
    load: Callable[[tuple[int, int]], Mapping[Label, Mask]]
    """Takes the frame's (width, height). Raises `InputError`, or ValueError with the cause."""
    frame: int | None = None
    state: str = ""
    """Frame and state are known only from our own exports."""


def require_size(found: tuple[int, ...], size: tuple[int, int]) -> None:
    if tuple(found) != size:
        raise ValueError(f"the mask is {found[0]}x{found[1]}, but its frame is {size[0]}x{size[1]}")


def by_value(values: NDArray[Any]) -> dict[Label, Mask]:
    return {int(value): values == value for value in np.unique(values[values > 0])}

"""One frame's masks, as any import format offers them, and the limits on what is read."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from polypengine.arrays import Picture
from polypengine.errors import InputError
from polypengine.masks.packing import PackedMask, pack
from polypengine.media.field_of_view import Box
from polypstudio.project.rows import CustomField

MAX_ENTRIES = 500_000
MAX_OBJECTS = 250
MAX_CORNERS = 50_000
MAX_OUTLINE_PIXELS = 1_000_000
"""The last three are for one frame. Filling an outline takes memory by its length."""

POLYP = "polyp"
NO_PIXELS = "an outline lies outside the frame, or covers no pixel"
Label: TypeAlias = int | str
"""An int is the number of a lesion in one of our exports; text only tells objects apart."""
UNNAMED = ""
"""The label of an object that its file does not tell from those of other frames."""
BY_MODEL, INTERPOLATED = "a model made", "the tool interpolated"
"""The reasons why an object does not count as checked."""


class Track(str):
    """The label of an object that a person followed, which is one lesion however long its gaps."""


@dataclass(frozen=True, slots=True)
class MaskObject:
    """One object on a frame, which may or may not be a polyp."""

    label: Label
    pixels: PackedMask | str
    """Its mask, or the reason why it has none."""
    category: str = POLYP
    """The name that its file gives to its kind. In a mask image that is its level or colour."""
    is_box: bool = False
    """Whether the pixels are those of a box round the object, whose mask is still to be made."""
    unchecked: str = ""
    """Why nobody may have seen it, where its file says so."""


@dataclass(frozen=True, slots=True)
class Content:
    """What a file says of one frame. Background, doubt and faint are as in `Regions`."""

    objects: Sequence[MaskObject] = ()
    background: tuple[str, ...] = ()
    doubt: str = ""
    faint: bool = False
    tags: tuple[str, ...] = ()
    """What was said of the whole frame."""
    unseen: bool = False
    """Whether its file says that nobody checked it, so that it cannot mean "no polyp"."""


@dataclass(frozen=True, eq=False, slots=True)
class Entry:
    """A file, or a part of one, that is about one frame. It is read only when it is needed."""

    name: str
    """The stem of the frame that it is for."""
    where: str
    """How a message names it."""
    load: Callable[[tuple[int, int]], Content]
    """Takes the frame's (width, height). Raises `InputError`, or ValueError with the cause."""
    frame: int | None = None
    state: str = ""
    """Frame and state are known only from our own exports."""
    folder: tuple[str, ...] = ()
    """The folders that the source files it under, which may say whose frame it is."""
    picture: Callable[[], Picture] | None = None
    """Reads the picture that it was drawn on, where the source holds that too."""
    suffix: str = ""
    """That of the picture's file, where the source names it."""
    crop: Box | None = None
    """The part of the frame that it shows, if one of our exports cut it."""
    annotator: str = ""
    """Who drew it, where the source may hold several people's work."""


@dataclass
class MaskSource:
    """The entries of what the user chose to import, and what is known of them all."""

    entries: list[Entry] = field(default_factory=list)
    lesions: dict[int, dict[str, Any]] = field(default_factory=dict)
    """One of our exports' lesion records, by number."""
    procedure: dict[str, Any] = field(default_factory=dict)
    """The record of its procedure."""
    fields: list[CustomField] = field(default_factory=list)
    """The fields that its project added to those records."""
    decoding: int | None = None
    """The rules by which this program made the frames that the masks are for, if it did."""
    notes: list[str] = field(default_factory=list)
    coloured: bool = False
    """Whether the categories are the colours of mask images, and not names."""
    declared: frozenset[str] = frozenset()
    """The categories that the file lists, whether or not it uses them."""
    predicted: bool = False
    """Whether a model is known to have made the masks."""
    maybe_predicted: str = ""
    """What suggests that a model made them, where that is not known."""
    frame_count: int | None = None
    """The length of the recording that one of our exports was made from."""
    anonymous: bool = False
    """Whether it is a de-identified export, which names no recording."""
    same_file: bool = False
    """Whether a fingerprint shows that the masks are of this very recording."""
    kind: str = ""
    """The name of the other tool's format that was read."""
    kinds: dict[str, str] = field(default_factory=dict)
    """The formats that a folder holds, by their keys, where the user must choose one."""
    empty_is_no_polyp: bool = True
    """What a frame with no outline means, unless the user says."""
    has_hard_negatives: bool = False
    """Whether some of its frames with no outline, it is not known which, were never checked."""
    unsized: bool = False
    """Whether some shapes are in pixels of a picture whose size the source does not give."""
    counted_from_one: str = ""
    """What suggests that the numbers in the names count from 1."""


class SizeError(ValueError):
    """A mask is for a picture of another size than the frame."""

    def __init__(self, found: Sequence[int], size: tuple[int, int]) -> None:
        super().__init__(f"the mask is {found[0]}x{found[1]}, but its frame is {size[0]}x{size[1]}")
        self.found = tuple(found)


def as_unchecked(content: Content) -> Content:
    """For a file that one of our exports marked as unchecked."""
    reason = "was exported before anyone checked it"
    objects = [replace(one, unchecked=reason) for one in content.objects]
    return replace(content, objects=objects, unseen=True)


def require_size(found: Sequence[int], size: tuple[int, int]) -> None:
    if tuple(found) != size:
        raise SizeError(found, size)


def require_few_entries(path: Path, count: int) -> None:
    if count > MAX_ENTRIES:
        raise InputError(path, f"{count:,} frames are over the limit of {MAX_ENTRIES:,} an import")


def require_few_objects(count: int) -> None:
    if count > MAX_OBJECTS:
        raise ValueError(f"{count:,} objects are over the limit of {MAX_OBJECTS} on a frame")


class OutlineBudget:
    """Counts one frame's outlines, and raises ValueError before too many of them are filled."""

    def __init__(self) -> None:
        self._corners, self._length = 0, 0.0

    def spend(self, corners: NDArray[np.float64]) -> None:
        """``corners`` is (n, 2), in pixels."""
        self._corners += len(corners)
        self._length += np.abs(corners - np.roll(corners, 1, axis=0)).max(axis=1).sum()
        if self._corners > MAX_CORNERS:
            raise OverLimitError(f"the outlines are over the limit of {MAX_CORNERS:,} corners")
        if self._length > MAX_OUTLINE_PIXELS:
            raise OverLimitError(
                f"the outlines are over the limit of {MAX_OUTLINE_PIXELS:,} pixels in length"
            )


class OverLimitError(ValueError):
    """A frame's outlines are too large to be filled."""


def by_value(values: NDArray[Any]) -> Content:
    """One object for each lesion number in a mask of one of our exports."""
    numbers = np.unique(values[values > 0]).tolist()
    require_few_objects(len(numbers))
    return Content([MaskObject(int(number), pack(values == number)) for number in numbers])

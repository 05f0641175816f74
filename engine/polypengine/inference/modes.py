"""How much work each frame gets. Importing this needs no torch."""

from collections.abc import Callable
from typing import TYPE_CHECKING, get_args

from polypengine.arrays import Picture
from polypengine.errors import UserError
from polypengine.inference.prediction import Mode as Mode
from polypengine.media.field_of_view import Box

if TYPE_CHECKING:
    from polypengine.inference.segmenter import Segmenter
    from polypengine.inference.standard import StandardStream

MODES: tuple[Mode, ...] = get_args(Mode)


def default_mode(segmenter: "Segmenter") -> Mode:
    return "careful" if segmenter.device.type == "cuda" else "standard"


def open_stream(
    mode: Mode,
    segmenter: "Segmenter",
    read: Callable[[int], Picture],
    count: int,
    field: Box | None,
    size: tuple[int, int] | None = None,
) -> "StandardStream":
    """A stream over ``count`` frames. With no ``field`` they are unrelated stills."""
    from polypengine.inference.careful import CarefulStream
    from polypengine.inference.fast import FastStream
    from polypengine.inference.standard import StandardStream

    if mode not in MODES:
        raise UserError(f"{mode!r} is not a mode; use {', '.join(MODES)}")
    kinds = {"standard": StandardStream, "careful": CarefulStream, "fast": FastStream}
    return kinds[mode](segmenter, read, field, size, count)

"""What the user can decide about an import, and the questions that an import can ask."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple


@dataclass(frozen=True)
class ImportChoices:
    """None means that the user has not said. The import then asks, unless it is sure."""

    categories: tuple[str, ...] | None = None
    """The categories, or the colours of mask images, that are polyps."""
    empty: Literal["no-polyp", "unreviewed"] | None = None
    """What a frame means that is listed with no outline, or has a black mask."""
    count_as: Literal["checked", "proposals"] | None = None
    first_frame: int | None = None
    """The number that the masks' names give to the first frame."""
    match: Literal["name", "number", "position"] | None = None
    """How masks find their images in a folder."""
    names: str | None = None
    """The masks' names, with ``{frame}`` for the frame's number and ``*`` for any text."""
    source_name: str | None = None
    """The name under which the masks know this recording."""
    threshold: int | None = None
    """The level above which a pixel of a grey image is polyp."""
    format: str | None = None
    """The key of the format to read, in a folder that holds several."""
    annotator: str | None = None
    """Whose work to take, where several people annotated one frame."""
    drawn_on: Literal["stored", "square"] | None = None
    """The pixels that coordinates count, in a video whose own are not square."""
    ignore_pictures: bool | None = None
    """Whether to go on although the pictures beside the masks are not the recording's frames."""


class Answer(NamedTuple):
    """A value for the choice that a question is about, and how to say it to the user."""

    value: Any
    text: str


@dataclass(frozen=True)
class Question:
    """Something that must be settled before anything is imported."""

    choice: str
    """The field of `ImportChoices` that settles it."""
    text: str
    answers: tuple[Answer, ...]


def some(names: Iterable[str], most: int = 4) -> str:
    """The first few names, for a message."""
    listed = list(names)
    return ", ".join(listed[:most]) + (", …" if len(listed) > most else "")

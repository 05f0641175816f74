"""Matches mask names to frames. One rule serves a whole import, so that none is shifted alone."""

import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Sequence
from typing import NamedTuple

from polypengine.media.folder import ImageFolder
from polypengine.media.recording import Recording
from polypstudio.exchange.entries import Entry

_MASK_WORD = re.compile(
    r"^(mask|gt|label)[-_ ]|[-_ .](masks?|gt|seg|segmentation|labels?)$"
    r"|\.(png|jpe?g|bmp|tiff?|webp)$"
)


class Matching(NamedTuple):
    rule: str
    frames: list[int | None]
    """For each entry."""


def _folded(name: str) -> str:
    return unicodedata.normalize("NFC", name).casefold()


def _bare(name: str) -> str:
    return _MASK_WORD.sub("", _folded(name))


def _number(name: str) -> int | None:
    digits = re.findall(r"[0-9]+", name)
    return int(digits[-1]) if digits else None


def _pattern(name: str) -> str:
    """What is left of a name without its last number and the words that go with any frame."""
    rest = re.sub(r"[0-9]+(?=[^0-9]*$)", "", _bare(name))
    return re.sub(r"frame|image|img|mask|[-_ .]", "", rest)


def match(entries: Sequence[Entry], recording: Recording, first_number: int = 0) -> Matching:
    """``first_number`` is the number that the masks' names give to the first frame."""
    count = len(recording)

    def by_position(entry: Entry) -> int | None:
        number = _number(entry.name)
        index = (
            entry.frame
            if entry.frame is not None
            else None
            if number is None
            else number - first_number
        )
        return index if index is not None and 0 <= index < count else None

    position_rule = f"frame number, counting from {first_number}"
    if not isinstance(recording, ImageFolder):
        return Matching(position_rule, [by_position(entry) for entry in entries])

    names = [recording.frame_name(index) for index in range(count)]

    def by(key: Callable[[str], object]) -> list[int | None]:
        keys = [key(name) for name in names]
        repeats = Counter(keys)
        index = {value: i for i, value in enumerate(keys) if repeats[value] == 1}
        return [index.get(key(entry.name)) for entry in entries]

    # A name that says more than a number, such as another patient's, must match as a name.
    plain = [not _pattern(entry.name) for entry in entries]
    patterns = {_pattern(name) for name in names}
    numbered = [
        index
        if _number(entry.name) is not None and (is_plain or _pattern(entry.name) in patterns)
        else None
        for entry, is_plain, index in zip(entries, plain, by(_number), strict=True)
    ]
    named = Matching(
        "name", [a if a is not None else b for a, b in zip(by(_folded), by(_bare), strict=True)]
    )
    positions = Matching(
        position_rule, [by_position(e) if p else None for e, p in zip(entries, plain, strict=True)]
    )
    rules = [named, Matching("the number in each name", numbered), positions]
    if any(entry.frame is not None for entry in entries):  # our export, which knows positions
        rules = [named, positions]
    elif first_number:
        rules = [positions]
    return max(rules, key=lambda rule: sum(index is not None for index in rule.frames))

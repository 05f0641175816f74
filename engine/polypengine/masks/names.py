"""What a mask's name says about its frame and its recording."""

import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Hashable, Sequence
from functools import lru_cache
from itertools import filterfalse, takewhile
from typing import NamedTuple, TypeAlias

from polypengine.errors import UserError

Words: TypeAlias = tuple[str, ...]
FRAME = "{frame}"

_EXTENSION = r"(?:png|jpe?g|bmp|tiff?|webp|mp4|m4v|mov|mkv|avi|mpe?g|m2ts|wmv|webm|mxf|dcm)"
_ROBOFLOW_HASH = re.compile(r"(?:_(?:png|jpe?g|bmp|tiff?|webp))?\.rf\.[0-9a-z]{8,}", re.IGNORECASE)
_UPLOAD_HASH = re.compile(r"[0-9a-f]{8}-(?=.)")
_INNER_EXTENSION = re.compile(rf"(?<=.)[._]{_EXTENSION}(?![^\W_])")
_RUN = re.compile(r"([0-9]+)|([^\W0-9_]+)")
_BRUSH = re.compile(r"task-\d+-annotation-\d+-by-", re.IGNORECASE)
_MASK_WORD = re.compile(
    rf"^(mask|gt|label)[-_ ]|[-_ .](masks?|gt|seg|segmentation|labels?)$|\.{_EXTENSION}$"
)
_ANY_FRAME = re.compile(
    r"((frame|fram|frm|image|img|im|picture|pic|shot|snapshot|still|out|output|mask|msk|gt|label"
    r"|seg|segmentation|annotation|ground|truth|polyp|lesion|binary|no|nr|num|idx|index)s?)+|[fimp]"
)
"""Words that go with any recording's frames."""
_ORDINARY = re.compile(
    r"video|vid|seq|sequence|slice|scene|capture|colonoscopy|endoscopy|bild|imagen|immagine|maske"
    r"|masque|mascara|maschera|bin|bw|segm|segmented|annot|annotated|labelled|labeled|drawn|manual"
    r"|corrected|revised|checked|approved|edited|final|roi|region|outline|contour|target"
)
"""Words that describe frames or masks, but could also be what a recording is called."""
_ANY_FOLDER = re.compile(
    r"default|train|training|val|valid|validation|test|testing|data|dataset|set|jpeg|jpg|png|rgb"
    r"|raw|original|all|my|extracted|export|exported|upload|uploads|media|coco|obj|job|task|input"
    r"|annotated|labelled|labeled|instances|files|photos|tmp|temp"
)


def folded(name: str) -> str:
    return unicodedata.normalize("NFC", name).casefold().strip()


def bare(name: str) -> str:
    """The name of the image that a mask of this name is for."""
    return _MASK_WORD.sub("", folded(name))


def without_hashes(names: Sequence[str]) -> list[str]:
    """The names that the images had before Roboflow or Label Studio renamed them."""
    names = [_ROBOFLOW_HASH.sub("", name) for name in names]
    # Eight digits may be a frame's number or a date, so some of the hashes must have a letter.
    if all(map(_UPLOAD_HASH.match, names)) and not all(name[:8].isdigit() for name in names):
        hashes = {name[:8] for name in names}
        if len(hashes) == len(names):  # one that repeats is the name of a recording
            return [name[9:] for name in names]
    return names


def is_brush_name(name: str) -> bool:
    """Label Studio names a brush mask by its task, which is not a frame."""
    return bool(_BRUSH.match(name))


def words(name: str) -> Words:
    """Its runs of letters and its numbers, without case, leading zeros or file extensions."""
    runs = _RUN.findall(_INNER_EXTENSION.sub(" ", folded(name)))
    return tuple([letters or digits.lstrip("0") or "0" for digits, letters in runs])


def is_number(word: str) -> bool:
    return word.isascii() and word.isdigit()


def distinctive_words(name: Words) -> Words:
    """Without the words that go with any frame."""
    return tuple(filterfalse(_ANY_FRAME.fullmatch, name))


def distinctive_folder_words(name: Words) -> Words:
    """Without the words that go with any frame or any data set."""
    return tuple(word for word in distinctive_words(name) if not _ANY_FOLDER.fullmatch(word))


def is_ordinary(name: Words) -> bool:
    return all(map(_ORDINARY.fullmatch, name))


def without(name: Words, part: Words) -> Words | None:
    """``name`` less the first place where it has ``part``, or None if there is none."""
    for start in range(len(name) - len(part) + 1 if part else 0):
        if name[start : start + len(part)] == part:
            return name[:start] + name[start + len(part) :]
    return None


def before_number(name: str) -> Words:
    """The words before the name's first number, less a last one that says "frame"."""
    start = tuple(takewhile(lambda word: not is_number(word), words(name)))
    return start[:-1] if len(start) > 1 and not distinctive_words(start[-1:]) else start


def parts_of(name: str) -> list[Words]:
    """The distinctive words with which the name begins or ends."""
    whole = distinctive_words(words(name))
    return [part for cut in range(1, len(whole) + 1) for part in (whole[:cut], whole[-cut:])]


class Numbered(NamedTuple):
    """A name taken apart at its last number. One that is `plain` says nothing else."""

    number: int | None
    before: Words
    after: Words

    @property
    def plain(self) -> bool:
        return self.number is not None and not self.before and not self.after


def numbered(name: Words) -> Numbered:
    rest = distinctive_words(name)
    places = [place for place, word in enumerate(rest) if is_number(word) and len(word) < 19]
    if not places:
        return Numbered(None, rest, ())
    return Numbered(int(rest[places[-1]]), rest[: places[-1]], rest[places[-1] + 1 :])


def images_named(images: Sequence[str], masks: Sequence[str]) -> list[int | None]:
    """For each mask, the place of the one image that has its name.

    Letter case, endings such as ``_mask``, and the hashes that tools add do not count.
    """
    plain_masks, plain_images = without_hashes(masks), without_hashes(images)
    attempts = [look_up(images, masks, key) for key in (folded, bare, _trimmed)]
    if plain_masks != list(masks):
        # Two hashes of one name are two pictures, as Roboflow turns and crops its copies.
        if plain_images == list(images):
            attempts += [look_up(images, plain_masks, key) for key in (bare, _as_uploaded)]
    elif plain_images != list(images):
        attempts.append(look_up(plain_images, masks, bare))
    return [next((i for i in one if i is not None), None) for one in zip(*attempts, strict=True)]


def look_up(
    images: Sequence[str], masks: Sequence[str], key: Callable[[str], Hashable]
) -> list[int | None]:
    """For each mask, the place of the one image that has its key."""
    keys = [key(image) for image in images]
    repeats = Counter(keys)
    index = {value: place for place, value in enumerate(keys) if value and repeats[value] == 1}
    return [index.get(key(mask)) for mask in masks]


def _trimmed(name: str) -> str:
    """PolypGen has a picture whose name ends in an underscore, which its mask's name lacks."""
    return bare(name).rstrip("_")


def _as_uploaded(name: str) -> str:
    return re.sub(r"[\W_]+", "-", bare(name))


def patterns_of(name: str) -> list[str]:
    """Each way to read one of the name's numbers as the frame, the last number first."""
    text = re.sub(rf"(?i)(?<=[._]){_EXTENSION}", lambda found: "\0" * len(found[0]), name)
    spans = [found.span() for found in re.finditer(r"[0-9]+", text)]
    return [name[:start] + FRAME + name[end:] for start, end in reversed(spans)]


def number_by_pattern(pattern: str, name: str) -> int | None:
    found = _compiled(pattern).fullmatch(folded(name))
    return int(found[1]) if found else None


@lru_cache(maxsize=64)
def _compiled(pattern: str) -> re.Pattern[str]:
    text = re.sub(r"\.(png|jpe?g|bmp|tiff?|webp)$", "", folded(pattern))
    if text.count(FRAME) != 1 or text.count("*") > 3:
        raise UserError(f"the pattern {pattern!r} needs {FRAME} once, and may have up to three *")
    before, after = (re.escape(part).replace(r"\*", ".*") for part in text.split(FRAME))
    ending = rf"(?:\.{_EXTENSION})?"
    return re.compile(rf"{before}(?<![0-9])([0-9]{{1,18}})(?![0-9]){after}{ending}")

"""Finds the folders of pictures and masks in a data set, as its makers laid it out.

Only the folders' names are read here. `datasets` pairs the files in them.
"""

import re
from dataclasses import dataclass, replace
from pathlib import Path

from polypengine.manifest import UNFINISHED, find_manifest
from polypengine.masks.names import Words, words
from polypengine.media.images import list_images, natural_order
from polypengine.progress import OnProgress, Progress, ignore_progress

_DEEPEST_NESTING = 4
_PICTURE_WORD = re.compile(r"images?|imgs?|originals?|frames?")
_MASK_WORD = re.compile(r"masks?|gts?|groundtruths?")
_SEQUENCE = re.compile(r"seq\d+", re.IGNORECASE)
_POLYP_FREE_SETS = ("negativeonly", "sun-negative")
_POLYP_FREE_CLIP = re.compile(r"seq\d+_neg", re.IGNORECASE)
_SET_OF_STILLS = re.compile(
    r"kvasir|clinic[-_ ]?db|colon[-_ ]?db|cvc[-_ ]?(300|612)|\betis\b|bkai|neopolyp", re.IGNORECASE
)
"""Papers hand these out side by side, and they must not be taken for the clips of one set."""


@dataclass(frozen=True)
class SetPart:
    """One folder of pictures, with the folder of their masks."""

    name: str
    images: Path
    masks: Path | None
    """None where the set's makers say that no picture shows a polyp."""
    stills: bool | None
    """Whether the pictures are unrelated; None where the layout does not say."""


@dataclass(frozen=True)
class SetLayout:
    """A set's folder, which gives it its name, and its parts: one of stills, or its clips."""

    folder: Path
    parts: tuple[SetPart, ...]


def find_layouts(folder: Path, on_progress: OnProgress = ignore_progress) -> list[SetLayout]:
    """The sets at or under ``folder``. One may yet turn out to lack its folder of masks."""
    return _search(folder, _DEEPEST_NESTING, on_progress)


def subfolders(folder: Path) -> list[Path]:
    """In natural order, without hidden ones, macOS's additions to archives and unfinished work."""
    children = (path for path in folder.iterdir() if path.is_dir())
    return natural_order(
        path
        for path in children
        if not path.name.startswith(".") and path.name not in (UNFINISHED, "__MACOSX")
    )


def _search(folder: Path, depth: int, on_progress: OnProgress) -> list[SetLayout]:
    on_progress(Progress("Looking for a data set", 0, 1))
    children = subfolders(folder)
    if found := _polyp_free(folder, children) or _side_by_side(folder, children):
        return found
    if depth == 0:
        return []
    found = [one for child in children for one in _search(child, depth - 1, on_progress)]
    formats = {one.folder.name.casefold(): one for one in found if one.folder.parent == folder}
    if len(found) == len(formats) and "png" in formats and formats.keys() <= {"png", "tif"}:
        # A common copy of CVC-ClinicDB has the same frames twice, in the folders PNG and TIF.
        parts = (replace(part, name=_name(folder)) for part in formats["png"].parts)
        return [SetLayout(folder, tuple(parts))]
    if found and all(_may_be_a_clip_of(folder, one) for one in found):
        return [SetLayout(folder, tuple(replace(one.parts[0], stills=False) for one in found))]
    return found


def _may_be_a_clip_of(folder: Path, inner: SetLayout) -> bool:
    part = inner.parts[0]
    if inner.folder.parent != folder or inner.folder not in (part.images, part.images.parent):
        return False
    if part.stills is None and _SET_OF_STILLS.search(part.name):
        return find_manifest(folder) is not None  # our export of recordings with such names
    return not part.stills


def _name(folder: Path) -> str:
    return folder.resolve().name


def _polyp_free(folder: Path, children: list[Path]) -> list[SetLayout]:
    """PolypGen's and SUN's polyp-free clips, which come without masks."""
    if _name(folder).casefold() in _POLYP_FREE_SETS:
        clips = children
    else:
        clips = [folder] if _POLYP_FREE_CLIP.fullmatch(_name(folder)) else []
    parts = tuple(SetPart(_name(clip), clip, None, False) for clip in clips if list_images(clip))
    return [SetLayout(folder, parts)] if parts else []


def _side_by_side(folder: Path, children: list[Path]) -> list[SetLayout]:
    """The sets whose pictures and masks are in two of these folders."""
    # These two are certainly meant as sets, so a missing folder of masks is reported by name.
    usual = {folder / "images": folder / "masks", folder / "Frame": folder / "GT"}
    for images, masks in usual.items():
        if images.is_dir() and masks.is_dir():
            return [SetLayout(folder, _parts(folder, images, masks))]
    pairs: dict[Path, Path] = {}
    for masks in (child for child in children if not (child / "images").is_dir()):
        rest = _without_word(masks.name, _MASK_WORD)
        if rest is not None and (beside := _pictures_for(rest, folder, children)):
            pairs.setdefault(beside, masks)
    if not pairs:
        pairs = dict([pair for pair in usual.items() if pair[0].is_dir()][:1])
    owners = {images: folder if len(pairs) == 1 else images for images in pairs}
    return [SetLayout(owners[i], _parts(owners[i], i, masks)) for i, masks in pairs.items()]


def _without_word(name: str, word: re.Pattern[str]) -> Words | None:
    """The rest of a name that begins or ends with such a word; None for any other name."""
    parts = words(re.sub(r"(?i)ground[-_ ]truth", "groundtruth", name))
    if parts and word.fullmatch(parts[0]):
        return parts[1:]
    return parts[:-1] if parts and word.fullmatch(parts[-1]) else None


def _pictures_for(rest: Words, folder: Path, children: list[Path]) -> Path | None:
    """The pictures for the masks whose folder's name, less such a word as "masks", is ``rest``."""
    for child in children:
        # PolypGen has images_C1 beside masks_C1, and BKAI has train beside train_gt.
        if _without_word(child.name, _PICTURE_WORD) == rest or (rest and words(child.name) == rest):
            return child
    # ETIS has its pictures in a folder that is named after the set.
    named = (c for c in children if c.name == _name(folder) or words(c.name)[:1] == ("etis",))
    return None if rest else next(named, None)


def _parts(owner: Path, images: Path, masks: Path) -> tuple[SetPart, ...]:
    may_hold_clips = images.name.casefold() in ("frame", "frames") and not list_images(images)
    if may_hold_clips and (clips := subfolders(images)):
        return tuple(SetPart(clip.name, clip, masks / clip.name, False) for clip in clips)
    is_clip = bool(_SEQUENCE.search(images.name))
    plain = _without_word(images.name, _PICTURE_WORD) == () and words(images.name)[0] != "original"
    stills = None if plain else not is_clip
    return (SetPart(_name(owner), _innermost(images), _innermost(masks), stills),)


def _innermost(folder: Path) -> Path:
    """Unpacking an archive often gives a folder inside one of the same name."""
    inner = folder / folder.name
    return inner if inner.is_dir() and not list_images(folder) else folder

"""Finds each frame's file in a folder of predictions, however its subfolders are named."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import groupby
from pathlib import Path

from polypengine.datasets import LabelledSet, pair_files
from polypengine.errors import InputError
from polypengine.files import require_folder
from polypengine.masks.files import PROBABILITY_FOLDER
from polypengine.masks.names import Words, distinctive_folder_words, words
from polypengine.media.images import list_images
from polypengine.set_layouts import subfolders
from polypengine.wording import counted

_DEEPEST_NESTING = 5
_WORD = r"(pred|predict|predicted|predictions?|probs?|probability|probabilities|results?|sal)"
_AFFIX = re.compile(rf"^{_WORD}[-_ ]|[-_ .]{_WORD}$", re.IGNORECASE)


def find_predictions(root: Path, sets: Sequence[LabelledSet]) -> dict[Path, Path]:
    """The prediction for each picture of the sets. None may be missing, and none used twice."""
    require_folder(root)
    groups: dict[Path, list[Path]] = defaultdict(list)
    stills = set()
    for clip in (clip for one in sets for clip in one.clips):
        groups[clip.samples[0].image.parent] += [sample.image for sample in clip.samples]
        if not clip.name:
            stills.add(clip.samples[0].image.parent)
    pictures = {folder.resolve() for folder in groups}
    folders = {
        folder: files
        for folder, files in _image_folders(root, _DEEPEST_NESTING)
        if folder.resolve() not in pictures
    }
    if not folders:
        raise InputError(root, "the folder holds no predictions, as PNG or other images")
    names = {folder: _telling_parts(folder.relative_to(root)) for folder in folders}
    owners: dict[Path, Path] = {}
    for source, images in groups.items():
        own = _telling_parts(source.resolve())
        choices = [folder for folder in folders if _is_named_for(names[folder], own)]
        if not choices and source in stills:
            # Kvasir-SEG's results may be filed under "Kvasir", but then the names must fit exactly.
            choices = [
                folder
                for folder, files in folders.items()
                if len(files) == len(images) == len(_paired(images, files))
            ]
        choices = choices or [folder for folder in folders if not names[folder]]
        folder = _best(choices, root, source)
        paired = _paired(images, folders[folder])
        if missing := [image for image in images if image not in paired]:
            count = f"{len(missing):,} of {counted(len(images), 'frame')}"
            raise InputError(folder, f"there is no prediction for {count}, such as {missing[0]}")
        for image, file in paired.items():
            if (rival := owners.setdefault(file, image)) != image:
                raise InputError(
                    file,
                    f"this could be for {rival} or for {image}; "
                    "give each set or clip a folder of its own name",
                )
    return {image: file for file, image in owners.items()}


def _image_folders(folder: Path, depth: int) -> Iterator[tuple[Path, list[Path]]]:
    if files := list_images(folder):
        yield folder, files
    children = subfolders(folder) if depth else []
    # Probability maps say more than the masks that `segment` writes beside them.
    unused = folder / "masks" if folder / PROBABILITY_FOLDER in children else None
    for child in children:
        if child != unused:
            yield from _image_folders(child, depth - 1)


def _paired(images: list[Path], files: list[Path]) -> dict[Path, Path]:
    stems = {image.stem for image in images}
    names = [file.stem if file.stem in stems else _AFFIX.sub("", file.stem) for file in files]
    return pair_files(images, files, names)


def _telling_parts(path: Path) -> list[Words]:
    """The folders' names without such words as "images"; ``seq1/images_seq1`` has one name."""
    parts = (
        tuple(
            word for word in distinctive_folder_words(words(part)) if not re.fullmatch(_WORD, word)
        )
        for part in path.parts
    )
    return [part for part, _ in groupby(filter(None, parts))]


def _is_named_for(name: list[Words], own: list[Words]) -> bool:
    """Whether the innermost name is the same. `segment` may have put outer ones in front of it."""
    return bool(name) and any(name[-1] == sum(own[start:], ()) for start in range(len(own)))


def _best(choices: list[Path], root: Path, source: Path) -> Path:
    """The folder whose path shares the most words with that of the pictures."""
    if not choices:
        raise InputError(root, f"none of its folders is named for the frames in {source}")
    own = set(words(source.resolve().as_posix()))
    shared = {one: len(own & {*words(one.relative_to(root).as_posix())}) for one in choices}
    best = [one for one in choices if shared[one] == max(shared.values())]
    if len(best) > 1 and root not in best:
        listed = " and ".join(one.relative_to(root).as_posix() for one in best[:2])
        raise InputError(root, f"both {listed} could be for {source}; give one model's folder")
    return best[0]

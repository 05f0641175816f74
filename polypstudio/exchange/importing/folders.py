"""Finds the annotation files in a folder as tools lay it out, and reads those of one format."""

import os
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import takewhile
from pathlib import Path

from polypengine.errors import InputError
from polypengine.manifest import NAME
from polypengine.masks.names import distinctive_folder_words, is_number, words
from polypengine.media.images import natural_order
from polypengine.progress import OnProgress, Progress
from polypstudio.exchange.entries import MaskSource, require_few_entries
from polypstudio.exchange.formats import recognition
from polypstudio.exchange.formats.documents import Document
from polypstudio.exchange.formats.reader import Format, Reading
from polypstudio.exchange.importing.choices import some
from polypstudio.exchange.importing.ownership import Identity
from polypstudio.formatting import counted

_MOST_DEPTH = 4
_LISTED_FILES = 10
_SEARCHED_FILES = 40
"""Of each suffix in each folder, until one is of a format that has many files."""
_LAYOUT = re.compile(r"(jpeg)?images?|frames|labels?|annotations?|bbox|xmls?|jsons?|txts?")
"""Folders that hold a kind of file, and say nothing of whose it is."""
_SPLIT = re.compile(r"train(ing|val|valid)?|val(id|idation)?|test(ing)?")


@dataclass
class Found:
    """The annotation files in a folder."""

    files: dict[Format, list[Path]] = field(default_factory=dict)
    refusal: InputError | None = None
    """For a file that is damaged, or whose format is known but not read."""
    damaged: list[InputError] = field(default_factory=list)


def find_annotations(folder: Path, on_progress: OnProgress, depth: int = _MOST_DEPTH) -> Found:
    found, files, empty = Found(), defaultdict[Format, list[Path]](list), []
    groups = list(_groups(folder, depth, on_progress))
    for done, group in enumerate(groups):
        on_progress(Progress("Looking at the files", done, len(groups)))
        filled = (path for path in group if path.stat().st_size)
        for _, path in zip(range(_SEARCHED_FILES), filled, strict=False):
            if (kind := _format(path, found)) and kind.many_files:
                files[kind] += _like(kind, group, found, files)
                break
            if kind:
                files[kind].append(path)
        else:
            empty += [
                p for p in group if p.suffix == ".txt" and not p.stat().st_size and _numbered(p)
            ]
    for kind in filter(files.__contains__, recognition.FORMATS):
        # An empty text file is an image with no object, and a folder may hold only such.
        more = empty if kind.many_files and ".txt" in kind.suffixes else []
        found.files[kind] = list(dict.fromkeys([*files[kind], *more]))
    return found


def _groups(folder: Path, depth: int, on_progress: OnProgress) -> Iterator[list[Path]]:
    """The files that may be annotations, by folder and suffix."""
    groups, children = defaultdict(list), []
    with os.scandir(folder) as listing:
        for item in listing:
            suffix = os.path.splitext(item.name.lower())[1]
            if item.name.startswith((".", "__")) or item.name == NAME:
                continue
            if item.is_dir():
                children.append(folder / item.name)
            elif suffix in recognition.SUFFIXES and item.is_file():
                groups[suffix].append(folder / item.name)
    on_progress(Progress("Looking for annotations", 0, 0))
    yield from (natural_order(groups[suffix]) for suffix in sorted(groups))
    for child in natural_order(children) if depth else ():
        if os.access(child, os.R_OK | os.X_OK):
            yield from _groups(child, depth - 1, on_progress)


def _format(path: Path, found: Found) -> Format | None:
    file = Document(path)
    try:
        kind = recognition.format_of(file)
    except InputError as error:
        found.damaged.append(error)
        found.refusal = found.refusal or error
        return None
    if kind is None and found.refusal is None and recognition.unread_format(file):
        found.refusal = recognition.refusal(file)
    return kind


def _like(
    kind: Format, group: list[Path], found: Found, others: defaultdict[Format, list[Path]]
) -> list[Path]:
    """A file that is named like a frame belongs, so that it is reported if it is damaged."""
    files = []
    for path in group:
        own = kind if _numbered(path) or not path.stat().st_size else _format(path, found)
        if own is kind:
            files.append(path)
        elif own:
            others[own].append(path)
    return files


def _numbered(path: Path) -> bool:
    return any(map(str.isdigit, path.stem)) and not re.match(
        r"readme|instances_", path.name.lower()
    )


def read_folder(
    folder: Path, found: Found, reading: Reading, identity: Identity, key: str | None
) -> MaskSource:
    """``key`` is that of the format which the user chose. Until then, the likeliest is read."""
    kinds = {kind.key: kind for kind in found.files}
    if key and key not in kinds:
        raise InputError(folder, f"there are no {key} files here, only {some(kinds, 9)}")
    kind, source = kinds[key or next(iter(kinds))], reading.source
    source.kinds = {one.key: one.name for one in found.files} if len(kinds) > 1 else {}
    places = {path: _place(path, folder, kind, identity) for path in found.files[kind]}
    unread = [error for error in found.damaged if error.path not in places]
    source.notes += [f"Left out: {error}." for error in unread[:_LISTED_FILES]]
    places = _of_recording(places, folder, reading)
    if not kind.many_files:
        places = _of_one_set(places, folder, kind, identity)
    # What all the folders are called tells none from another, unless it is a recording's name.
    levels = zip(*set(places.values()), strict=False)
    common = [names[0] for names in takewhile(lambda names: len(set(names)) == 1, levels)]
    kept = tuple(n for n in common if is_number(n) or identity.is_own(n) or identity.is_other(n))
    for done, (path, place) in enumerate(places.items()):
        if len(places) > 1:
            reading.on_progress(Progress(f"Reading the {kind.name} files", done, len(places)))
        entries = kind.entries(Document(path), reading, alone=len(places) == 1)
        outer = tuple(filter(_is_telling, (*kept, *place[len(common) :])))
        source.entries += [replace(e, folder=outer + e.folder) if outer else e for e in entries]
        require_few_entries(folder, len(source.entries))
    source.kind, source.empty_is_no_polyp = kind.name, kind.empty_is_no_polyp
    return source


def _is_telling(name: str) -> bool:
    return bool(distinctive_folder_words(words(name))) and not _SPLIT.fullmatch(name.casefold())


def _place(path: Path, folder: Path, kind: Format, identity: Identity) -> tuple[str, ...]:
    """The folders that say which part of a set a file is for. Some files' own names do too."""
    place = _without_layout(path.parent.relative_to(folder).parts)
    if kind.many_files:
        return place
    if identity.is_own(path.stem) or identity.is_other(path.stem):
        return (*place, path.stem)
    return (*place, *filter(_SPLIT.fullmatch, words(path.stem)))


def _without_layout(parts: Sequence[str]) -> tuple[str, ...]:
    return tuple(part for part in parts if not _LAYOUT.fullmatch(part.casefold()))


def _of_recording(
    places: dict[Path, tuple[str, ...]], folder: Path, reading: Reading
) -> dict[Path, tuple[str, ...]]:
    """Where the recording is one of the set's own folders of images, only its files count."""
    images, root = reading.recording.path.resolve(), folder.resolve()
    if not images.is_dir() or not images.is_relative_to(root):
        return places
    wanted = [part.casefold() for part in _without_layout(images.relative_to(root).parts)]
    own = {path: () for path, place in places.items() if [*map(str.casefold, place)] == wanted}
    if own and len(own) < len(places):
        others = counted(len(places) - len(own), "file")
        reading.source.notes.append(f"Left out: {others} for the set's other folders of images.")
    return {**own} or places


def _of_one_set(
    places: dict[Path, tuple[str, ...]], folder: Path, kind: Format, identity: Identity
) -> dict[Path, tuple[str, ...]]:
    """Several files are read together only if each is for one split, as Roboflow's are."""
    own = {path: place for path, place in places.items() if any(map(identity.is_own, place[-1:]))}
    splits = [place[-1].casefold() for place in places.values() if place]
    if len(set(filter(_SPLIT.fullmatch, splits))) == len(places) or len(places) == 1:
        return places
    usual = {p: places[p] for p in places if p.parent == folder and "annotations" in p.name.lower()}
    for chosen in (own, usual):
        if len(chosen) == 1:
            return chosen
    listed = some(path.relative_to(folder).as_posix() for path in places)
    raise InputError(folder, f"it holds several {kind.name} files; give one of them: {listed}")

"""Whether masks are of this recording, judged by the folders that hold them and their pictures."""

import os
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np

from polypengine.arrays import Picture
from polypengine.errors import InputError
from polypengine.masks.names import (
    Words,
    distinctive_folder_words,
    distinctive_words,
    is_number,
    numbered,
    without,
    words,
)
from polypengine.media.images import resize
from polypengine.media.recording import Recording
from polypstudio.exchange.entries import Entry, MaskSource
from polypstudio.exchange.importing.choices import Answer, Question, some
from polypstudio.formatting import counted
from polypstudio.project.names import pseudonym
from polypstudio.project.rows import RecordingRow
from polypstudio.project.store import Project

_COMPARED_PICTURES = 3
_CELLS = (32, 24)
_MOST_CELL_DIFFERENCE = 20
"""In levels. Encoding a video again, or with another colour matrix, changes a cell by less."""


@dataclass(frozen=True)
class Identity:
    """What a source may call this recording, and the names of the other recordings around it."""

    fingerprint: str
    own: tuple[Words, ...]
    """The most specific comes first."""
    others: frozenset[Words]
    stated: bool
    """Whether the user gave the name."""

    @classmethod
    def of(
        cls, project: Project | None, row: RecordingRow, recording: Recording, stated: str | None
    ) -> Self:
        if stated:
            return cls(row.fingerprint, (words(stated),), frozenset(), True)
        place = Path(os.path.abspath(recording.path))
        known = project.recordings() if project else []
        beside = [] if place.is_dir() else _videos_beside(place)
        own = [pseudonym(project, "recording", row.uuid)] if project else []
        own += [row.name, place.name if place.is_dir() else place.stem]
        own += [] if beside else [place.parent.name]
        names = tuple(dict.fromkeys(filter(None, map(words, own))))
        others = {words(name) for name in (*beside, *(r.name for r in known if r.uuid != row.uuid))}
        return cls(row.fingerprint, names, frozenset(others - {*names, ()}), False)

    def is_own(self, name: str) -> bool:
        """Whether this is the recording's name, with at most such words as "masks" added."""
        rests = (without(words(name), own) for own in self.own)
        return any(rest is not None and not distinctive_folder_words(rest) for rest in rests)

    def is_other(self, name: str) -> bool:
        """Whether it is another recording's name, or this one's with another number."""
        if self.stated or self.is_own(name):
            return False
        core = distinctive_folder_words(words(name))
        if core and core in map(distinctive_folder_words, self.others):
            return True
        shape = _shape(core)
        return (
            "#" in shape and {*shape} != {"#"} and shape == _shape(distinctive_words(self.own_name))
        )

    @property
    def own_name(self) -> Words:
        return next((own for own in self.own if own[0] != "recording"), ())


def _shape(name: Words) -> Words:
    return tuple("#" if is_number(word) else word for word in name)


def _videos_beside(place: Path) -> list[str]:
    suffixes = {place.suffix.lower(), ".mp4", ".mov", ".mkv", ".avi", ".mpg"} - {".png", ".jpg"}
    try:
        files = [path for path in place.parent.iterdir() if path.suffix.lower() in suffixes]
    except OSError:
        return []
    return [path.stem for path in files if path.stem != place.stem]


def whose_question(names: Sequence[str], recording: str) -> Question:
    text = f"the masks are filed under {some(names)}, and this recording is {recording}"
    answers = (Answer(name, f"the masks of {name} are this recording's") for name in names[:20])
    return Question("source_name", text, tuple(answers))


def own_entries(
    source: MaskSource, path: Path, identity: Identity, recording: str
) -> tuple[list[Entry], Question | None]:
    """The entries that are filed under this recording or under none; else a question."""
    if source.same_file:
        return source.entries, None
    owners = {folder: _owner(folder, identity) for folder in {e.folder for e in source.entries}}
    groups = defaultdict(list)
    for entry in source.entries:
        groups[owners[entry.folder]].append(entry)
    if own := groups.pop(None, []):
        if groups:
            count, names = sum(map(len, groups.values())), [name or "no name" for name in groups]
            source.notes.append(f"Left out: {counted(count, 'mask')} of {some(map(str, names))}.")
        return own, None
    # A name that says more than a number is judged by itself, wherever it lies.
    plain = {
        str(name): entries
        for name, entries in groups.items()
        if any(numbered(words(entry.name)).plain for entry in entries)
    }
    named = sorted(filter(None, plain))
    if len(plain) > 1 or any(_is_a_name(name) or identity.is_other(name) for name in named):
        return plain[named[0]], whose_question(named, recording)
    if "" in plain and (name := _named_for_another(path, identity)):
        return source.entries, whose_question([name], recording)
    return source.entries, None


def _owner(folder: tuple[str, ...], identity: Identity) -> str | None:
    """None for this recording; else the innermost folder that has a name of its own, or empty."""
    for name in reversed(folder):
        if identity.is_own(name) and (identity.stated or distinctive_folder_words(words(name))):
            return None
        if distinctive_folder_words(words(name)):
            return name
    return None if folder and words(folder[-1]) in identity.own else ""


def _is_a_name(folder: str) -> bool:
    """A lone number or letter, as in ``upload/3`` or ``train2017``, names no recording."""
    core = distinctive_folder_words(words(folder))
    return len(core) > 1 or (len(core[0]) > 1 and not is_number(core[0]))


def _named_for_another(path: Path, identity: Identity) -> str | None:
    """The user's own folders may be called anything, so only a recording's name counts here."""
    path = Path(os.path.abspath(path))
    names = [path.name if path.is_dir() else path.stem, *(up.name for up in path.parents[:2])]
    name = next((name for name in names if distinctive_folder_words(words(name))), "")
    return name if identity.is_other(name) else None


def differing_picture(
    matched: Sequence[tuple[Entry, int]], recording: Recording, *, same_size: bool = False
) -> str | None:
    """Compares a few of the source's own pictures with their frames.

    Returns where one differs, an empty text if all agree, and None if there are none to compare.
    """
    having = [(entry, index) for entry, index in matched if entry.picture]
    places = np.linspace(0, len(having) - 1, min(len(having), _COMPARED_PICTURES)).astype(int)
    result = None
    with recording.reader() as reader:
        for entry, index in (having[place] for place in places):
            assert entry.picture is not None
            try:
                theirs, ours = entry.picture(), reader.read(index)
            except (InputError, OSError, ValueError):
                continue
            ours = entry.crop.crop(ours) if entry.crop else ours
            if same_size and len(theirs) != len(ours):
                heights = f"{len(theirs)} pixels high, and its frame {len(ours)}"
                return f"the picture of {entry.name} is {heights}"
            if not ours.size or not _same_picture(theirs, ours):
                return f"the picture of {entry.name} is not frame {index} of this recording"
            result = ""
    return result


def _same_picture(theirs: Picture, ours: Picture) -> bool:
    """What is black in ``theirs`` may have been blanked, and is not compared."""
    blanked = resize((theirs.max(axis=2) < 8).view(np.uint8) * np.uint8(255), *_CELLS) > 8
    difference = (resize(theirs, *_CELLS).astype(np.int16) - resize(ours, *_CELLS))[~blanked]
    if not difference.size:
        return True
    shift = np.median(difference, axis=0).clip(-_MOST_CELL_DIFFERENCE, _MOST_CELL_DIFFERENCE)
    return bool((np.abs(difference - shift).max(axis=1) > _MOST_CELL_DIFFERENCE).mean() <= 0.01)

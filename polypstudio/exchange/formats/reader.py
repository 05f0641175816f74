"""The interface behind which each annotation format is read, and what all its readers share."""

import re
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from itertools import islice
from pathlib import Path, PureWindowsPath
from typing import Any, NoReturn

from polypengine.arrays import Picture
from polypengine.errors import InputError, describe
from polypengine.media.images import IMAGE_SUFFIXES, read_image
from polypengine.media.recording import Recording
from polypengine.progress import OnProgress, ignore_progress
from polypstudio.exchange.entries import (
    BY_MODEL,
    MAX_ENTRIES,
    Entry,
    MaskSource,
    require_few_entries,
)
from polypstudio.exchange.formats.documents import Document
from polypstudio.exchange.formats.shapes import Polygon, Shape, Size, filled

NO_CATEGORY = "unnamed"
_ANNOTATION_FOLDER = re.compile(r"labels?|annotations?|bbox|xmls?|jsons?", re.IGNORECASE)
_PICTURE_FOLDERS = ("images", "Images", "JPEGImages", "Image", "frames")


@dataclass
class Reading:
    """One import's reading of annotation files. A reader adds what it learns to ``source``."""

    recording: Recording
    on_progress: OnProgress = ignore_progress
    has_file: Callable[[Path], bool] = Path.is_file
    """In an archive, this also unpacks the file."""
    source: MaskSource = field(default_factory=MaskSource)
    class_names: dict[Path, Any] = field(default_factory=dict)
    """What has been read of the files that name a folder's classes."""

    def entry(
        self,
        path: Path,
        image: str | None,
        shapes: Sequence[Shape],
        size: Size | None = None,
        tags: Iterable[str] = (),
        **more: Any,
    ) -> Entry:
        """What ``path`` says of one picture, which has the file's own name if ``image`` is None.

        ``size`` is that picture's, and ``more`` are other fields of the entry.
        """
        if size is None:
            figures = (shape.figure for shape in shapes)
            self.source.unsized |= any(isinstance(f, Polygon) and not f.in_shares for f in figures)
        folder, stem, suffix = ((), path.stem, "") if image is None else image_name(image)
        fields: dict[str, Any] = {
            "name": stem,
            "where": str(path) if image is None else f"{path}: {image}",
            "folder": folder,
            "suffix": suffix,
            "picture": partial(self.picture, path, folder, stem, suffix),
        }
        return Entry(load=partial(filled, tuple(shapes), size, tuple(tags)), **fields | more)

    def video_frame(
        self, path: Path, video: str, frame: int, shapes: Sequence[Shape], **more: Any
    ) -> Entry:
        """What ``path`` says of a frame of the video that it names."""
        where, folder = f"{path}: frame {frame} of {video}", (PureWindowsPath(video).stem,)
        more |= {"where": where, "frame": frame, "folder": folder, "picture": None}
        return self.entry(path, f"{frame:06d}", shapes, **more)

    def declare(self, categories: Iterable[Any]) -> None:
        self.source.declared |= set(map(category, categories))

    def picture(self, path: Path, folder: tuple[str, ...], stem: str, suffix: str = "") -> Picture:
        """The image that ``path`` is about, if it lies where tools put it."""
        for place in _picture_folders(path.parent):
            inner = place.joinpath(*(part for part in folder if part != ".."))
            if found := self.image_in(inner, stem, suffix):
                return read_image(found)
        raise FileNotFoundError(stem)

    def image_in(self, folder: Path, stem: str, suffix: str = "") -> Path | None:
        endings = [suffix] if suffix else [*IMAGE_SUFFIXES, *map(str.upper, IMAGE_SUFFIXES)]
        return next(filter(self.has_file, (folder / (stem + end) for end in sorted(endings))), None)


@dataclass(frozen=True)
class Format:
    """One tool's way of storing annotations."""

    key: str
    """What ``--format`` calls it."""
    name: str
    suffixes: tuple[str, ...]
    recognises: Callable[[Document], bool]
    read: Callable[[Document, Reading], Iterable[Entry]]
    """It may raise whatever a damaged file causes; `entries` explains that."""
    many_files: bool = False
    """Whether a folder's files make one set, as when there is a file for each frame."""
    empty_is_no_polyp: bool = False
    """Most tools list a frame whether or not anyone looked at it."""

    def entries(self, file: Document, reading: Reading, *, alone: bool = True) -> list[Entry]:
        """Unless it is ``alone``, a file that cannot be read is one mask that cannot be used."""
        try:
            with _naming_damage(file.path, self.name):
                found = list(islice(self.read(file, reading), MAX_ENTRIES + 1))
        except InputError as error:
            if alone or not self.many_files or error.path != file.path:
                raise
            return [Entry(file.path.stem, str(file.path), partial(_unusable, error.cause))]
        require_few_entries(file.path, len(found))
        return found


def _unusable(cause: str, size: Size) -> NoReturn:
    raise ValueError(cause)


@contextmanager
def _naming_damage(path: Path, kind: str) -> Iterator[None]:
    """Turns what a file of the wrong structure causes into one line that names the file."""
    try:
        yield
    except KeyError as error:
        raise InputError(path, f"the {kind} file is damaged: {error} is missing") from None
    except (TypeError, AttributeError, IndexError, OverflowError, RecursionError):
        cause = "a value is missing, or is not of the kind that this format has there"
        raise InputError(path, f"the {kind} file is damaged: {cause}") from None
    except ValueError as error:
        raise InputError(path, f"the {kind} file cannot be used: {describe(error)[:200]}") from None


def category(name: Any) -> str:
    return sys.intern(" ".join(str("" if name is None else name).split()) or NO_CATEGORY)


def scored(score: Any) -> str:
    """A shape with a score is a model's."""
    return BY_MODEL if isinstance(score, float) and 0 < score < 1 else ""


def image_name(text: str) -> tuple[tuple[str, ...], str, str]:
    """The folders, stem and suffix in a picture's path, with either kind of slash."""
    file = PureWindowsPath(text.strip())
    folder = tuple(map(sys.intern, file.parts[bool(file.anchor) : -1]))
    if file.suffix.lower() in IMAGE_SUFFIXES:
        return folder, file.stem, sys.intern(file.suffix)
    return folder, file.name, ""


def _picture_folders(beside: Path) -> Iterator[Path]:
    yield beside
    yield from (beside / name for name in (*_PICTURE_FOLDERS, "images/default"))
    parts = beside.absolute().parts
    for place in range(len(parts) - 1, max(0, len(parts) - 4), -1):
        if _ANNOTATION_FOLDER.fullmatch(parts[place]):
            for name in (*_PICTURE_FOLDERS, "images/default"):
                yield Path(*parts[:place], name, *parts[place + 1 :])

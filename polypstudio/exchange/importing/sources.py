"""Recognises what the user chose to import, and lists its masks."""

from dataclasses import replace
from pathlib import Path

from polypengine.errors import InputError
from polypengine.files import require_file
from polypengine.manifest import NAME, find_manifest
from polypengine.masks.files import PictureError, read_regions
from polypengine.masks.names import is_brush_name, words
from polypengine.media.images import IMAGE_SUFFIXES, list_images, natural_order, opened_image
from polypengine.media.recording import Recording
from polypengine.progress import OnProgress, ignore_progress
from polypstudio.exchange.entries import MaskSource, require_few_entries
from polypstudio.exchange.formats import class_masks, coco, hdf5, pictures, recognition
from polypstudio.exchange.formats.documents import Document
from polypstudio.exchange.formats.reader import Reading
from polypstudio.exchange.importing.archives import Archive
from polypstudio.exchange.importing.choices import ImportChoices, some
from polypstudio.exchange.importing.folders import find_annotations, read_folder
from polypstudio.exchange.importing.own_outputs import (
    from_export,
    is_part_of_export,
    note_lost_manifest,
    note_origin,
)
from polypstudio.exchange.importing.ownership import Identity

_SAMPLED_IMAGES = 7
_MOST_SAMPLED_PIXELS = 4096 * 2304
"""A larger image takes seconds to judge, so it waits until its size is known to fit a frame."""
_MASK_FOLDERS = ("masks", class_masks.OBJECTS.casefold(), class_masks.CLASSES.casefold())
_MASK_WORDS = {"mask", "gt", *_MASK_FOLDERS, "segmentationclasspng", "segmentationobjectpng"}
_FIRST_FILES = {coco.FILE, "_annotations.coco.json", *class_masks.LEGENDS}
_SIDE_FILES = {".yaml", ".yml", ".names", ".labels", ".list", ".h5", ".hdf5"}


class Sources:
    """Opens one file, folder or archive, and keeps what it found until it is closed."""

    def __init__(self) -> None:
        self._last: tuple[object, MaskSource] | None = None
        self._archive: Archive | None = None

    def open(
        self,
        path: Path,
        recording: Recording,
        identity: Identity,
        choices: ImportChoices,
        on_progress: OnProgress,
    ) -> MaskSource:
        key = path, identity, choices.threshold, choices.format
        if self._last is None or self._last[0] != key:
            reading = Reading(recording, on_progress)
            if path.suffix.lower() == ".zip" and not path.is_dir():
                require_file(path)
                self._archive = self._archive or Archive(path)
                source = _from_archive(self._archive, reading, identity, choices)
            else:
                source = _open(path, reading, identity, choices)
            self._last = key, source
        return replace(self._last[1], notes=list(self._last[1].notes))

    def close(self) -> None:
        if self._archive is not None:
            self._archive.close()
        self._last = self._archive = None


def _open(path: Path, reading: Reading, identity: Identity, choices: ImportChoices) -> MaskSource:
    if not path.is_dir():
        require_file(path)
    export = find_manifest(path if path.is_dir() else path.resolve().parent)
    if export and is_part_of_export(path.resolve(), *export):
        source = from_export(path.resolve(), *export, reading, identity, choices.threshold)
    elif path.is_dir():
        source = _from_folder(path, reading, identity, choices)
    elif path.suffix.lower() in (".h5", ".hdf5"):
        source = MaskSource(hdf5.hdf5_entries(path))
    elif path.suffix.lower() in IMAGE_SUFFIXES:
        source = _from_images([path], identity, choices.threshold)
    elif path.suffix.lower() in (".yaml", ".yml"):  # YOLO's description of the folder it lies in
        source = _from_folder(path.parent, reading, identity, replace(choices, format="yolo"))
        source.kinds = {}
    elif kind := recognition.format_of(file := Document(path)):
        source = reading.source
        source.entries = kind.entries(file, reading)
        source.kind, source.empty_is_no_polyp = kind.name, kind.empty_is_no_polyp
    else:
        raise recognition.refusal(file)
    if not source.entries:
        raise InputError(path, f"there are no masks here. {recognition.READ}")
    require_few_entries(path, len(source.entries))
    if not export:
        note_lost_manifest(source, path)
    return source


def _from_archive(
    archive: Archive, reading: Reading, identity: Identity, choices: ImportChoices
) -> MaskSource:
    """The photographs beside annotations stay packed, except for the few that are compared."""

    def is_image(member: Path) -> bool:
        return member.suffix.lower() in IMAGE_SUFFIXES

    def is_needed(member: Path) -> bool:
        if is_image(member):
            return not _MASK_WORDS.isdisjoint(words(member.as_posix()))
        return member.suffix.lower() in recognition.SUFFIXES | _SIDE_FILES

    try:
        archive.unpack(is_needed, reading.on_progress)
        is_export = any(archive.root.glob(NAME)) or any(archive.root.glob(f"*/{NAME}"))
        if is_export or not find_annotations(archive.root, reading.on_progress).files:
            archive.unpack(is_image, reading.on_progress)
        root, outer = archive.root, tuple[str, ...]()
        # Zipping a folder puts everything within that folder's name.
        if len(inside := [*root.iterdir()]) == 1 and inside[0].is_dir() and inside[0].name != "GT":
            root = inside[0]
            outer = (root.name,) * identity.is_other(root.name)
        elif len(inside) == 1 and inside[0].suffix.lower() in (".h5", ".hdf5"):
            root = inside[0]
        reading.has_file = archive.has_file
        source = _open(root, reading, identity, choices)
    except InputError as error:
        raise InputError(archive.named(str(error.path)), error.cause) from None
    source.notes = [*map(archive.named, source.notes)]
    source.entries = [
        replace(entry, where=archive.named(entry.where), folder=outer + entry.folder)
        for entry in source.entries
    ]
    return source


def _from_images(files: list[Path], identity: Identity, threshold: int | None) -> MaskSource:
    if brush := next((file for file in files if is_brush_name(file.stem)), None):
        raise InputError(
            brush,
            "this is a Label Studio brush mask, whose name holds its task and not its frame. "
            "Export JSON from Label Studio, which holds the same masks",
        )
    source = MaskSource(pictures.mask_entries(files, threshold), coloured=True)
    note_origin(source, files[0].parent, identity)
    return source


def _from_folder(
    folder: Path, reading: Reading, identity: Identity, choices: ImportChoices
) -> MaskSource:
    """Mask images come before annotations, unless those are COCO's or name the masks' classes."""
    inside = {path.name.casefold(): path for path in folder.iterdir()}
    threshold = choices.threshold
    annotated = choices.format or not _FIRST_FILES.isdisjoint(inside)
    if annotated and (found := find_annotations(folder, reading.on_progress)).files:
        return read_folder(folder, found, reading, identity, choices.format)
    if (folder / "GT").is_dir() and (clips := _subfolders(folder / "GT")):
        source = MaskSource(coloured=True)
        for clip in clips:
            if files := list_images(clip):
                part = _from_images(files, identity, threshold)
                source.entries += [replace(entry, folder=(clip.name,)) for entry in part.entries]
                source.maybe_predicted = part.maybe_predicted
        return source
    masks = next(filter(Path.is_dir, (inside[n] for n in _MASK_FOLDERS if n in inside)), folder)
    files = list_images(masks)
    require_few_entries(masks, len(files))
    are_frames = masks.samefile(reading.recording.path)
    if files and not are_frames and not _are_photographs(files):
        return _from_images(files, identity, threshold)

    found = find_annotations(folder, reading.on_progress)
    if found.files:
        return read_folder(folder, found, reading, identity, None)
    if found.refusal:
        raise found.refusal
    if files:
        kind = "the recording's own frames" if are_frames else "photographs"
        raise InputError(masks, f"these are {kind}, not masks. {recognition.READ}")
    if inner := [child.name for child in _subfolders(folder) if (child / "masks").is_dir()]:
        raise InputError(folder, f"it holds the masks of {some(inner)}; give the folder of one")
    return MaskSource()


def _are_photographs(files: list[Path]) -> bool:
    """Whether a sample holds photographs and no mask. A black image could be either."""
    photographs = unclear = False
    spread = files[:: max(1, len(files) // _SAMPLED_IMAGES) | 1]
    for file in dict.fromkeys([*files[:2], *spread[:_SAMPLED_IMAGES]]):
        try:
            with opened_image(file) as image:
                if image.width * image.height > _MOST_SAMPLED_PIXELS:
                    unclear = True
                    continue
            regions = read_regions(file)
        except PictureError as error:
            photographs, unclear = photographs or not error.grey, True
        except InputError:
            continue  # reported when the masks are read
        else:
            if regions.names and not regions.doubt:
                return False
            unclear |= bool(regions.doubt)
    if photographs or not unclear:
        return photographs
    beside = find_annotations(files[0].parent, ignore_progress, depth=2)
    return bool(beside.files or beside.refusal)


def _subfolders(folder: Path) -> list[Path]:
    children = (path for path in folder.iterdir() if path.is_dir())
    return natural_order(path for path in children if not path.name.startswith((".", "__")))

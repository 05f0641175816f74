"""Recognises what the user chose to import, and lists its masks."""

from dataclasses import replace
from pathlib import Path

from polypengine.errors import InputError
from polypengine.files import require_file
from polypengine.manifest import NAME, find_manifest
from polypengine.masks.files import PictureError, read_regions
from polypengine.masks.names import is_brush_name
from polypengine.media.images import IMAGE_SUFFIXES, list_images, natural_order, opened_image
from polypstudio.exchange.entries import MaskSource, require_few_entries
from polypstudio.exchange.formats import coco, hdf5, pictures, recognition
from polypstudio.exchange.importing.choices import some
from polypstudio.exchange.importing.own_outputs import from_export, is_part_of_export, note_origin
from polypstudio.exchange.importing.ownership import Identity

_SAMPLED_IMAGES = 7
_MOST_SAMPLED_PIXELS = 4096 * 2304
"""A larger image takes seconds to judge, so it waits until its size is known to fit a frame."""
_SEARCHED_FILES = 40
"""Of each kind, in a folder that holds no mask images."""


def open_source(
    path: Path, recording: Path, identity: Identity, threshold: int | None
) -> MaskSource:
    if not path.is_dir():
        require_file(path)
    if (export := find_manifest(path)) and is_part_of_export(path.resolve(), *export):
        source = from_export(path.resolve(), *export, identity, threshold)
    elif path.is_dir():
        source = _from_folder(path, recording, identity, threshold)
    elif path.suffix.lower() == ".json":
        source = coco.coco_source(path)
    elif path.suffix.lower() in (".h5", ".hdf5"):
        source = MaskSource(hdf5.hdf5_entries(path))
    elif path.suffix.lower() in IMAGE_SUFFIXES:
        source = _from_images([path], identity, threshold)
    else:
        raise recognition.refusal(path, recognition.format_of(path))
    if not source.entries:
        raise InputError(path, f"there are no masks here. {recognition.READ}")
    require_few_entries(path, len(source.entries))
    return source


def _from_images(files: list[Path], identity: Identity, threshold: int | None) -> MaskSource:
    if brush := next((file for file in files if is_brush_name(file.stem)), None):
        raise InputError(
            brush,
            "this is a Label Studio brush mask, whose name holds its task and not its frame. "
            "Name each mask after its frame, or export COCO",
        )
    source = MaskSource(pictures.mask_entries(files, threshold), coloured=True)
    note_origin(source, files[0].parent, identity)
    return source


def _from_folder(
    folder: Path, recording: Path, identity: Identity, threshold: int | None
) -> MaskSource:
    inside = {path.name.casefold(): path for path in folder.iterdir()}
    for name in (coco.FILE, coco.ROBOFLOW_FILE):
        if name in inside and inside[name].is_file():
            return coco.coco_source(inside[name])
    if (folder / "GT").is_dir() and (clips := _subfolders(folder / "GT")):
        source = MaskSource(coloured=True)
        for clip in clips:
            if files := list_images(clip):
                part = _from_images(files, identity, threshold)
                source.entries += [replace(entry, folder=(clip.name,)) for entry in part.entries]
                source.maybe_predicted = part.maybe_predicted
        return source
    masks = inside["masks"] if "masks" in inside and inside["masks"].is_dir() else folder
    files = list_images(masks)
    require_few_entries(masks, len(files))
    are_frames = masks.samefile(recording)
    if files and not are_frames and not _are_photographs(files):
        return _from_images(files, identity, threshold)

    annotations = _annotation_files(folder)
    formats = {file: recognition.format_of(file) for file in annotations}
    cocos = [file for file, name in formats.items() if name == recognition.COCO]
    beside = [file for file in cocos if file.parent.samefile(recording)]
    if len(beside or cocos) == 1:
        return coco.coco_source((beside or cocos)[0])
    if cocos:
        listed = some(file.relative_to(folder).as_posix() for file in cocos)
        raise InputError(folder, f"it holds several COCO files; give one of them: {listed}")
    if known := next((file for file, name in formats.items() if name), None):
        raise recognition.refusal(known, formats[known])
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
    beside = (recognition.format_of(file) for file in _annotation_files(files[0].parent))
    return photographs or (unclear and any(beside))


def _subfolders(folder: Path) -> list[Path]:
    children = (path for path in folder.iterdir() if path.is_dir())
    return natural_order(path for path in children if not path.name.startswith((".", "__")))


def _annotation_files(folder: Path) -> list[Path]:
    """The files that may be annotations, in the folder and up to two levels below it."""
    children = _subfolders(folder)
    found: dict[str, list[Path]] = {suffix: [] for suffix in recognition.SUFFIXES}
    for place in (folder, *children, *(inner for one in children for inner in _subfolders(one))):
        for path in sorted(place.iterdir()):
            if path.suffix.lower() in found and path.name[0] != "." and path.name != NAME:
                found[path.suffix.lower()].append(path)
    return [path for paths in found.values() for path in paths[:_SEARCHED_FILES] if path.is_file()]

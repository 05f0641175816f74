"""Reads what this program wrote: an export with its manifest, or the masks of `segment`."""

import re
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from polypengine.errors import InputError
from polypengine.manifest import NAME, read_json
from polypengine.media.images import list_images, read_image
from polypstudio.exchange.entries import POLYP, Content, Entry, MaskSource, require_few_entries
from polypstudio.exchange.formats import coco, hdf5, pictures, yolo
from polypstudio.exchange.importing.ownership import Identity

_TABLE, _RESULT, _STARTED = "frames.csv", ".result.json", ".started"
_SEGMENT_COLUMNS = re.compile(rb"\W*frame\W+name\W+seconds\W+score\W+polyp", re.IGNORECASE)
_EXPORT_COLUMNS = re.compile(rb"\W*recording\W+frame\W+name\W+seconds\W+split", re.IGNORECASE)


class _Lesion(BaseModel):
    model_config = ConfigDict(allow_inf_nan=False)

    lesion: int = Field(gt=0, lt=2**16)
    uuid: str | None = None
    colour: str = ""
    size_mm: float | None = None
    segment: str = ""
    paris: str = ""
    nice: str = ""
    jnet: str = ""
    histology: str = ""
    dysplasia: str = ""
    removal: str = ""
    note: str = ""


class _Recording(BaseModel):
    name: str
    split: Literal["", "train", "validation", "test"]
    fingerprint: str | None = None
    frame_count: int
    lesions: list[_Lesion]


class _Frame(BaseModel):
    recording: str
    name: str
    frame: int
    state: Literal["approved", "corrected", "no_polyp", "propagated", "predicted"]
    lesions: list[int]
    image: str = ""


class _Manifest(BaseModel):
    format: Literal["png", "coco", "hdf5", "yolo", "sunseg", "video"]
    lesion_values: bool
    recordings: list[_Recording]
    frames: list[_Frame]


def is_part_of_export(path: Path, root: Path, manifest: dict[str, Any]) -> bool:
    """Other masks may have been saved into an export's folder since."""
    folders = {about["name"] for about in manifest["recordings"]}
    folders |= {"images", "masks", "labels", "Frame", "GT", *yolo.SPLIT_FOLDERS.values()}
    parts = path.relative_to(root).parts
    if not path.is_file():
        return set(parts) <= folders
    one_mask = set(parts[:-1]) <= folders and not {"masks", "GT", "labels"}.isdisjoint(parts)
    return one_mask or parts in ((NAME,), (coco.FILE,), (hdf5.FILE,))


def from_export(
    path: Path, root: Path, content: dict[str, Any], identity: Identity, threshold: int | None
) -> MaskSource:
    """The masks of this recording, or of all that it may be."""
    if isinstance(content.get("frames"), list):
        require_few_entries(root / NAME, len(content["frames"]))
    try:
        manifest = _Manifest.model_validate(content)
    except ValidationError as error:
        first = error.errors()[0]
        cause = f"{'.'.join(map(str, first['loc']))}: {first['msg'].lower()}"
        raise InputError(root / NAME, f"the manifest is damaged ({cause})") from None
    if manifest.format == "video":
        raise InputError(path, "an overlay video holds no masks to import")
    parts = path.relative_to(root).parts
    chosen = [about for about in manifest.recordings if about.name in parts] or manifest.recordings
    same = [about for about in chosen if about.fingerprint == identity.fingerprint]
    named = [about for about in chosen if identity.is_own(about.name)]
    chosen = (named or same if identity.stated else same or named)[:1] or chosen
    source = MaskSource(coloured=manifest.format in ("png", "sunseg"), declared=frozenset([POLYP]))
    if manifest.format == "coco":
        source = coco.coco_source(root / coco.FILE)
    elif manifest.format == "hdf5":
        source = MaskSource(hdf5.hdf5_entries(root / hdf5.FILE))
    in_one_file, source.entries = source.entries, []
    frames = {(frame.recording, frame.name): frame for frame in manifest.frames}
    for about in chosen:
        if manifest.format in ("coco", "hdf5"):
            entries = [entry for entry in in_one_file if entry.folder[-1:] == (about.name,)]
        elif manifest.format == "yolo":
            folder = root / "labels" / yolo.SPLIT_FOLDERS[about.split] / about.name
            entries = yolo.yolo_entries(folder)
        else:
            inner = ("GT", about.name) if manifest.format == "sunseg" else (about.name, "masks")
            files = list_images(root.joinpath(*inner))
            entries = pictures.mask_entries(files, threshold, manifest.lesion_values)
        if path.is_file() and len(parts) > 1:
            entries = [entry for entry in entries if entry.name == path.stem]
        source.entries += [
            _described(replace(e, folder=(about.name,)), frames.get((about.name, e.name)), root)
            for e in entries
        ]
    if len(chosen) == 1:
        (about,) = chosen
        source.lesions = {lesion.lesion: lesion.model_dump() for lesion in about.lesions}
        source.frame_count, source.same_file = about.frame_count, about in same
        source.anonymous = about.fingerprint is None
        if about.fingerprint and not source.same_file:
            source.notes.append(f"These masks were exported from another file, {about.name}.")
    return source


def _described(entry: Entry, frame: _Frame | None, root: Path) -> Entry:
    """Add what the manifest knows: the frame, its state, and whose a lone binary mask is."""
    if frame is None:
        return entry

    def load(size: tuple[int, int]) -> Content:
        content = entry.load(size)
        if len(content.objects) == len(frame.lesions) == 1:
            (only,) = content.objects
            if isinstance(only.label, str):
                return replace(content, objects=[replace(only, label=frame.lesions[0])])
        return content

    picture = entry.picture
    if picture is None and frame.image and ".." not in Path(frame.image).parts:
        picture = partial(read_image, root / frame.image.lstrip("/"))
    return replace(entry, load=load, frame=frame.frame, state=frame.state, picture=picture)


def note_origin(source: MaskSource, folder: Path, identity: Identity) -> None:
    """Marks mask images as predictions if they are, or may be. ``folder`` holds the images."""
    folder = folder.resolve()
    if folder.name.casefold() != "masks" and folder.parent.name != "GT":
        return
    run = folder.parent
    markers = (run / _RESULT).is_file() or (run / _STARTED).is_file()
    if markers or _SEGMENT_COLUMNS.match(_start(run / _TABLE)):
        source.predicted = True
        result = read_json(run / _RESULT) if (run / _RESULT).is_file() else None
        made_of = result.get("of") if isinstance(result, dict) else None
        source.same_file = isinstance(made_of, list) and identity.fingerprint in made_of
        source.entries = [replace(entry, folder=(run.name,)) for entry in source.entries]
    elif _EXPORT_COLUMNS.match(_start(table := run.parent / _TABLE)):
        with table.open("rb") as rows:
            if any(b"predicted" in row or b"propagated" in row for row in rows):
                source.maybe_predicted = (
                    f"this export has lost its {NAME}, and {_TABLE} lists masks that nobody checked"
                )


def _start(path: Path) -> bytes:
    if not path.is_file():
        return b""
    with path.open("rb") as file:
        return file.read(100)

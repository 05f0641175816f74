"""Reads what this program wrote: an export with its manifest, or the masks of `segment`."""

import json
import math
import re
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator

from polypengine.errors import InputError
from polypengine.json_files import read_json
from polypengine.manifest import NAME, UNCHECKED_STATES
from polypengine.media.field_of_view import Box
from polypengine.media.images import list_images, read_image
from polypengine.media.recording import Decoding
from polypengine.progress import Progress
from polypstudio.exchange.entries import (
    POLYP,
    UNNAMED,
    Content,
    Entry,
    MaskSource,
    require_few_entries,
)
from polypstudio.exchange.formats import coco, hdf5, pictures, yolo
from polypstudio.exchange.formats.documents import Document
from polypstudio.exchange.formats.reader import Reading
from polypstudio.exchange.importing.ownership import Identity
from polypstudio.exchange.options import YOLO_FORMATS
from polypstudio.project.record import CUSTOM, LESION, NUMBER
from polypstudio.project.rows import CustomField

_TABLE, _RESULT, _STARTED = "frames.csv", ".result.json", ".started"
_SEGMENT_COLUMNS = re.compile(rb"\W*frame\W+name\W+seconds\W+score\W+polyp", re.IGNORECASE)
_EXPORT_COLUMNS = re.compile(rb"\W*recording\W+frame\W+name\W+seconds\W+split", re.IGNORECASE)

_UNCHECKED = re.compile("|".join(UNCHECKED_STATES).encode())


class _Field(BaseModel):
    scope: Literal["lesion", "procedure"]
    name: str = Field(min_length=1)
    kind: Literal["text", "number", "list"]
    choices: list[str] = []
    names: bool = False

    @property
    def row(self) -> CustomField:
        choices = json.dumps(self.choices, ensure_ascii=False)
        return CustomField(self.scope, self.name, self.kind, choices, names=self.names)


class _Record(BaseModel):
    """Its other keys include those of the project's own fields."""

    model_config = ConfigDict(allow_inf_nan=False, extra="allow")

    note: str = ""


class _Procedure(_Record):
    procedure: str
    boston: float | None = None


class _Lesion(_Record):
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
    jar: str = ""


class _Recording(BaseModel):
    name: str
    split: Literal["", "train", "validation", "test"]
    fingerprint: str | None = None
    procedure: str = ""
    decoding: int = Decoding.FIRST
    frame_count: int
    lesions: list[_Lesion]


class _Frame(BaseModel):
    recording: str
    name: str
    frame: int
    state: Literal["approved", "corrected", "no_polyp", "propagated", "predicted", "rejected"]
    lesions: list[int]
    image: str = ""
    crop_x: int = 0
    crop_y: int = 0
    crop_width: int = 0
    crop_height: int = 0

    @property
    def crop(self) -> Box | None:
        box = Box(self.crop_x, self.crop_y, self.crop_width, self.crop_height)
        return box if box.width else None


class _Manifest(BaseModel):
    format: Literal["png", "coco", "hdf5", "yolo", "yolo-boxes", "sunseg", "video"]
    lesion_values: bool
    flat: bool = False
    recordings: list[_Recording]
    frames: list[_Frame]
    procedures: list[_Procedure] = []
    fields: list[_Field] = []

    @model_validator(mode="after")
    def _values_suit_their_fields(self) -> Self:
        lesions = [lesion for about in self.recordings for lesion in about.lesions]
        for one in self.fields:
            for record in lesions if one.scope == LESION else self.procedures:
                value = (record.model_extra or {}).get(CUSTOM + one.name)
                is_number = isinstance(value, int | float) and abs(value) < math.inf
                if value is not None and not (
                    is_number if one.kind == NUMBER else isinstance(value, str)
                ):
                    raise ValueError(f"a value of {one.name} is not of that field's kind")
        return self


def is_part_of_export(path: Path, root: Path, manifest: dict[str, Any]) -> bool:
    """Other masks may have been saved into an export's folder since."""
    folders = {about["name"] for about in manifest["recordings"]}
    folders |= {"images", "masks", "labels", "Frame", "GT", *yolo.SPLIT_FOLDERS.values()}
    parts = path.relative_to(root).parts
    if not path.is_file():
        return set(parts) <= folders
    one_mask = set(parts[:-1]) <= folders and not {"masks", "GT", "labels"}.isdisjoint(parts)
    return one_mask or parts in ((NAME,), (coco.FILE,), (hdf5.FILE,), ("data.yaml",))


def from_export(
    path: Path,
    root: Path,
    content: dict[str, Any],
    reading: Reading,
    identity: Identity,
    threshold: int | None,
) -> MaskSource:
    """The masks of this recording, or of all that it may be."""
    if isinstance(content.get("frames"), list):
        require_few_entries(root / NAME, len(content["frames"]))
    try:
        manifest = _Manifest.model_validate(content)
    except ValidationError as error:
        first = error.errors()[0]
        cause = f"{'.'.join(map(str, first['loc'])) or 'fields'}: {first['msg'].lower()}"
        raise InputError(root / NAME, f"the manifest is damaged ({cause})") from None
    if manifest.format == "video":
        raise InputError(path, "an overlay video holds no masks to import")
    parts = path.relative_to(root).parts
    chosen = [about for about in manifest.recordings if about.name in parts] or manifest.recordings
    same = [about for about in chosen if about.fingerprint == identity.fingerprint]
    named = [about for about in chosen if identity.is_own(about.name)]
    chosen = (named or same if identity.stated else same or named)[:1] or chosen
    source, in_one_file = MaskSource(coloured=manifest.format in ("png", "sunseg")), []
    source.declared = frozenset([POLYP])
    if manifest.format == "coco":
        in_one_file = coco.FORMAT.entries(Document(root / coco.FILE), reading)
    elif manifest.format == "hdf5":
        in_one_file = hdf5.hdf5_entries(root / hdf5.FILE)
    for about in chosen:
        frames = {
            f"{about.name}_{frame.frame:06d}" if manifest.flat else frame.name: frame
            for frame in manifest.frames
            if frame.recording == about.name
        }
        own = () if manifest.flat else (about.name,)
        if manifest.format in ("coco", "hdf5"):
            entries = [entry for entry in in_one_file if not own or entry.folder[-1:] == own]
        elif manifest.format in YOLO_FORMATS:
            folder = root.joinpath("labels", yolo.SPLIT_FOLDERS[about.split], *own)
            files = sorted(file for file in folder.glob("*.txt") if own or file.stem in frames)
            entries = _yolo_entries(files, reading)
        else:
            inner = ("GT", about.name) if manifest.format == "sunseg" else (*own, "masks")
            files = list_images(root.joinpath(*inner))
            entries = pictures.mask_entries(files, threshold, manifest.lesion_values)
        if path.is_file() and len(parts) > 1:
            entries = [entry for entry in entries if entry.name == path.stem]
        source.entries += [
            _described(replace(entry, folder=(about.name,)), frames.get(entry.name), root)
            for entry in entries
            if own or entry.name in frames
        ]
    if len(chosen) == 1:
        (about,) = chosen
        source.lesions = {lesion.lesion: lesion.model_dump() for lesion in about.lesions}
        source.frame_count, source.same_file = about.frame_count, about in same
        records = (one for one in manifest.procedures if one.procedure == about.procedure)
        source.procedure = next((one.model_dump() for one in records), {})
        source.fields, source.decoding = [one.row for one in manifest.fields], about.decoding
        source.anonymous = about.fingerprint is None
        if about.fingerprint and not source.same_file:
            source.notes.append(f"These masks were exported from another file, {about.name}.")
    return source


def _yolo_entries(files: list[Path], reading: Reading) -> list[Entry]:
    """Every class that the export lists is a kind of polyp."""

    def load(entry: Entry, size: tuple[int, int]) -> Content:
        objects = [
            replace(one, label=UNNAMED if one.is_box else one.category, category=POLYP)
            if one.category in reading.source.declared
            else one
            for one in entry.load(size).objects
        ]
        return Content(objects)

    entries = []
    for done, file in enumerate(files):
        reading.on_progress(Progress("Reading the YOLO files", done, len(files)))
        (entry,) = yolo.FORMAT.entries(Document(file), reading, alone=False)
        entries.append(replace(entry, load=partial(load, entry), picture=None))
    return entries


def _described(entry: Entry, frame: _Frame | None, root: Path) -> Entry:
    """Add what the manifest knows: the frame, its state, its crop, and whose its objects are."""
    if frame is None:
        return entry

    def load(size: tuple[int, int]) -> Content:
        content = entry.load(size)
        objects, lesions = content.objects, frame.lesions
        if any(isinstance(one.label, int) for one in objects) or not lesions:
            return content
        if all(one.category == POLYP for one in objects) and len(lesions) == 1:
            lesions = lesions * len(objects)  # YOLO has a line for each piece
        in_order = len(objects) == 1 or all(one.category == POLYP for one in objects)
        if len(objects) != len(lesions) or not in_order:
            return content
        named = [replace(one, label=lesion) for one, lesion in zip(objects, lesions, strict=True)]
        return replace(content, objects=named)

    picture = entry.picture
    if picture is None and frame.image and ".." not in Path(frame.image).parts:
        picture = partial(read_image, root / frame.image.lstrip("/"))
    return replace(
        entry,
        load=load,
        picture=picture,
        suffix="",
        name=frame.name,
        frame=frame.frame,
        state=frame.state,
        crop=frame.crop,
    )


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
        made_of = None
        if isinstance(result, dict):
            made_of, source.decoding = result.get("of"), result.get("decoding", Decoding.FIRST)
        source.same_file = isinstance(made_of, list) and identity.fingerprint in made_of
        source.entries = [replace(entry, folder=(run.name,)) for entry in source.entries]


def note_lost_manifest(source: MaskSource, path: Path) -> None:
    """The table of an export still shows whether all of it was checked."""
    path = path.resolve()
    tables = (folder / _TABLE for folder in (path, *path.parents[:4]))
    table = next((table for table in tables if _EXPORT_COLUMNS.match(_start(table))), None)
    if table is None or all(entry.state for entry in source.entries):
        return
    with table.open("rb") as rows:
        states = {state for row in rows for state in _UNCHECKED.findall(row)}
    if states:
        source.maybe_predicted = (
            f"this export has lost its {NAME}, and {_TABLE} lists masks that nobody checked"
        )
    source.has_hard_negatives = b"rejected" in states


def _start(path: Path) -> bytes:
    if not path.is_file():
        return b""
    with path.open("rb") as file:
        return file.read(100)

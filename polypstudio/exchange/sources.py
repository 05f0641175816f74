"""Recognises what the user chose to import, and lists its masks for one recording."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from itertools import chain
from pathlib import Path
from typing import Any

from polypengine.arrays import Mask
from polypengine.errors import InputError
from polypengine.files import require_file
from polypengine.manifest import NAME, find_manifest
from polypengine.media.images import IMAGE_SUFFIXES, list_images
from polypstudio.exchange.entries import Entry, Label
from polypstudio.exchange.formats import coco, hdf5, pictures, yolo


@dataclass
class MaskSource:
    entries: list[Entry] = field(default_factory=list)
    lesions: dict[int, dict[str, Any]] = field(default_factory=dict)
    """One of our exports' lesion records, by number."""
    notes: list[str] = field(default_factory=list)


def open_source(path: Path, known_as: Collection[str]) -> MaskSource:
    """``known_as`` picks one recording where ``path`` has several: its names and fingerprint."""
    if not path.is_dir():
        require_file(path)
    source = MaskSource()
    if (export := find_manifest(path)) and _is_part_of(path.resolve(), *export):
        try:
            _from_export(source, path.resolve(), *export, known_as)
        except (KeyError, TypeError) as error:
            raise InputError(export[0] / NAME, f"the manifest is damaged ({error!r})") from None
    elif path.suffix.lower() == ".json" or (path / coco.FILE).is_file():
        file = path / coco.FILE if path.is_dir() else path
        source.entries = _pick(file, coco.coco_entries(file, source.notes), known_as)
    elif path.suffix.lower() in (".h5", ".hdf5"):
        source.entries = _pick(path, hdf5.hdf5_entries(path), known_as)
    elif (path / "GT").is_dir():
        clips = {
            clip.name: pictures.mask_entries(list_images(clip))
            for clip in (path / "GT").iterdir()
            if clip.is_dir()
        }
        source.entries = _pick(path, clips, known_as)
    elif path.is_dir():
        source.entries = pictures.mask_entries(
            list_images(path / "masks" if (path / "masks").is_dir() else path)
        )
    elif path.suffix.lower() in IMAGE_SUFFIXES:
        source.entries = pictures.mask_entries([path])
    else:
        raise InputError(path, "not a folder of masks, a COCO file or a PolypStudio export")
    if not source.entries:
        raise InputError(path, "there are no masks here")
    return source


def _is_part_of(path: Path, root: Path, manifest: dict[str, Any]) -> bool:
    """Other masks may have been saved into an export's folder since."""
    folders = {str(about.get("name")) for about in manifest.get("recordings", [])}
    folders |= {"images", "masks", "labels", "Frame", "GT", *yolo.SPLIT_FOLDERS.values()}
    parts = path.relative_to(root).parts
    if path.is_file():
        return parts in ((NAME,), (coco.FILE,), (hdf5.FILE,))
    return set(parts) <= folders


def _pick(path: Path, groups: Mapping[str, list[Entry]], known_as: Collection[str]) -> list[Entry]:
    """The recording's own group; or all, in which case any that do not belong get reported."""
    own = next((name for name in known_as if name in groups), None)
    everything = [entry for entries in groups.values() for entry in entries]
    if (
        own is None
        and len(groups) > 1
        and len({entry.name for entry in everything}) < len(everything)
    ):
        raise InputError(
            path, f"it covers several recordings ({_some(groups)}), and none has this one's name"
        )
    return everything if own is None else groups[own]


def _some(names: Collection[str]) -> str:
    return ", ".join(sorted(names)[:4]) + (", …" if len(names) > 4 else "")


def _from_export(
    source: MaskSource, path: Path, root: Path, manifest: dict[str, Any], known_as: Collection[str]
) -> None:
    recordings = {about["name"]: about for about in manifest["recordings"]}
    name = next(
        chain(
            (part for part in path.relative_to(root).parts if part in recordings),
            (name for name, about in recordings.items() if about.get("fingerprint") in known_as),
            (name for name in known_as if name in recordings),
            recordings if len(recordings) == 1 else (),
        ),
        None,
    )
    if name is None:
        raise InputError(
            path, f"it covers several recordings ({_some(recordings)}); choose the folder of one"
        )
    about, kind = recordings[name], manifest["format"]
    if kind == "coco":
        entries = coco.coco_entries(root / coco.FILE, source.notes).get(name, [])
    elif kind == "hdf5":
        entries = hdf5.hdf5_entries(root / hdf5.FILE).get(name, [])
    elif kind == "yolo":
        entries = yolo.yolo_entries(root / "labels" / yolo.SPLIT_FOLDERS[about["split"]] / name)
    elif kind == "video":
        raise InputError(path, "an overlay video holds no masks to import")
    else:
        folder = root / "GT" / name if kind == "sunseg" else root / name / "masks"
        entries = pictures.mask_entries(list_images(folder), manifest["lesion_values"])
    if about.get("fingerprint", next(iter(known_as))) not in known_as:
        source.notes.append(f"These masks were exported from another file, {name}.")
    frames = {frame["name"]: frame for frame in manifest["frames"] if frame["recording"] == name}
    source.entries = [
        _described(entry, frames[entry.name]) if entry.name in frames else entry
        for entry in entries
    ]
    source.lesions = {lesion["lesion"]: lesion for lesion in about["lesions"]}


def _described(entry: Entry, frame: dict[str, Any]) -> Entry:
    """Add what the manifest knows: the frame, its state, and whose a lone binary mask is."""
    lesions = frame["lesions"]

    def load(size: tuple[int, int]) -> Mapping[Label, Mask]:
        masks = entry.load(size)
        return {lesions[0]: masks[""]} if "" in masks and len(lesions) == 1 else masks

    return replace(entry, load=load, frame=int(frame["frame"]), state=frame["state"])

"""Labelled sets on disk, for training and evaluation.

A set is one of:

- stills: ``images/`` beside ``masks/``, matched by stem;
- clips: one such folder for each clip, with its frames in time order;
- SUN-SEG: ``Frame/<clip>/`` beside ``GT/<clip>/``.

A folder that holds sets stands for all of them.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from polypengine.arrays import Mask, Picture
from polypengine.errors import InputError
from polypengine.files import distinct_names
from polypengine.manifest import UNFINISHED, find_manifest
from polypengine.masks.files import read_mask
from polypengine.media.field_of_view import SAMPLES, Box, find_field_of_view
from polypengine.media.images import image_size, list_images, natural_order, read_image
from polypengine.names import readable_name

_DEEPEST_NESTING = 3


@dataclass(frozen=True)
class Sample:
    """An image file and its mask file."""

    image: Path
    mask: Path

    def load(self) -> tuple[Picture, Mask]:
        picture, mask = read_image(self.image), read_mask(self.mask)
        if mask.shape != picture.shape[:2]:
            raise InputError(
                self.mask,
                f"the mask is {mask.shape[1]}x{mask.shape[0]}, "
                f"but its frame is {picture.shape[1]}x{picture.shape[0]}",
            )
        return picture, mask


@dataclass(frozen=True)
class Clip:
    """Frames in time order. A still is a clip of one frame."""

    samples: tuple[Sample, ...]
    held_out: bool = False
    """Whether an export put it in the validation or test split, from which no model may learn."""

    def field_of_view(self) -> Box:
        chosen = np.unique(np.linspace(0, len(self.samples) - 1, SAMPLES).round().astype(int))
        return find_field_of_view(read_image(self.samples[i].image) for i in chosen)


@dataclass(frozen=True)
class LabelledSet:
    """A named set of clips or stills in which every frame has a mask."""

    name: str
    clips: tuple[Clip, ...]

    def __len__(self) -> int:
        return sum(len(clip.samples) for clip in self.clips)

    def for_training(self) -> "LabelledSet":
        return LabelledSet(self.name, tuple(clip for clip in self.clips if not clip.held_out))


def find_sets(paths: Sequence[Path]) -> list[LabelledSet]:
    """The sets at or under ``paths``, each under a name of its own."""
    folders: list[Path] = []
    for path in paths:
        if not path.is_dir():
            raise InputError(path, "this is not a folder" if path.exists() else "no such folder")
        found = _set_folders(path, _DEEPEST_NESTING)
        if not found:
            raise InputError(
                path, "no labelled set here: expected images/ and masks/, or Frame/ and GT/"
            )
        folders += found
    folders = list({folder.resolve(): folder for folder in folders}.values())
    return [
        LabelledSet(readable_name(name), tuple(_clips(folder)))
        for name, folder in zip(distinct_names(folders), folders, strict=True)
    ]


def _subfolders(folder: Path) -> list[Path]:
    children = (path for path in folder.iterdir() if path.is_dir())
    return natural_order(p for p in children if p.name[0] != "." and p.name != UNFINISHED)


def _set_folders(folder: Path, depth: int) -> list[Path]:
    if (folder / "images").is_dir() or (folder / "Frame").is_dir():
        return [folder]
    if depth == 0:
        return []
    children = _subfolders(folder)
    found = [inner for child in children for inner in _set_folders(child, depth - 1)]
    only_clips = all(inner.parent == folder and (inner / "images").is_dir() for inner in found)
    return [folder] if found and only_clips else found


def _clips(folder: Path) -> list[Clip]:
    if (folder / "images").is_dir():
        groups = {folder.resolve().name: _samples(folder / "images", folder / "masks")}
    elif (folder / "Frame").is_dir():
        frames = _subfolders(folder / "Frame")
        if not frames:
            raise InputError(folder / "Frame", "the folder holds no clip folders")
        groups = {clip.name: _samples(clip, folder / "GT" / clip.name) for clip in frames}
    else:
        inner = [child for child in _subfolders(folder) if (child / "images").is_dir()]
        groups = {clip.name: _samples(clip / "images", clip / "masks") for clip in inner}

    export = find_manifest(folder)
    exported = {entry["name"]: entry for entry in export[1]["recordings"]} if export else {}
    clips = []
    for name, samples in groups.items():
        about = exported.get(name, {})
        held_out = about.get("split") in ("validation", "test")
        # Frames of differing sizes cannot be of one video.
        stills = about.get("stills", (folder / "images").is_dir())
        if stills or len({image_size(sample.image) for sample in samples}) > 1:
            clips += [Clip((sample,), held_out) for sample in samples]
        else:
            clips.append(Clip(tuple(samples), held_out))
    return clips


def _samples(images: Path, masks: Path) -> list[Sample]:
    if not masks.is_dir():
        raise InputError(masks, "no such folder")
    pictures = list_images(images)
    if not pictures:
        raise InputError(images, "the folder holds no images")
    by_stem: dict[str, Path] = {}
    for mask in list_images(masks):
        if by_stem.setdefault(mask.stem, mask) != mask:
            raise InputError(mask, f"{by_stem[mask.stem].name} is a mask for the same frame")
    for picture in pictures:
        if picture.stem not in by_stem:
            raise InputError(picture, f"no mask of the same name in {masks}")
    for stem in sorted(by_stem.keys() - {picture.stem for picture in pictures}):
        raise InputError(by_stem[stem], f"no frame of the same name in {images}")
    return [Sample(picture, by_stem[picture.stem]) for picture in pictures]

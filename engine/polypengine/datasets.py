"""Labelled sets on disk, for training and evaluation.

`set_layouts` finds a set's folders. Here each picture in them is paired with its mask.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from polypengine.arrays import Mask, Picture
from polypengine.errors import InputError
from polypengine.files import distinct_names, require_folder
from polypengine.manifest import find_manifest, unchecked_images
from polypengine.masks.files import read_mask
from polypengine.masks.names import Numbered, images_named, look_up, numbered, words
from polypengine.media.field_of_view import SAMPLES, Box, find_field_of_view
from polypengine.media.images import image_size, list_images, read_image
from polypengine.names import readable_name
from polypengine.set_layouts import SetLayout, SetPart, find_layouts

_SUN_SEG_NAME = re.compile(r"_a([0-9]+)_ayy_image([0-9]+)$")


@dataclass(frozen=True)
class Sample:
    """An image file and its mask file."""

    image: Path
    mask: Path | None
    """None in a polyp-free set that comes without masks."""
    unchecked: bool = False
    """Whether it is from one of our exports, and no person has checked it."""

    def shows_polyp(self) -> bool:
        return self.mask is not None and bool(read_mask(self.mask).any())

    def load(self) -> tuple[Picture, Mask]:
        picture = read_image(self.image)
        if self.mask is None:
            return picture, np.zeros(picture.shape[:2], np.bool_)
        mask = read_mask(self.mask)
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
    name: str = ""
    """Empty for a still. The frames of a clip that had to be taken apart keep its name."""

    def field_of_view(self) -> Box:
        chosen = np.unique(np.linspace(0, len(self.samples) - 1, SAMPLES).round().astype(int))
        return find_field_of_view(read_image(self.samples[i].image) for i in chosen)


@dataclass(frozen=True)
class LabelledSet:
    """A named set of clips or stills in which every frame has a mask."""

    name: str
    clips: tuple[Clip, ...]

    @property
    def unchecked(self) -> int:
        return sum(sample.unchecked for clip in self.clips for sample in clip.samples)

    def __len__(self) -> int:
        return sum(len(clip.samples) for clip in self.clips)

    def for_training(self) -> "LabelledSet":
        return LabelledSet(self.name, tuple(clip for clip in self.clips if not clip.held_out))


def find_sets(paths: Sequence[Path]) -> list[LabelledSet]:
    """The sets at or under ``paths``, each under a name of its own."""
    layouts: dict[Path, SetLayout] = {}
    for path in paths:
        require_folder(path)
        if not (found := find_layouts(path)):
            raise InputError(path, _why_no_set(path))
        layouts |= {layout.folder.resolve(): layout for layout in found}
    names = distinct_names([layout.folder for layout in layouts.values()])
    return [
        LabelledSet(readable_name(name), tuple(_clips(layout)))
        for name, layout in zip(names, layouts.values(), strict=True)
    ]


def _why_no_set(path: Path) -> str:
    if any(any(path.glob(f"{'*/' * depth}GT/case*")) for depth in range(4)):
        return (
            "these are SUN-SEG's masks without its frames; "
            "that set's reorganize script puts a folder Frame beside each GT"
        )
    return (
        "no labelled set here: expected images/ and masks/, or Frame/ and GT/, "
        "or the folders of Kvasir-SEG, CVC-ClinicDB, ETIS, PolypGen, BKAI or SUN-SEG"
    )


def _clips(layout: SetLayout) -> list[Clip]:
    export = find_manifest(layout.folder)
    exported = {entry["name"]: entry for entry in export[1]["recordings"]} if export else {}
    unchecked = unchecked_images(*export) if export else set()
    clips = []
    for part, samples in _by_recording(layout, bool(export and export[1].get("flat"))):
        if unchecked:
            samples = [replace(one, unchecked=one.image.resolve() in unchecked) for one in samples]
        about = exported.get(part.name, {})
        held_out = about.get("split") in ("validation", "test")
        stills = about.get("stills", part.stills is not False)
        name = "" if stills else readable_name(part.name)
        # Frames of differing sizes cannot be compared with each other.
        if stills or len({image_size(sample.image) for sample in samples}) > 1:
            clips += [Clip((sample,), held_out, name) for sample in samples]
        else:
            clips.append(Clip(tuple(samples), held_out, name))
    return clips


def _by_recording(layout: SetLayout, flat: bool) -> Iterator[tuple[SetPart, list[Sample]]]:
    """In a flat export, each file is named by its recording and then its frame."""
    for part in layout.parts:
        groups: dict[str, list[Sample]] = {}
        for sample in _samples(part):
            name = sample.image.stem.rpartition("_")[0] if flat else part.name
            groups.setdefault(name, []).append(sample)
        yield from ((replace(part, name=name), samples) for name, samples in groups.items())


def _samples(part: SetPart) -> list[Sample]:
    if part.masks is not None and not part.masks.is_dir():
        raise InputError(part.masks, "no such folder")
    pictures = _in_time_order(list_images(part.images))
    if not pictures:
        raise InputError(part.images, "the folder holds no images")
    if part.masks is None:
        return [Sample(picture, None) for picture in pictures]
    masks = list_images(part.masks)
    paired = pair_files(pictures, masks)
    for picture in pictures:
        if picture not in paired:
            raise InputError(picture, f"no mask of the same name in {part.masks}")
    if unpaired := {*masks} - {*paired.values()}:
        raise InputError(min(unpaired), f"no frame of the same name in {part.images}")
    return [Sample(picture, paired[picture]) for picture in pictures]


def _in_time_order(pictures: list[Path]) -> list[Path]:
    """SUN-SEG orders a clip by the last two numbers of its names, whatever comes before them."""
    found = {picture: _SUN_SEG_NAME.search(picture.stem) for picture in pictures}
    places = {picture: (int(one[1]), int(one[2])) for picture, one in found.items() if one}
    return sorted(places, key=places.__getitem__) if len(places) == len(pictures) else pictures


def pair_files(
    pictures: Sequence[Path], masks: Sequence[Path], names: Sequence[str] | None = None
) -> dict[Path, Path]:
    """The mask of each picture that has one. ``names`` stand in for the masks' own stems.

    As in an import, a mask finds its picture by name, or else by its number and distinctive words.
    """
    stems, names = [picture.stem for picture in pictures], names or [mask.stem for mask in masks]
    attempts = (
        look_up([picture.name for picture in pictures], [mask.name for mask in masks], str),
        look_up(stems, names, str),
        images_named(stems, names),
        look_up(stems, names, _number_and_words),
    )
    paired: dict[Path, Path] = {}
    for mask, *places in zip(masks, *attempts, strict=True):
        place = next((place for place in places if place is not None), None)
        if place is not None and (rival := paired.setdefault(pictures[place], mask)) != mask:
            raise InputError(mask, f"{rival.name} is a mask for the same frame")
    # Pictures that differ only in their extension share a lone mask.
    by_stem = dict(zip(names, masks, strict=True))
    return {one: by_stem[one.stem] for one in pictures if one.stem in by_stem} | paired


def _number_and_words(name: str) -> Numbered | None:
    parts = numbered(words(name))
    return None if parts.number is None else parts

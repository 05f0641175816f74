"""The pictures beside a new model: the frames that changed most, and unfamiliar content.

They show patients, so they are a folder of their own and never part of the model file.
"""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Literal, NamedTuple, TypeAlias

import cv2
import numpy as np

from polypengine.adaptation.pool import Example
from polypengine.adaptation.recordings import FrameKey
from polypengine.arrays import Mask, Picture
from polypengine.json_files import read_json
from polypengine.masks.drawing import UNFAMILIAR_COLOUR, draw_mask
from polypengine.media.images import resize, write_png
from polypengine.names import readable_name
from polypengine.wording import counted

if TYPE_CHECKING:
    from polypengine.adaptation.patches import Patches

_MAX_CHANGED_FRAMES = 6
_MAX_FRAMES_TO_CHECK = 12
_MAX_CLUSTERS = 6
_TILES_PER_CLUSTER = 4
_TILE_PIXELS = 168
_REJECTED_UNKNOWN_SHARE = 0.5
"""A cluster is rejected if more than this share of its patches is unknown."""
_CHECKED_COLOUR = (240, 228, 66)
_INDEX = "index.json"
_TO_CHECK = "to-check.json"

PictureKind: TypeAlias = Literal["changed", "unfamiliar"]
"""The index stores these keys."""


class GalleryPicture(NamedTuple):
    """One entry of a gallery's index: a picture's file name and its caption."""

    kind: PictureKind
    file: str
    caption: str


def gallery_folder(model: Path) -> Path:
    return model.with_name(f"{model.name}.gallery")


def read_gallery(model: Path) -> list[GalleryPicture]:
    index = gallery_folder(model) / _INDEX
    return [GalleryPicture(*entry) for entry in read_json(index)] if index.is_file() else []


def frames_to_check(model: Path) -> list[FrameKey]:
    """The unchecked held-out frames that changed most, which say most about the two models."""
    path = gallery_folder(model) / _TO_CHECK
    return [FrameKey(*entry) for entry in read_json(path)] if path.is_file() else []


def write_gallery(
    folder: Path,
    compared: Sequence[tuple[Example, Mask, Mask]],
    examples: Sequence[Example],
    patches: "Patches | None",
) -> None:
    ranked = _by_change(compared)
    pictures: dict[PictureKind, list[tuple[Picture, str]]] = {
        "changed": _changed(ranked[:_MAX_CHANGED_FRAMES]),
        "unfamiliar": _unfamiliar(examples, patches) if patches else [],
    }
    folder.mkdir(exist_ok=True)
    entries = []
    for kind, found in pictures.items():
        for number, (picture, caption) in enumerate(found, 1):
            entries.append(GalleryPicture(kind, f"{kind}-{number}.png", caption))
            write_png(folder / entries[-1].file, picture)
    (folder / _INDEX).write_text(json.dumps(entries, indent=1), encoding="utf-8")
    unchecked = [FrameKey(one.recording_key, one.frame) for one, *_ in ranked if not one.is_checked]
    (folder / _TO_CHECK).write_text(json.dumps(unchecked[:_MAX_FRAMES_TO_CHECK]), encoding="utf-8")


def _by_change(compared: Sequence[tuple[Example, Mask, Mask]]) -> list[tuple[Example, Mask, Mask]]:
    def change(entry: tuple[Example, Mask, Mask]) -> float:
        _, old, new = entry
        return float((old ^ new).sum() / ((old | new).sum() + 0.01 * old.size))

    # Each run's most changed frame comes first, since one run's frames look alike.
    ranked = sorted(filter(change, compared), key=change, reverse=True)
    best_of_run = {id(e) for e in {entry[0].run: entry for entry in reversed(ranked)}.values()}
    return sorted(ranked, key=lambda entry: id(entry) not in best_of_run)


def _changed(compared: Sequence[tuple[Example, Mask, Mask]]) -> list[tuple[Picture, str]]:
    found = []
    for example, *masks in compared:
        halves = [example.picture.copy() for _ in masks]
        for half, mask in zip(halves, masks, strict=True):
            if example.is_checked:
                draw_mask(half, example.mask, colour=_CHECKED_COLOUR, fill=0, outline=1)
            draw_mask(half, mask)
        found.append(
            (_side_by_side(halves), f"{readable_name(example.name)}, frame {example.frame}")
        )
    return found


def _unfamiliar(examples: Sequence[Example], patches: "Patches") -> list[tuple[Picture, str]]:
    unknown, classes = patches.commonness.numpy() < 1, patches.classes.numpy()
    sizes = {n: (unknown & (classes == n)).sum() for n in np.unique(classes)}
    rejected = [
        n for n, size in sizes.items() if size > _REJECTED_UNKNOWN_SHARE * (classes == n).sum()
    ]
    found = []
    for number in sorted(rejected, key=lambda n: -sizes[n])[:_MAX_CLUSTERS]:
        members = unknown & (classes == number)
        counts = members.sum(axis=1)
        best = {examples[place].run: place for place in np.argsort(counts) if counts[place]}
        places, tiles = (
            sorted(best.values(), key=lambda place: -counts[place])[:_TILES_PER_CLUSTER],
            [],
        )
        for place in places:
            tile = resize(examples[place].picture, _TILE_PIXELS, _TILE_PIXELS).copy()
            cells = members[place].reshape(round(members.shape[1] ** 0.5), -1).astype(np.float32)
            draw_mask(
                tile,
                cv2.resize(cells, (_TILE_PIXELS, _TILE_PIXELS)) > 0.5,
                colour=UNFAMILIAR_COLOUR,
            )
            tiles.append(tile)
        first = examples[places[0]]
        share = f"In {np.count_nonzero(counts)} of {counted(len(examples), 'frame')}"
        caption = f"{share}, such as {readable_name(first.name)}, frame {first.frame}"
        found.append((_side_by_side(tiles), caption))
    return found


def _side_by_side(pictures: Sequence[Picture]) -> Picture:
    return np.hstack([np.pad(picture, ((0, 0), (2, 2), (0, 0))) for picture in pictures])

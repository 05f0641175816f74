"""Reads what each matched entry says of its frame, in that frame's pixels."""

from collections import Counter, defaultdict
from dataclasses import replace
from pathlib import Path
from typing import TypeAlias

import cv2
import numpy as np

from polypengine.errors import InputError
from polypengine.masks.files import PictureError
from polypengine.masks.packing import PackedMask, pack, unpack
from polypengine.progress import OnProgress, Progress
from polypstudio.exchange.entries import NO_PIXELS, Content, Entry, SizeError
from polypstudio.exchange.formats.shapes import Size
from polypstudio.exchange.importing.choices import Answer, ImportChoices, Question
from polypstudio.exchange.importing.planned import ImportPlan

ContentCache: TypeAlias = dict[Entry, tuple[tuple[Size, ...], Content]]
"""With the sizes at which each was read."""


def read_contents(
    plan: ImportPlan,
    matched: list[tuple[Entry, int]],
    choices: ImportChoices,
    cache: ContentCache,
    on_progress: OnProgress,
) -> dict[int, tuple[Entry, Content]]:
    """The content of each frame that exactly one mask is for."""
    claims: defaultdict[int, list[tuple[Entry, Content | None]]] = defaultdict(list)
    pictures: list[PictureError] = []
    stored = _stored_size(plan, choices)
    for done, (entry, index) in enumerate(matched):
        on_progress(Progress("Reading masks", done, len(matched)))
        content = None
        try:
            size = plan.recording.frame_size(index)
            sizes = (
                (stored, size)
                if stored and choices.drawn_on == "stored"
                else (size, stored or size)
            )
            if entry not in cache or cache[entry][0] != sizes:
                cache[entry] = sizes, _load(entry, sizes, size)
            content = cache[entry][1]
        except PictureError as error:
            pictures.append(error.with_traceback(None))
            plan.problems.append(f"{entry.where}: {error.cause}")
            if not error.grey:
                continue
        except InputError as error:
            plan.problems.append(f"{entry.where}: {error.cause}")
        except (ValueError, OSError) as error:
            plan.problems.append(f"{entry.where}: {error}")
        claims[index].append((entry, content))
    if (grey := [error for error in pictures if error.grey]) and 2 * len(grey) >= len(matched):
        text = f"{Path(grey[0].path).name} is in shades of grey, so it may be a photograph"
        answer = Answer(127, "they are masks, and the lighter half of the levels is polyp")
        plan.questions.append(Question("threshold", text, (answer,)))
    # Among photographs, a black or blurred one can look like a mask.
    photographs = Counter(Path(error.path).suffix for error in pictures)
    kinds = Counter(Path(entry.where).suffix for entry, _ in matched if photographs)
    suspect = tuple(kind for kind, count in photographs.items() if 2 * count > kinds[kind])
    contents = {}
    for index, found in claims.items():
        rivals = sum(not entry.where.endswith(suspect) for entry, _ in found)
        for entry, content in found:
            if content is None:
                continue
            if entry.where.endswith(suspect):
                plan.problems.append(f"{entry.where}: most files like it here are not masks")
            elif rivals > 1:
                plan.problems.append(f"{entry.where}: another mask is also for frame {index}")
            else:
                contents[index] = entry, content
    return contents


def _stored_size(plan: ImportPlan, choices: ImportChoices) -> Size | None:
    """For a video whose pixels are not square. Most tools show such frames as they are stored."""
    stored, size = plan.recording.stored_size, plan.recording.size
    if stored and stored != size and plan.source.unsized and not choices.drawn_on:
        text = "this video's pixels are not square, and the annotations do not give their size"
        answers = (
            Answer("stored", f"they were drawn at {stored[0]}x{stored[1]}, as it is stored"),
            Answer("square", f"they were drawn at {size[0]}x{size[1]}, as it is shown here"),
        )
        plan.questions.append(Question("drawn_on", text, answers))
    return stored


def _load(entry: Entry, sizes: tuple[Size, Size], size: Size) -> Content:
    """It may have been drawn at either of the ``sizes``, and the first is the likelier."""
    if crop := entry.crop:
        if min(crop) < 0 or crop.x + crop.width > size[0] or crop.y + crop.height > size[1]:
            raise ValueError(f"it was cut from a larger picture than {size[0]}x{size[1]}")
        content = entry.load((crop.width, crop.height))
        moved = [
            one
            if isinstance(p := one.pixels, str)
            else replace(one, pixels=p._replace(x=p.x + crop.x, y=p.y + crop.y))
            for one in content.objects
        ]
        return replace(content, objects=moved)
    drawn = sizes[0]
    try:
        content = entry.load(drawn)
    except SizeError as error:
        if error.found != sizes[1] or drawn == sizes[1]:
            raise SizeError(error.found, size) from None
        content = entry.load(drawn := sizes[1])
    if drawn == size:
        return content
    objects = [replace(one, pixels=_stretched(one.pixels, drawn, size)) for one in content.objects]
    return replace(content, objects=objects)


def _stretched(pixels: PackedMask | str, drawn: Size, size: Size) -> PackedMask | str:
    if isinstance(pixels, str):
        return pixels
    mask = cv2.resize(unpack(pixels, drawn).view(np.uint8) * np.uint8(255), size) > 127
    return pack(mask) if mask.any() else NO_PIXELS

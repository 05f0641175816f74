"""Inputs for imports, and what an import left in its project. Frame n's polyp is `polyp(n)`."""

import json
from contextlib import contextmanager

import numpy as np

from polypengine.media.writer import video_writer
from polypstudio.project.store import Project
from tests.support.clips import disc, write_images
from tests.support.projects import masks_by_number

SIZE, COUNT = (160, 96), 8
BLACK = np.zeros(SIZE[::-1], np.bool_)


def polyp(n, y=30):
    return disc(20 + 15 * (n % 9), y, 12)


def photograph(n):
    pixels = np.random.default_rng(n).normal((180, 100, 80), 7, (*SIZE[::-1], 3))
    return (pixels + 45 * polyp(n)[..., None]).clip(0, 255).astype(np.uint8)


def write_clip(path, start=0, count=COUNT):
    path.parent.mkdir(parents=True, exist_ok=True)
    with video_writer(path, SIZE, 25) as add:
        for index in range(count):
            add(photograph(start + index), index / 25)
    return path


def write_masks(folder, masks):
    return write_images(folder, {name: mask * np.uint8(255) for name, mask in masks.items()})


def corners(n, y=20):
    x = 10 + 15 * n
    return [x, y, x + 20, y, x + 20, y + 20, x, y + 20]


def square(n, y=20):
    """The pixels within `corners`."""
    mask = BLACK.copy()
    mask[y : y + 20, 10 + 15 * n : 30 + 15 * n] = True
    return mask


def coco_content(files, objects, categories=("polyp",), size=SIZE):
    """An object is its image's place, its category's place, its corners and any more fields."""
    return {
        "images": [
            {"id": i, "file_name": name, "width": size[0], "height": size[1]}
            for i, name in enumerate(files)
        ],
        "annotations": [
            {"image_id": image, "category_id": kind, "segmentation": [points], **dict(*more)}
            for image, kind, points, *more in objects
        ],
        "categories": [{"id": i, "name": name} for i, name in enumerate(categories)],
    }


def write_json(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(content), encoding="utf-8")
    return path


def write_coco(path, *arguments, **options):
    return write_json(path, coco_content(*arguments, **options))


def labels(path):
    """The first recording's stored frames: each one's state, and its masks by lesion number."""
    if not path.exists():
        return {}
    with Project.open(path, read_only=True) as project:
        row = project.recordings()[0]
        return {
            frame.frame: (
                frame.state.value,
                *found(masks_by_number(project, row.uuid, frame.frame)),
            )
            for frame in project.frames(row.uuid)
        }


def found(masks):
    return [(number, np.packbits(mask).tobytes()) for number, mask in sorted(masks.items())]


def approved(*masks, first=1):
    return "approved", *found(dict(enumerate(masks, first)))


def proposed(*masks):
    return "propagated", *found(dict(enumerate(masks, 1)))


NO_POLYP = ("no_polyp",)


def inner(mask):
    """What `pretend_box_masks` makes of a box: all but its left column."""
    return mask & np.roll(mask, 1, axis=1)


@contextmanager
def pretend_box_masks(service, recording, field):
    def mask(index, box):
        pixels = np.zeros(recording.frame_size(index)[::-1], np.bool_)
        box.crop(pixels)[:, 1:] = True
        return pixels

    yield mask

"""Cuts exported frames to the field of view."""

from dataclasses import replace
from functools import reduce

import numpy as np

from polypengine.arrays import Picture
from polypengine.lettering import boxes
from polypengine.masks.shapes import bounds
from polypengine.media.field_of_view import Box, find_field_of_view
from polypstudio.exchange.items import Item
from polypstudio.project.rows import RecordingRow


def field_of_view(row: RecordingRow, picture: Picture) -> Box:
    """The recording's, or a still's own. ``picture`` is as recorded, before any blanking."""
    usual_size = picture.shape[1::-1] == (row.width, row.height)
    return row.field if row.field and usual_size else find_field_of_view([picture])


def cropped(item: Item, field: Box) -> Item:
    """The box grows to hold a lesion that lies wholly outside it, or that label would be lost."""
    outside = (bounds(mask) for mask in item.masks.values() if not field.crop(mask).any())
    box = reduce(boxes.union, outside, field)
    return replace(
        item,
        picture=np.ascontiguousarray(box.crop(item.picture)),
        masks={value: np.ascontiguousarray(box.crop(mask)) for value, mask in item.masks.items()},
        crop=box,
    )

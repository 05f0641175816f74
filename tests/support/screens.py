"""Frames as a recorder lays them out: an endoscope's picture, a side panel and lettering."""

import cv2
import numpy as np
from PIL import Image, ImageDraw, ImageFont

from polypengine.media.field_of_view import Box

SIZE = 480, 300
FIELD = Box(160, 10, 310, 280)


def shape(kind="octagon", field=FIELD, size=SIZE):
    """The mask of an endoscope's picture."""
    y, x = np.ogrid[: field.height, : field.width]
    inside = {
        "octagon": np.minimum(y, y[::-1]) + np.minimum(x, x[:, ::-1]) >= field.height // 4,
        "circle": np.hypot(y - field.height / 2, x - field.width / 2) <= field.width / 2,
        "rectangle": True,
    }[kind]
    mask = np.zeros(size[::-1], bool)
    field.crop(mask)[:] = inside
    return mask


def screen(seed, outline=None, brightness=1.0, border=(0, 0, 0)):
    """Mottled red tissue that differs with ``seed``."""
    outline = shape() if outline is None else outline
    rng = np.random.default_rng(seed)
    light = cv2.resize(rng.uniform(0.5, 1.1, (5, 6)), outline.shape[::-1], None, 0, 0, 2)
    tissue = light[..., None] * (190, 95, 75) + rng.normal(0, 2, (*outline.shape, 3))
    return np.where(outline[..., None], tissue * brightness, border).clip(0, 255).astype(np.uint8)


def write(picture, text, place, font=16, colour=(255, 255, 255)):
    """Burn ``text`` into ``picture``, and return the mask of its ink. ``font`` may be a size."""
    ink = Image.new("L", picture.shape[1::-1])
    font = ImageFont.load_default(font) if isinstance(font, int) else font
    ImageDraw.Draw(ink).text(place, text, 255, font)
    left, top, right, bottom = ink.getbbox()
    share = np.asarray(ink)[top:bottom, left:right, None] / 255
    part = picture[top:bottom, left:right]
    part[:] = (part * (1 - share) + share * colour).round()
    return np.asarray(ink) > 25

"""Made-up changes of scope, and content that no model has seen."""

import cv2
import numpy as np

from polypengine.datasets import Clip, LabelledSet, Sample
from polypengine.masks.files import write_mask
from polypengine.media.images import write_png

_NARROW_BAND = np.array([[0, 1.1, 0.1], [0, 0.3, 0.8], [0, 0.1, 0.8]])


def narrow_band(picture):
    """All channels are made from green and blue, and then sharpened and compressed."""
    mixed = cv2.transform(picture, _NARROW_BAND)
    return _compressed(cv2.addWeighted(mixed, 2, cv2.GaussianBlur(mixed, (0, 0), 2), -1, 0), 50)


def analogue(picture):
    """200x160, half as saturated, interlaced, noisy and compressed."""
    small = cv2.resize(picture, (200, 160), interpolation=cv2.INTER_AREA).astype(np.float32)
    small = (small + small.mean(axis=2, keepdims=True)) / 2
    small[::2] = np.roll(small[::2], 1, axis=1)
    small += np.random.default_rng(int(picture.sum())).normal(0, 4, small.shape)
    packed = _compressed(small.clip(0, 255).astype(np.uint8), 50)
    return cv2.resize(packed, picture.shape[1::-1])


def _compressed(picture, quality):
    packed = cv2.imencode(".jpg", picture, [cv2.IMWRITE_JPEG_QUALITY, quality])[1]
    return cv2.imdecode(packed, cv2.IMREAD_COLOR)


def copy_of(labelled, folder, change):
    """The set with each picture changed, and cut to the field of view that it had."""
    clips = []
    for number, clip in enumerate(labelled.clips):
        place = folder / f"clip{number}" if len(clip.samples) > 1 else folder
        field, samples = clip.field_of_view(), []
        for sample in clip.samples:
            new = Sample(
                *(place / kind / f"{sample.image.stem}.png" for kind in ("images", "masks"))
            )
            if not new.mask.exists():
                picture, mask = sample.load()
                for path in (new.image, new.mask):
                    path.parent.mkdir(parents=True, exist_ok=True)
                write_png(new.image, change(np.ascontiguousarray(field.crop(picture))))
                write_mask(new.mask, np.ascontiguousarray(field.crop(mask)))
            samples.append(new)
        clips.append(Clip(tuple(samples)))
    return LabelledSet(folder.name, tuple(clips))


def colour_bars(rng, _):
    colours = [(1, 1, 1), (1, 1, 0), (0, 1, 1), (0, 1, 0), (1, 0, 1), (1, 0, 0), (0, 0, 1)]
    bars = np.roll(colours, rng.integers(7), axis=0)[None] * rng.uniform(150, 255)
    picture = cv2.resize(bars.astype(np.uint8), (432, 432), interpolation=cv2.INTER_NEAREST)
    picture[rng.integers(280, 400) :] = np.linspace(20, 255, 432)[:, None]
    return picture


def menu(rng, _):
    picture = np.full((432, 432, 3), rng.integers(30, 200, 3), np.uint8)
    for top in range(20, 400, int(rng.integers(36, 70))):
        cv2.rectangle(picture, (20, top), (410, top + 28), rng.integers(0, 255, 3).tolist(), -1)
        text = "".join(rng.choice(list("ABCDEFGH IKLMNOP 0123"), 20))
        cv2.putText(picture, text, (26, top + 20), cv2.FONT_HERSHEY_SIMPLEX, 0.7, (255,) * 3, 2)
    return picture


def out_of_body(rng, _):
    """A blurred room: tiles, drapes, cables and a glove."""
    picture = cv2.resize(rng.integers(90, 220, (3, 3, 3), np.uint8), (432, 432))
    for _ in range(5):
        cv2.fillPoly(picture, [rng.integers(-60, 500, (4, 2))], rng.integers(30, 230, 3).tolist())
        cv2.polylines(picture, [rng.integers(0, 432, (3, 2))], False, (30, 30, 35), 7)
    centre, axes = rng.integers(80, 350, 2).tolist(), rng.integers(30, 110, 2).tolist()
    cv2.ellipse(picture, centre, axes, rng.uniform(0, 180), 0, 360, (215, 160, 135), -1)
    soft = cv2.GaussianBlur(picture, (0, 0), rng.uniform(1, 5))
    return (soft + rng.normal(0, 3, soft.shape)).clip(0, 255).astype(np.uint8)


def instrument(rng, mucosa):
    """A ribbed sheath and its jaws, over about a third of a real frame."""
    picture = cv2.resize(mucosa, (432, 432))
    start, tip = np.array([rng.integers(432), 470]), rng.integers(110, 320, 2)
    colour = np.array([(60, 90, 200), (170, 175, 180), (225, 225, 215)][rng.integers(3)])
    for share in np.linspace(0, 1, 40):
        centre = (start + share * (tip - start)).astype(int).tolist()
        cv2.circle(
            picture, centre, int(150 - 90 * share), (colour * rng.uniform(0.6, 1)).tolist(), -1
        )
    for end in tip + rng.integers(-110, 110, (2, 2)):
        cv2.line(picture, tip.tolist(), end.tolist(), (200, 200, 205), 22)
    return cv2.GaussianBlur(picture, (0, 0), 1.2)


FOREIGN = (colour_bars, menu, out_of_body, instrument)

"""Random views of labelled frames. Every choice comes from the generator that is passed in."""

from dataclasses import dataclass, replace

import cv2
import numpy as np
from numpy.random import Generator

from polypengine.arrays import Floats, Picture


@dataclass(frozen=True)
class View:
    """A square picture and its mask in 0..1. The mask may have extra channels, warped alike."""

    picture: Picture
    mask: Floats


@dataclass(frozen=True)
class Pose:
    """A rotation, zoom, shift and mirroring of a view. Shifts are shares of the view's side."""

    degrees: float
    zoom: float
    shift: tuple[float, float]
    mirrored: bool

    @classmethod
    def random(cls, rng: Generator) -> "Pose":
        if rng.random() < 1 / 3:  # as the model will see frames in use
            degrees, zoom, reach = rng.uniform(-8, 8), rng.uniform(0.92, 1.1), 0.03
        else:
            degrees, zoom = rng.uniform(0, 360), float(np.exp(rng.uniform(*np.log([0.55, 1.7]))))
            reach = 0.08 + abs(zoom - 1) / 2
        x, y = rng.uniform(-reach, reach, 2)
        return cls(degrees, zoom, (x, y), bool(rng.random() < 0.5))

    def jittered(self, rng: Generator) -> "Pose":
        """A slightly different pose, which gives a still a stand-in for an earlier frame."""
        x, y = self.shift + rng.uniform(-0.05, 0.05, 2)
        return replace(
            self,
            degrees=self.degrees + rng.uniform(-6, 6),
            zoom=self.zoom * rng.uniform(0.93, 1.07),
            shift=(x, y),
        )

    def apply(self, view: View) -> View:
        side = view.picture.shape[0]
        centre = (side - 1) / 2
        matrix = cv2.getRotationMatrix2D((centre, centre), self.degrees, self.zoom).astype(float)
        matrix[:, 2] += np.multiply(self.shift, side)
        step = -1 if self.mirrored else 1
        picture = cv2.warpAffine(view.picture, matrix, (side, side))[:, ::step]
        mask = cv2.warpAffine(view.mask, matrix, (side, side))[:, ::step]
        return View(picture.astype(np.uint8), mask.astype(np.float32))


def paste_small_polyp(view: View, donor: View, rng: Generator) -> View:
    """Blend the donor's polyp, shrunk, into a lit part of the view."""
    side = view.picture.shape[0]
    rows, columns = np.nonzero(donor.mask > 0.5)
    if len(rows) < 100:
        return view
    extent = max(np.ptp(rows), np.ptp(columns))
    scale = min(1.0, rng.uniform(0.07, 0.2) * side / extent)
    centre = np.array([columns.mean(), rows.mean()])
    matrix = cv2.getRotationMatrix2D(centre.tolist(), rng.uniform(0, 360), scale).astype(float)
    matrix[:, 2] += rng.uniform(0.2, 0.8, 2) * side - centre
    smooth = cv2.GaussianBlur(donor.picture, (0, 0), 0.35 / scale)
    polyp = cv2.warpAffine(smooth, matrix, (side, side)).astype(np.float32)
    mask = cv2.warpAffine(donor.mask, matrix, (side, side))
    inside = mask > 0.5
    if not inside.any() or view.picture[inside].mean() < 50:
        return view
    # The polyp takes on most of the wall's brightness and colour, so that it does not stand out.
    polyp *= (view.picture[inside].mean(axis=0) / (polyp[inside].mean(axis=0) + 1)) ** 0.8
    alpha = cv2.GaussianBlur(cv2.dilate(mask, np.ones((3, 3))), (0, 0), 1.5)[..., None]
    blended = (alpha * polyp + (1 - alpha) * view.picture).clip(0, 255).astype(np.uint8)
    return View(blended, np.maximum(view.mask, mask).astype(np.float32))


def paste_graphics(view: View, rng: Generator) -> View:
    """Cover part of the view with an inset or a banner, so that neither hints at the label."""
    side = view.picture.shape[0]
    picture, mask = view.picture.copy(), view.mask.copy()
    if rng.random() < 0.5:
        width, height = (rng.uniform(0.2, 0.36, 2) * side).astype(int)
        x, y = rng.choice([0, side - width]), rng.choice([0, side - height])
    else:
        width, height = int(rng.uniform(0.35, 0.65) * side), int(rng.uniform(0.05, 0.1) * side)
        x, y = rng.integers(side - width), rng.integers(side - height)
    region = np.s_[y : y + height, x : x + width]
    colours = np.array([(0, 0, 0), (40, 180, 140), (10, 10, 170), rng.integers(0, 256, 3)])
    picture[region] = rng.choice(colours)
    mask[region] = 0
    text = "".join(rng.choice(list("ABCDEHKMNRST 0123456789:"), width // 8))
    origin = (int(x + 2), int(y + min(height - 2, 12)))
    cv2.putText(picture, text, origin, cv2.FONT_HERSHEY_SIMPLEX, 0.35, (255, 255, 255))
    return View(picture, mask)


def recolour(view: View, rng: Generator) -> View:
    """Change gamma, brightness, tint and saturation, as another scope would."""
    gain = rng.uniform(0.75, 1.2) * rng.uniform(0.88, 1.12, 3)
    colour = (view.picture / np.float32(255)) ** np.float32(np.exp(rng.uniform(-0.4, 0.4))) * gain
    grey = colour.mean(axis=2, keepdims=True)
    colour = grey + (colour - grey) * rng.uniform(0.55, 1.35)
    return replace(view, picture=(255 * colour).clip(0, 255).astype(np.uint8))


def degrade(view: View, rng: Generator) -> View:
    """Sometimes soften the picture, and sometimes add sensor noise."""
    picture = view.picture.astype(np.float32)
    if rng.random() < 0.25:
        picture = cv2.GaussianBlur(picture, (0, 0), rng.uniform(0.5, 1.8)).astype(np.float32)
    if rng.random() < 0.25:
        picture += rng.standard_normal(picture.shape, np.float32) * rng.uniform(2, 8)
    return replace(view, picture=picture.clip(0, 255).astype(np.uint8))


def smear(view: View, rng: Generator) -> View:
    """Motion blur, which gives the model a reason to look at the reference frame."""
    length = max(3, int(rng.uniform(0.02, 0.07) * view.picture.shape[0])) | 1
    kernel = np.zeros((length, length), np.float32)
    kernel[length // 2] = 1
    turn = cv2.getRotationMatrix2D((length // 2, length // 2), rng.uniform(0, 180), 1)
    turned = cv2.warpAffine(kernel, turn, (length, length))
    picture = cv2.filter2D(view.picture, -1, turned / turned.sum())
    return replace(view, picture=picture.astype(np.uint8))


def close_up(view: View, rng: Generator, *, on_polyp: bool) -> View | None:
    """An enlarged crop round the polyp, or else clear of it. None if no such crop is found."""
    side = view.picture.shape[0]
    polyp = np.atleast_3d(view.mask)[..., 0] > 0.5
    rows, columns = np.nonzero(polyp)
    if on_polyp and not len(rows):
        return None
    for _ in range(12):
        reach = round(rng.uniform(0.35, 0.7) * side)
        corner = rng.uniform(0, side - reach, 2)
        if on_polyp:
            corner = [rows.mean(), columns.mean()] + (rng.uniform(-0.2, 0.2, 2) - 0.5) * reach
        top, left = corner.clip(0, side - reach).astype(int)
        part = np.s_[top : top + reach, left : left + reach]
        if polyp[part].any() == on_polyp:
            picture, mask = (
                cv2.resize(one[part], (side, side)) for one in (view.picture, view.mask)
            )
            return View(picture.astype(np.uint8), mask.astype(np.float32))
    return None


def simulate_other_scope(view: View, rng: Generator) -> View:
    """Mix the colours, and soften, sharpen or compress, far more than `recolour` does."""
    side = view.picture.shape[0]
    mixing = np.eye(3) + rng.normal(0, 0.22, (3, 3))
    mixing *= rng.uniform(0.7, 1.2, (3, 1)) / mixing.sum(axis=1, keepdims=True).clip(min=0.5)
    picture = cv2.transform(view.picture, mixing)
    if rng.random() < 0.4:
        small = round(side * rng.uniform(0.3, 0.7))
        picture = cv2.resize(picture, (small, small), interpolation=cv2.INTER_AREA)
        picture = cv2.resize(picture, (side, side))
    if rng.random() < 0.5:
        gain, soft = rng.uniform(0.5, 2.5), cv2.GaussianBlur(picture, (0, 0), rng.uniform(1, 6))
        picture = cv2.addWeighted(picture, 1 + gain, soft, -gain, 0)
    if rng.random() < 0.4:
        packed = cv2.imencode(".jpg", picture, [cv2.IMWRITE_JPEG_QUALITY, int(rng.uniform(15, 60))])
        picture = np.asarray(cv2.imdecode(packed[1], cv2.IMREAD_COLOR))
    return replace(view, picture=picture.astype(np.uint8))

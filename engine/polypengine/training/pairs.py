"""An endless, repeatable sequence of augmented anchor and reference pairs."""

from collections.abc import Sequence

import cv2
import numpy as np
import torch
from numpy.random import Generator, default_rng
from torch import Tensor
from torch.utils.data import Dataset

from polypengine.datasets import Clip, LabelledSet, Sample
from polypengine.mast.settings import MastSettings
from polypengine.media.field_of_view import Box
from polypengine.media.images import resize
from polypengine.training import augment
from polypengine.training.augment import Pose, View
from polypengine.training.distractors import DISTRACTORS

_DRAWS = 32
"""How many frames are tried in search of one with a polyp, or without."""
_PASTED_SHARE = 0.3
"""The share of tuning views into which something is pasted."""
_DECOY_SHARE = 0.35
"""The share of pastes that are plain wall, so that a seam does not give a polyp away."""
_DISTRACTOR_SHARE = 0.17
"""The share of tuning views that get each kind of distractor."""


class Pairs(Dataset[tuple[Tensor, Tensor]]):
    """Augmented training pairs and single views, made from labelled sets.

    Each depends only on the seed and its number, so a resumed run sees the same data.
    """

    def __init__(self, sets: Sequence[LabelledSet], settings: MastSettings, seed: int) -> None:
        self._frames = [
            (clip, index)
            for one in sets
            for clip in one.clips
            for index in range(len(clip.samples))
        ]
        self._settings = settings
        self._seed = seed
        self._fields: dict[Sample, Box] = {}

    def __getitem__(self, number: int) -> tuple[Tensor, Tensor]:
        """uint8 pictures (2, S, S, 3) and masks (2, 1, S, S) in 0..255, the anchor first."""
        epoch, place = divmod(number, len(self._frames))
        order = default_rng([self._seed, 0, epoch]).permutation(len(self._frames))
        clip, index = self._frames[order[place]]
        rng = default_rng([self._seed, 1, number])
        views = [self._view(clip, i) for i in (index, max(0, index - self._settings.interval))]

        # One seed for both views gives them the same paste, graphics and colours.
        paste, graphics, colours = rng.integers(1 << 62, size=3)
        if rng.random() < 0.12:
            donor = self._view(*self._frames[rng.integers(len(self._frames))])
            views = [augment.paste_small_polyp(v, donor, default_rng(paste)) for v in views]
        pose = Pose.random(rng)
        views = [pose.apply(views[0]), pose.jittered(rng).apply(views[1])]
        if rng.random() < 0.8:
            views = [augment.recolour(view, default_rng(colours)) for view in views]
        views = [augment.degrade(view, rng) for view in views]
        if rng.random() < 0.3:
            views[0] = augment.smear(views[0], rng)
        if rng.random() < 0.2:
            views = [augment.paste_graphics(view, default_rng(graphics)) for view in views]

        masks = (255 * np.stack([view.mask for view in views])).round().astype(np.uint8)
        pictures = np.stack([view.picture for view in views])
        return torch.from_numpy(pictures), torch.from_numpy(masks[:, None])

    def hard_view(self, number: int) -> tuple[Tensor, Tensor]:
        """One picture (S, S, 3) and its mask (1, S, S), of the kinds that a model gets wrong.

        About half are polyp-free. Some are close-ups, and most look like another scope's.
        """
        rng = default_rng([self._seed, 4, number])
        kind = rng.choice(["plain", "empty", "near", "beside"], p=[0.4, 0.3, 0.15, 0.15])
        for _ in range(16):
            clip, index = self._frames[rng.integers(len(self._frames))]
            if kind != "empty" or not clip.samples[index].shows_polyp():
                break
        view = self._view(clip, index)
        near = kind in ("near", "beside") and augment.close_up(view, rng, on_polyp=kind == "near")
        view = near or Pose.random(rng).apply(view)
        view = _degraded(view, rng, other_scope_share=0.6)
        mask = (255 * view.mask).round().astype(np.uint8)
        return torch.tensor(view.picture), torch.tensor(mask[None])

    def tuning_view(self, number: int) -> View:
        """A view that may hold a small pasted polyp, an instrument, stool or bubbles.

        Distractors are drawn whether or not it shows a polyp, so that they say nothing of that.
        """
        rng = default_rng([self._seed, 6, number])
        kind = rng.choice(["plain", "empty", "near", "beside"], p=[0.36, 0.3, 0.1, 0.24])
        view = self._random_view(rng, with_polyp=kind != "empty")
        near = kind in ("near", "beside") and augment.close_up(view, rng, on_polyp=kind == "near")
        view = near or Pose.random(rng).apply(view)
        if rng.random() < _PASTED_SHARE:
            donor = self._random_view(rng, with_polyp=True)
            if rng.random() < _DECOY_SHARE:
                wall = View(self._random_view(rng, with_polyp=False).picture, donor.mask)
                pasted = augment.paste_small_polyp(View(view.picture, 0 * view.mask), wall, rng)
                if not (pasted.mask * view.mask).any():
                    view = View(pasted.picture, view.mask)
            else:
                view = augment.paste_small_polyp(view, donor, rng)
        for draw in DISTRACTORS:
            if rng.random() < _DISTRACTOR_SHARE:
                view = draw(view, rng)
        return _degraded(view, rng, other_scope_share=0.45)

    def plain_view(self, number: int) -> View:
        """A frame as it is, drawn at random."""
        order = default_rng([self._seed, 5]).permutation(len(self._frames))
        return self._view(*self._frames[order[number % len(order)]])

    def _random_view(self, rng: Generator, *, with_polyp: bool) -> View:
        """A frame with a polyp or without, or any frame if the sets have few of that kind."""
        for _ in range(_DRAWS):
            clip, index = self._frames[rng.integers(len(self._frames))]
            if clip.samples[index].shows_polyp() == with_polyp:
                break
        return self._view(clip, index)

    def _view(self, clip: Clip, index: int) -> View:
        if clip.samples[0] not in self._fields:
            self._fields[clip.samples[0]] = clip.field_of_view()
        field, side = self._fields[clip.samples[0]], self._settings.input_size
        picture, mask = clip.samples[index].load()
        soft = cv2.resize(
            field.crop(mask).astype(np.float32), (side, side), interpolation=cv2.INTER_AREA
        )
        return View(resize(field.crop(picture), side, side), soft.astype(np.float32))


def _degraded(view: View, rng: Generator, other_scope_share: float) -> View:
    """The view in other colours, and sometimes noisy, blurred or partly under graphics."""
    view = augment.degrade(augment.recolour(view, rng), rng)
    if rng.random() < other_scope_share:
        view = augment.simulate_other_scope(view, rng)
    if rng.random() < 0.15:
        view = augment.smear(view, rng)
    if rng.random() < 0.15:
        view = augment.paste_graphics(view, rng)
    return view

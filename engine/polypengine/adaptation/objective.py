"""The loss that adaptation and fine-tuning minimise, on augmented views of the pool."""

from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path

import numpy as np
import torch
from numpy.random import default_rng
from torch import Tensor
from torch.nn import functional as F

from polypengine.adaptation.patches import Patches
from polypengine.adaptation.plan import Plan, Stage
from polypengine.adaptation.pool import Example
from polypengine.adaptation.recordings import digest
from polypengine.errors import UserError
from polypengine.mast.frozen import frozen_states
from polypengine.mast.loss import halved, structure_loss
from polypengine.mast.network import Mast
from polypengine.progress import OnProgress
from polypengine.training import augment
from polypengine.training.augment import Pose, View
from polypengine.training.frozen import FeatureCache, stacked
from polypengine.training.objectives import refinement_loss
from polypengine.uniam import losses
from polypengine.uniam.dictionary import Dictionary
from polypengine.uniam.views import unit

_LOSS_WEIGHTS = {"adversarial": 0.1, "contrastive": 0.1, "separation": 0.05}
_VIEWS_PER_CHECKED_FRAME = 3
"""A checked frame gets this many views for each view of a pseudo-labelled one."""
_CHECKED_EMPTY_CROP_SHARE = 1 / 3
"""The share of a checked frame's views that are cropped to hold no polyp, against false alarms."""
_PSEUDO_EMPTY_CROP_SHARE = 0.1
"""This is lower, because a pseudo-label may have missed a polyp elsewhere in the frame."""
_MAX_UNKNOWN_SHARE = 0.3
"""A frame with more unknown patches than this share is not learnt from."""
_SEPARATE_ONE_PATCH_IN = 7
"""The separation loss uses only some patches, because its cost is quadratic."""


class AdaptationObjective:
    """The batches and the loss for `fit`. Without ``uniam``, only the masks are learnt."""

    def __init__(
        self,
        network: Mast,
        examples: Sequence[Example],
        uniam: tuple[Dictionary, Patches] | None,
        plan: Plan,
        folder: Path,
    ) -> None:
        self._network, self._examples, self._uniam, self._plan = network, examples, uniam, plan
        encoder = network.encoder
        self._grid = 2 * network.settings.input_size // encoder.stride
        self._rejecting = uniam is not None and "rejection" not in plan.without
        usable = [number for number in range(len(examples)) if self._is_usable(number)]
        usable.sort(
            key=lambda number: digest(examples[number].recording_key, examples[number].frame)
        )
        views = (
            (number, repeat)
            for repeat in range(_VIEWS_PER_CHECKED_FRAME * plan.views)
            for number in usable
            if examples[number].is_checked or repeat % _VIEWS_PER_CHECKED_FRAME == 0
        )
        self._views = list(islice(views, plan.views))
        if not any(examples[number].mask.any() for number, _ in self._views):
            raise UserError(
                "every polyp that was found is held out for the comparison, or looks unfamiliar; "
                "add another recording that shows one, or outline one in a few frames"
            )
        self._features = FeatureCache(folder, len(self._views))
        self.checked_share = float(
            np.mean([examples[number].is_checked for number, _ in self._views])
        )
        self.critic = losses.make_critic(encoder.channels[-1]).to(encoder.mean.device)
        self.terms: dict[str, float] = {}
        """The parts of the last loss."""
        self._cached_blocks: list[int] = []
        """The frozen blocks whose outputs are in the feature cache."""
        self.learners: tuple[str, ...] = ("",)
        if plan.blocks is not None:
            self.learners = "neck.", "attention.", "decoder.", "finish."
        if plan.blocks is not None and encoder.is_plain:
            frozen = encoder.tapped[-1] - plan.blocks
            self._cached_blocks = sorted(
                {frozen, *(block for block in encoder.tapped if block < frozen)}
            )
            self.learners += tuple(
                f"encoder.backbone.blocks.{frozen + 1 + n}." for n in range(plan.blocks)
            )

    def fill(self, on_progress: OnProgress) -> None:
        """Make every view, and cache it with the frozen blocks' outputs."""
        states = (
            frozen_states(self._network.encoder.eval(), self._cached_blocks)
            if self._cached_blocks
            else None
        )

        def make(place: int) -> list[Tensor]:
            number, repeat = self._views[place]
            picture, mask, origins = self._view(self._examples[number], repeat)
            cached = [state[0] for state in states(picture[None])] if states else []
            return [torch.tensor([number]), origins, picture, mask, *cached]

        self._features.fill(
            make, Stage.ENCODING.value, lambda p: on_progress(Stage.ENCODING.label(p))
        )

    def batches(self, steps: range) -> Iterator[list[Tensor]]:
        for step in steps:
            rows = self._features.draw(step, self._plan.batch_size, self._plan.seed)
            yield stacked(
                [
                    [*self._patch_targets(int(n), origins, rest[1]), *rest]
                    for n, origins, *rest in rows
                ]
            )

    def loss(self, network: Mast, batch: list[Tensor]) -> Tensor:
        label_weights, common, polyp, classes, confidence, pictures, masks, *cached = batch
        encoder = network.encoder
        if self._cached_blocks:
            states = dict(
                zip(self._cached_blocks, (state.float() for state in cached), strict=True)
            )
            later = [block for block in encoder.tapped if block not in states]
            rest = encoder.states_after(
                states[self._cached_blocks[-1]], self._cached_blocks[-1], later
            )
            states |= zip(later, rest, strict=True)
            taps = [encoder.as_tap(states[block]) for block in encoder.tapped]
        else:
            taps = encoder(pictures)
        levels = network.neck(taps)
        outputs = network.decode(levels, levels[-1])[0]
        small, weights = halved(masks)
        label_weights = F.interpolate(
            label_weights.view(-1, 1, self._grid, self._grid), small.shape[2:], mode="bilinear"
        )
        terms = {"segmentation": structure_loss(outputs, small, weights * label_weights)}
        if network.finish is not None:
            maps = network.refinement_tokens(taps), levels[0], outputs[-1]
            terms["segmentation"] += refinement_loss(
                network.finish, *maps, pictures, masks, label_weights
            )
        if self._uniam is not None:
            flat = (part.flatten() for part in (common, polyp, classes, confidence))
            terms |= self._alignment(taps[-1].flatten(2).mT.flatten(0, 1), *flat)
        self.terms = {name: term.item() for name, term in terms.items()}
        return torch.stack(
            [_LOSS_WEIGHTS.get(name, 1) * term for name, term in terms.items()]
        ).sum()

    def _alignment(
        self, features: Tensor, common: Tensor, polyp: Tensor, classes: Tensor, confidence: Tensor
    ) -> dict[str, Tensor]:
        assert self._uniam is not None
        (known, patches), device, terms = self._uniam, features.device, {}
        features = unit(features, known.output_centre.to(device))
        class_weights = patches.class_weights.to(device)
        if "adversarial" not in self._plan.without:
            source = known.samples.to(device), class_weights[known.sample_classes.to(device)]
            terms["adversarial"] = losses.adversarial(self.critic, features, common, *source)
        if "contrastive" not in self._plan.without:
            prototypes = known.outputs.to(device), known.is_polyp.to(device), class_weights
            terms["contrastive"] = losses.contrastive(features, polyp, common, *prototypes)
        if "separation" not in self._plan.without:
            some = np.s_[::_SEPARATE_ONE_PATCH_IN]
            terms["separation"] = losses.separation(features[some], classes[some], confidence[some])
        return terms

    def _is_usable(self, number: int) -> bool:
        one = self._examples[number]
        if one.role != "learn" or one.basis == "unsure":
            return False
        if one.is_checked or self._uniam is None or not self._rejecting:
            return True
        return float((self._uniam[1].commonness[number] < 1).float().mean()) < _MAX_UNKNOWN_SHARE

    def _patch_targets(self, number: int, origins: Tensor, mask: Tensor) -> list[Tensor]:
        """Five tensors (N,): label weight, w_t, is polyp, target class, and its confidence."""
        polyp = F.adaptive_avg_pool2d(mask / 255, self._grid).flatten() > 0.5
        ones = torch.ones(len(origins))
        if self._uniam is None or self._examples[number].is_checked:
            return [ones, 0 * ones, polyp, origins, 0 * ones]
        commonness, weights, classes, confidence = (t[number][origins] for t in self._uniam[1][:4])
        inside, unknown = origins >= 0, (commonness < 1) & self._rejecting
        label_weights = torch.where(inside, weights * ~(unknown & polyp), 1)
        return [label_weights, weights * inside * ~unknown, polyp, classes, confidence * inside]

    def _view(self, example: Example, repeat: int) -> tuple[Tensor, Tensor, Tensor]:
        """A picture, its mask, and for each patch the frame's patch that it shows, or -1."""
        seed = int(digest(example.recording_key, example.frame), 16)
        rng, side = default_rng([self._plan.seed, seed, repeat]), len(example.mask)
        # Coordinates are extra planes of the mask, so that augmentation moves them too.
        down, across = (np.mgrid[:side, :side] + 0.5) * self._grid / side
        planes = np.dstack([example.mask, down, across, np.ones_like(down)]).astype(np.float32)
        view = View(example.picture, planes)
        share = _CHECKED_EMPTY_CROP_SHARE if example.is_checked else _PSEUDO_EMPTY_CROP_SHARE
        empty = rng.random() < share and augment.close_up(view, rng, on_polyp=False)
        view = augment.degrade(augment.recolour(empty or Pose.random(rng).apply(view), rng), rng)
        if rng.random() < 0.15:
            view = augment.smear(view, rng)
        centres = ((np.arange(self._grid) + 0.5) * side / self._grid).astype(int)
        _, row, column, inside = view.mask[centres][:, centres].reshape(-1, 4).T
        origins = np.where(inside > 0.999, row.astype(int) * self._grid + column.astype(int), -1)
        mask = (255 * view.mask[None, ..., 0]).round().astype(np.uint8)
        return torch.tensor(view.picture), torch.tensor(mask), torch.tensor(origins)

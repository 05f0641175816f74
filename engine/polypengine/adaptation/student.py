"""What adaptation and fine-tuning minimise, on augmented views of the pool."""

from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path

import numpy as np
import torch
from numpy.random import default_rng
from torch import Tensor
from torch.nn import functional as F

from polypengine.adaptation.patches import Patches
from polypengine.adaptation.plan import ENCODING, Plan
from polypengine.adaptation.pool import Example
from polypengine.adaptation.sources import digest
from polypengine.errors import UserError
from polypengine.mast.loss import halved, structure_loss
from polypengine.mast.network import Mast
from polypengine.progress import OnProgress
from polypengine.training import augment
from polypengine.training.augment import Pose, View
from polypengine.training.frozen import FeatureCache, frozen_states, stacked
from polypengine.training.objectives import refinement_loss
from polypengine.uniam import losses
from polypengine.uniam.dictionary import Dictionary
from polypengine.uniam.views import unit

_TERMS = {"adversarial": 0.1, "contrastive": 0.1, "separation": 0.05}
_CHECKED_TURNS = 3
"""A checked frame is seen so many times as often as a pseudo-labelled one."""
_EMPTY_CROPS = (0.1, 1 / 3)
"""The share of views that are cut to hold no polyp, which keeps false alarms down. It is lower for
a pseudo-labelled frame than for a checked one, since its rest may hold a polyp that was missed."""
_UNKNOWN_FRAME = 0.3
"""A frame with more unknown patches than this share is not learnt from."""
_SEPARATED = 7
"""One patch in so many takes part in separation, whose cost is quadratic."""


class Student:
    """An `Objective`. Without ``uniam`` it learns from the masks alone."""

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
        teachers = [number for number in range(len(examples)) if self._teaches(number)]
        teachers.sort(key=lambda number: digest(examples[number].source, examples[number].frame))
        turns = (
            (number, turn)
            for turn in range(_CHECKED_TURNS * plan.views)
            for number in teachers
            if examples[number].real or turn % _CHECKED_TURNS == 0
        )
        self._turns = list(islice(turns, plan.views))
        if not any(examples[number].mask.any() for number, _ in self._turns):
            raise UserError(
                "every polyp that was found is held out for the comparison, or looks unfamiliar; "
                "add another recording that shows one, or outline one in a few frames"
            )
        self._features = FeatureCache(folder, len(self._turns))
        self.checked_share = float(np.mean([examples[number].real for number, _ in self._turns]))
        self.critic = losses.make_critic(encoder.channels[-1]).to(encoder.mean.device)
        self.terms: dict[str, float] = {}
        """The parts of the last loss."""
        self._kept: list[int] = []
        """The frozen blocks whose states are on the shelf."""
        self.learners: tuple[str, ...] = ("",)
        if plan.blocks is not None:
            self.learners = "neck.", "attention.", "decoder.", "finish."
        if plan.blocks is not None and encoder.is_plain:
            frozen = encoder.tapped[-1] - plan.blocks
            self._kept = sorted({frozen, *(block for block in encoder.tapped if block < frozen)})
            self.learners += tuple(
                f"encoder.backbone.blocks.{frozen + 1 + n}." for n in range(plan.blocks)
            )

    def fill(self, on_progress: OnProgress) -> None:
        states = frozen_states(self._network.encoder.eval(), self._kept) if self._kept else None

        def make(place: int) -> list[Tensor]:
            number, turn = self._turns[place]
            picture, mask, origins = self._view(self._examples[number], turn)
            kept = [state[0] for state in states(picture[None])] if states else []
            return [torch.tensor([number]), origins, picture, mask, *kept]

        self._features.fill(make, ENCODING, on_progress)

    def batches(self, steps: range) -> Iterator[list[Tensor]]:
        for step in steps:
            rows = self._features.draw(step, self._plan.batch_size, self._plan.seed)
            yield stacked(
                [[*self._marks(int(n), origins, rest[1]), *rest] for n, origins, *rest in rows]
            )

    def loss(self, network: Mast, batch: list[Tensor]) -> Tensor:
        trust, common, polyp, classes, sureness, pictures, masks, *kept = batch
        encoder = network.encoder
        if self._kept:
            states = dict(zip(self._kept, (state.float() for state in kept), strict=True))
            later = [block for block in encoder.tapped if block not in states]
            rest = encoder.states_after(states[self._kept[-1]], self._kept[-1], later)
            states |= zip(later, rest, strict=True)
            taps = [encoder.as_tap(states[block]) for block in encoder.tapped]
        else:
            taps = encoder(pictures)
        levels = network.neck(taps)
        outputs = network.decode(levels, levels[-1])[0]
        small, weights = halved(masks)
        trust = F.interpolate(
            trust.view(-1, 1, self._grid, self._grid), small.shape[2:], mode="bilinear"
        )
        terms = {"segmentation": structure_loss(outputs, small, weights * trust)}
        if network.finish is not None:
            maps = network.refinement_tokens(taps), levels[0], outputs[-1]
            terms["segmentation"] += refinement_loss(network.finish, *maps, pictures, masks, trust)
        if self._uniam is not None:
            flat = (part.flatten() for part in (common, polyp, classes, sureness))
            terms |= self._alignment(taps[-1].flatten(2).mT.flatten(0, 1), *flat)
        self.terms = {name: term.item() for name, term in terms.items()}
        return torch.stack([_TERMS.get(name, 1) * term for name, term in terms.items()]).sum()

    def _alignment(
        self, features: Tensor, common: Tensor, polyp: Tensor, classes: Tensor, sureness: Tensor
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
            some = np.s_[::_SEPARATED]
            terms["separation"] = losses.separation(features[some], classes[some], sureness[some])
        return terms

    def _teaches(self, number: int) -> bool:
        one = self._examples[number]
        if one.role != "learn" or one.basis == "unsure":
            return False
        if one.real or self._uniam is None or not self._rejecting:
            return True
        return float((self._uniam[1].commonness[number] < 1).float().mean()) < _UNKNOWN_FRAME

    def _marks(self, number: int, origins: Tensor, mask: Tensor) -> list[Tensor]:
        """For each patch of a view: its label's weight, w_t, its side, its class and sureness."""
        polyp = F.adaptive_avg_pool2d(mask / 255, self._grid).flatten() > 0.5
        ones = torch.ones(len(origins))
        if self._uniam is None or self._examples[number].real:
            return [ones, 0 * ones, polyp, origins, 0 * ones]
        commonness, weights, classes, sureness = (t[number][origins] for t in self._uniam[1][:4])
        inside, unknown = origins >= 0, (commonness < 1) & self._rejecting
        trust = torch.where(inside, weights * ~(unknown & polyp), 1)
        return [trust, weights * inside * ~unknown, polyp, classes, sureness * inside]

    def _view(self, example: Example, turn: int) -> tuple[Tensor, Tensor, Tensor]:
        """A picture, its mask, and for each patch the frame's patch that it shows, or -1."""
        seed = int(digest(example.source, example.frame), 16)
        rng, side = default_rng([self._plan.seed, seed, turn]), len(example.mask)
        # The coordinates travel with the mask, through whatever is done to the picture.
        down, across = (np.mgrid[:side, :side] + 0.5) * self._grid / side
        planes = np.dstack([example.mask, down, across, np.ones_like(down)]).astype(np.float32)
        view = View(example.picture, planes)
        empty = rng.random() < _EMPTY_CROPS[example.real] and augment.close_up(
            view, rng, on_polyp=False
        )
        view = augment.degrade(augment.recolour(empty or Pose.random(rng).apply(view), rng), rng)
        if rng.random() < 0.15:
            view = augment.smear(view, rng)
        centres = ((np.arange(self._grid) + 0.5) * side / self._grid).astype(int)
        _, row, column, inside = view.mask[centres][:, centres].reshape(-1, 4).T
        origins = np.where(inside > 0.999, row.astype(int) * self._grid + column.astype(int), -1)
        mask = (255 * view.mask[None, ..., 0]).round().astype(np.uint8)
        return torch.tensor(view.picture), torch.tensor(mask), torch.tensor(origins)

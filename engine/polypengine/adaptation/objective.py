"""The loss that adaptation and fine-tuning minimise, on augmented views of the pool."""

from collections.abc import Iterator, Sequence
from itertools import count, islice
from pathlib import Path

import numpy as np
import torch
from numpy.random import default_rng
from torch import Tensor
from torch.nn import functional as F

from polypengine.adaptation.patches import MAX_UNKNOWN_SHARE, Patches
from polypengine.adaptation.plan import AdaptStage, Plan
from polypengine.adaptation.pool import Example
from polypengine.adaptation.recordings import digest
from polypengine.errors import UserError
from polypengine.mast.loss import halved, structure_loss
from polypengine.mast.network import Mast
from polypengine.mast.split import SplitModel
from polypengine.models.reference_set import ReferenceSet, blank_pictures
from polypengine.progress import OnProgress
from polypengine.training import augment
from polypengine.training.augment import Pose, View
from polypengine.training.feature_cache import FeatureCache, stacked
from polypengine.training.objectives import refinement_loss
from polypengine.uniam import losses
from polypengine.uniam.dictionary import Dictionary
from polypengine.uniam.views import unit

_LOSS_WEIGHTS = {"adversarial": 0.1, "contrastive": 0.1, "separation": 0.05, "rehearsal": 2.0}
_VIEWS_PER_CHECKED_FRAME = 3
"""A checked frame gets this many views for each view of a pseudo-labelled one."""
_FEW_CHECKED_VIEWS = 12
"""When few frames are checked, each gets up to this many views, and together up to half of all."""
_EMPTY_CROP_SHARE = 1 / 3
"""The share of a checked frame's views that are cropped to hold no polyp, against false alarms."""
_ANCHOR_LOGIT_LIMIT = 6.0
"""Beyond this a presence logit may drift, because no decision depends on it."""
_SEPARATE_ONE_PATCH_IN = 7
"""The separation loss uses only some patches, because its cost is quadratic."""


class AdaptationObjective:
    """The batches and the loss for `fit`. Without ``uniam``, only the masks are learnt."""

    def __init__(
        self,
        model: SplitModel,
        examples: Sequence[Example],
        uniam: tuple[Dictionary, Patches] | None,
        reference: ReferenceSet | None,
        plan: Plan,
        folder: Path,
    ) -> None:
        self._model, self._examples, self._uniam, self._plan = model, examples, uniam, plan
        network, encoder = model.network, model.network.encoder
        self._reference = reference if plan.rehearsal else None
        self._anchors: dict[int, tuple[Tensor, Tensor]] = {}
        """For each rehearsed view, the logits and the presence from before training."""
        self._grid = 2 * network.settings.input_size // encoder.stride
        self._rejecting = uniam is not None and "rejection" not in plan.without
        usable = [number for number in range(len(examples)) if self._is_usable(number)]
        usable.sort(
            key=lambda number: digest(examples[number].recording_key, examples[number].frame)
        )
        checked = [number for number in usable if examples[number].is_checked]
        self._views = _views(checked, [n for n in usable if n not in checked], plan.views)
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
        self.learners: tuple[str, ...] = ("",)
        if plan.blocks is not None:
            self.learners = "neck.", "attention.", "decoder.", "finish."
        if model.kept_blocks:
            later = range(model.kept_blocks[-1] + 1, encoder.tapped[-1] + 1)
            self.learners += tuple(f"encoder.backbone.blocks.{block}." for block in later)

    def fill(self, on_progress: OnProgress) -> None:
        """Make every view, and cache it with the frozen blocks' outputs. Call this before `fit`."""

        def make(place: int) -> list[Tensor]:
            number, repeat = self._views[place]
            picture, mask, origins = self._view(self._examples[number], repeat)
            cached = [state[0] for state in self._model.states(picture[None])]
            return [torch.tensor([number]), origins, picture, mask, *cached]

        self._features.fill(
            make, AdaptStage.ENCODING.value, lambda p: on_progress(AdaptStage.ENCODING.label(p))
        )
        if self._reference is not None:
            blank = blank_pictures(1, self._model.network.settings.input_size)
            for view in {
                view for step in range(self._plan.steps) for view in self._rehearsed(step)
            }:
                logits, presence = self._model.predict(blank, self._reference.states([view]))
                self._anchors[view] = logits, presence[0]

    def batches(self, steps: range) -> Iterator[list[Tensor]]:
        """Each row has a flag for a rehearsed view and its two anchors, and then the rest."""
        for step in steps:
            drawn = self._features.draw(step, self._plan.batch_size, self._plan.seed)
            own = [[*self._patch_targets(int(n), at, rest[1]), *rest] for n, at, *rest in drawn]
            rehearsed = [self._rehearsal_row(view, own[0]) for view in self._rehearsed(step)]
            unused = map(torch.zeros_like, rehearsed[0][1:3] if rehearsed else torch.zeros(2))
            first = [torch.tensor(False), *unused]
            yield stacked([*([*first, *row] for row in own), *rehearsed])

    def loss(self, network: Mast, batch: list[Tensor]) -> Tensor:
        rehearsed, old_logits, old_presence, *rest = batch
        if network.finish is not None:
            network.finish.eval()  # dropout would pull the presence score away from its anchors
        terms: dict[str, Tensor] = {}
        # Each term is weighted by its share of the rows, so that a split batch gives the same sum.
        if not rehearsed.all():
            own = self._own_terms(network, [part[~rehearsed] for part in rest])
            terms |= {name: term * (~rehearsed).float().mean() for name, term in own.items()}
        if rehearsed.any():
            pictures, _, *states = (part[rehearsed] for part in rest[5:])
            anchors = old_logits[rehearsed], old_presence[rehearsed]
            drift = _drift(*self._model.outputs(pictures, states), *anchors)
            terms["rehearsal"] = drift * rehearsed.float().mean()
        self.terms = {name: term.item() for name, term in terms.items()}
        return torch.stack(
            [_LOSS_WEIGHTS.get(name, 1) * term for name, term in terms.items()]
        ).sum()

    def _rehearsed(self, step: int) -> list[int]:
        if self._reference is None:
            return []
        views, size = self._reference.rehearsed, self._plan.rehearsal
        order = default_rng([self._plan.seed, 7]).permutation(views)
        return [int(order[place % len(views)]) for place in range(step * size, (step + 1) * size)]

    def _rehearsal_row(self, view: int, like: Sequence[Tensor]) -> list[Tensor]:
        assert self._reference is not None
        *targets, picture, mask = map(torch.zeros_like, like[:7])
        states = [state[0].half() for state in self._reference.states([view])]
        blank = blank_pictures(1, len(picture))[0]
        return [torch.tensor(True), *self._anchors[view], *targets, blank, mask, *states]

    def _own_terms(self, network: Mast, batch: list[Tensor]) -> dict[str, Tensor]:
        label_weights, common, polyp, classes, confidence, pictures, masks, *cached = batch
        taps = self._model.taps(pictures, cached)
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
        return terms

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
        return float((self._uniam[1].commonness[number] < 1).float().mean()) < MAX_UNKNOWN_SHARE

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
        # A pseudo-label may have missed part of the polyp, so the rest is not taught as empty.
        cropped = rng.random() < _EMPTY_CROP_SHARE and example.is_checked
        empty = cropped and augment.close_up(view, rng, on_polyp=False)
        view = augment.degrade(augment.recolour(empty or Pose.random(rng).apply(view), rng), rng)
        if rng.random() < 0.15:
            view = augment.smear(view, rng)
        centres = ((np.arange(self._grid) + 0.5) * side / self._grid).astype(int)
        _, row, column, inside = view.mask[centres][:, centres].reshape(-1, 4).T
        origins = np.where(inside > 0.999, row.astype(int) * self._grid + column.astype(int), -1)
        mask = (255 * view.mask[None, ..., 0]).round().astype(np.uint8)
        return torch.tensor(view.picture), torch.tensor(mask), torch.tensor(origins)


def _views(checked: Sequence[int], others: Sequence[int], total: int) -> list[tuple[int, int]]:
    """Which examples the views show, each with the number of its earlier views."""
    weight = _VIEWS_PER_CHECKED_FRAME * len(checked)
    of_checked = max(
        total * weight // max(1, weight + len(others)),
        min(_FEW_CHECKED_VIEWS * len(checked), total // 2),
    )
    return [
        view
        for numbers, size in ((checked, of_checked), (others, total - of_checked))
        if numbers
        for view in islice(((number, repeat) for repeat in count() for number in numbers), size)
    ]


def _drift(logits: Tensor, presence: Tensor, old_logits: Tensor, old_presence: Tensor) -> Tensor:
    """How far the masks (B, 1, h, w) and presence logits (B,) are from what they were."""
    new, old = logits.float().sigmoid(), old_logits.sigmoid()
    areas = (new + old).sum((1, 2, 3)).detach() + 0.01 * old[0].numel()
    masks = ((new - old).square().sum((1, 2, 3)) / areas).mean()
    limit = _ANCHOR_LOGIT_LIMIT
    scores = F.smooth_l1_loss(
        presence.float().clamp(-limit, limit), old_presence.clamp(-limit, limit)
    )
    return 10 * masks + scores / 4

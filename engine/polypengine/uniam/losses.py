"""The alignment and separation losses, on centred unit features (N, C) of target patches."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

_TEMPERATURE = 0.1
_MIN_CLASS_WEIGHT = 0.1
"""A background class with a lower weight than this is taken to be absent from the target."""


def make_critic(channels: int) -> nn.Module:
    return nn.Sequential(nn.Linear(channels, 128), nn.ReLU(), nn.Linear(128, 1))


def adversarial(
    critic: nn.Module, target: Tensor, weights: Tensor, source: Tensor, source_weights: Tensor
) -> Tensor:
    """The critic learns to tell the domains apart; the features get the reversed gradient."""
    scale = target.shape[1] ** 0.5
    reversed_target = 2 * target.detach() - target
    is_target = F.softplus(critic(scale * reversed_target).float()[:, 0])
    is_source = F.softplus(-critic(scale * source).float()[:, 0])
    return _mean(is_target, weights) + _mean(is_source, source_weights)


def contrastive(
    target: Tensor,
    polyp: Tensor,
    weights: Tensor,
    prototypes: Tensor,
    is_polyp: Tensor,
    class_weights: Tensor,
) -> Tensor:
    """Pulls each patch to the source prototypes with its own label, polyp or background."""
    kept = is_polyp | (
        class_weights >= min(_MIN_CLASS_WEIGHT, float(class_weights[~is_polyp].max()))
    )
    logits = (target @ prototypes[kept].T).float() / _TEMPERATURE
    own = logits.masked_fill(polyp[:, None] != is_polyp[kept], -torch.inf)
    losses = logits.logsumexp(1) - own.logsumexp(1)
    # Polyp patches are few, so the two labels are weighted equally.
    return (_mean(losses, weights * polyp) + _mean(losses, weights * ~polyp)) / 2


def separation(target: Tensor, classes: Tensor, confidence: Tensor) -> Tensor:
    """Pulls together patches of the same target class, and pushes the classes apart."""
    others = ~torch.eye(len(target), dtype=torch.bool, device=target.device)
    logits = ((target @ target.T).float() / _TEMPERATURE).masked_fill(~others, -1e4)
    partners = (classes[:, None] == classes) * others * confidence
    losses = -(logits.log_softmax(1) * partners).sum(1) / partners.sum(1).clamp(min=1e-6)
    return _mean(losses, confidence * (partners.sum(1) > 0))


def _mean(values: Tensor, weights: Tensor) -> Tensor:
    return (values * weights).sum() / weights.sum().clamp(min=1e-6)

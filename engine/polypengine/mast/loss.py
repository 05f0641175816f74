"""Equation 10: weighted cross-entropy plus weighted IoU, summed over the supervised outputs."""

import torch
from torch import Tensor
from torch.nn import functional as F

_WINDOW = 31


def edge_weights(masks: Tensor, window: int = _WINDOW) -> Tensor:
    """1 + 5 |31x31 mean of the mask - mask|, for masks (B, 1, H, W)."""
    mean = F.avg_pool2d(masks, (window, 1), stride=1, padding=(window // 2, 0))
    mean = F.avg_pool2d(mean, (1, window), stride=1, padding=(0, window // 2))
    return 1 + 5 * (mean - masks).abs()


def structure_loss(outputs: list[Tensor], masks: Tensor, weights: Tensor | None = None) -> Tensor:
    """The batch's mean loss, for logit maps (B, 1, h, w) and masks (B, 1, H, W) in 0..1."""
    weights = edge_weights(masks) if weights is None else weights
    pixels = (1, 2, 3)
    losses = []
    for output in outputs:
        logits = F.interpolate(output.float(), size=masks.shape[-2:], mode="bilinear")
        entropy = F.binary_cross_entropy_with_logits(logits, masks, weights, reduction="none")
        weighted = logits.sigmoid() * weights
        overlap = (weighted * masks).sum(pixels)
        union = weighted.sum(pixels) + (masks * weights).sum(pixels) - overlap
        mean_entropy = entropy.sum(pixels) / weights.sum(pixels).clamp(min=1)
        losses.append(mean_entropy + 1 - (overlap + 1) / (union + 1))
    return torch.stack(losses).sum(0).mean()


def halved(masks: Tensor) -> tuple[Tensor, Tensor]:
    """uint8 masks (B, 1, S, S) to half-size masks in 0..1 and their edge weights, for speed."""
    small = F.avg_pool2d(masks / 255, 2)
    return small, edge_weights(small, _WINDOW // 2)

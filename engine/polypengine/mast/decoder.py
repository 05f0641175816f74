"""The decoder: a coarse map by neighbour connection, refined by three reversal stages."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from polypengine.mast.texture import CHANNELS, conv_norm


def resample(maps: Tensor, like: Tensor) -> Tensor:
    """Resize (B, C, h, w) to the size of ``like``. One size is a multiple of the other."""
    if maps.shape[-1] > like.shape[-1]:
        return F.avg_pool2d(maps, int(maps.shape[-1]) // int(like.shape[-1]))
    return F.interpolate(maps, size=like.shape[-2:], mode="bilinear", align_corners=False)


class NeighbourConnection(nn.Module):
    """Gates each level by those above it, and merges them from deep to fine."""

    def __init__(self) -> None:
        super().__init__()
        self.deep_gate = conv_norm(CHANNELS, CHANNELS, 3)
        self.middle_gate = conv_norm(CHANNELS, CHANNELS, 3)
        self.gated_middle_gate = conv_norm(CHANNELS, CHANNELS, 3)
        self.lift_deep = conv_norm(CHANNELS, CHANNELS, 3)
        self.merge_middle = conv_norm(2 * CHANNELS, 2 * CHANNELS, 3)
        self.lift_middle = conv_norm(2 * CHANNELS, CHANNELS, 3)
        self.merge_fine = conv_norm(2 * CHANNELS, 2 * CHANNELS, 3)
        self.score = nn.Sequential(nn.ReLU(), nn.Conv2d(2 * CHANNELS, 1, 1))

    def forward(self, fine: Tensor, middle: Tensor, deep: Tensor) -> Tensor:
        """Three levels to logits (B, 1, 4n, 4n)."""
        deep = resample(deep, middle)
        gated_middle = middle * self.deep_gate(deep)
        gated_fine = (
            fine
            * self.middle_gate(resample(middle, fine))
            * self.gated_middle_gate(resample(gated_middle, fine))
        )
        merged = self.merge_middle(torch.cat([gated_middle, self.lift_deep(deep)], dim=1))
        lifted = self.lift_middle(resample(merged, fine))
        logits: Tensor = self.score(self.merge_fine(torch.cat([gated_fine, lifted], dim=1)))
        return logits


class GroupReversal(nn.Module):
    """A residual block that inserts the guide map after each group of feature channels."""

    def __init__(self, groups: int) -> None:
        super().__init__()
        self.groups = groups
        self.refine = nn.Conv2d(CHANNELS + groups, CHANNELS, 3, padding=1)
        self.score = nn.Conv2d(CHANNELS, 1, 3, padding=1)

    def forward(self, features: Tensor, guide: Tensor) -> tuple[Tensor, Tensor]:
        """Features (B, 32, h, w) and guide (B, 1, h, w) to refined ones of the same shapes."""
        guides = guide.unsqueeze(1).expand(-1, self.groups, -1, -1, -1)
        interleaved = torch.cat([features.unflatten(1, (self.groups, -1)), guides], dim=2)
        features = features + F.relu(self.refine(interleaved.flatten(1, 2)))
        return features, guide + self.score(features)


class ReversalStage(nn.Module):
    """Reverse attention: predicts a correction to the logits, guided by their background."""

    def __init__(self) -> None:
        super().__init__()
        self.blocks = nn.ModuleList(GroupReversal(groups) for groups in (1, 4, 32))

    def forward(self, features: Tensor, logits: Tensor) -> Tensor:
        """A level (B, 32, h, w) and logits of any size to logits (B, 1, h, w)."""
        logits = resample(logits, features)
        guide = 1 - logits.sigmoid()
        for block in self.blocks:
            features, guide = block(features, guide)
        return logits + guide


class Decoder(nn.Module):
    """Turns the three levels into a coarse logit map and three refinements of it."""

    def __init__(self) -> None:
        super().__init__()
        self.coarse = NeighbourConnection()
        self.stages = nn.ModuleList(ReversalStage() for _ in range(3))

    def forward(self, fine: Tensor, middle: Tensor, deep: Tensor) -> list[Tensor]:
        """The four supervised logit maps (B, 1, h, w). The last is the prediction."""
        outputs = [self.coarse(fine, middle, deep)]
        for stage, level in zip(self.stages, (deep, middle, fine), strict=True):
            outputs.append(stage(level, outputs[-1]))
        return outputs

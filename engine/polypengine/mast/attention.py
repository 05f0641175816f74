"""Mixture attention: Algorithm 1 of the MAST paper, over spatial patches."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from polypengine.mast.texture import CHANNELS

EMBEDDING = 64


class Attention(NamedTuple):
    """Softmaxed blocks of A, each (B, N, N). Row q says where patch q looks, and sums to 1."""

    within: Tensor
    """From this frame's patches to this frame's."""
    outward: Tensor
    """From this frame's patches to the other frame's."""
    inward: Tensor
    """From the other frame's patches to this frame's."""


class MixtureAttention(nn.Module):
    """Mixes a frame's self-attention with its attention to another frame.

    The algorithm is symmetric, so this computes one frame's half. Swap the inputs for the other.
    """

    def __init__(self, side: int, mutual_weight: float) -> None:
        super().__init__()
        self.mutual_weight = mutual_weight
        self.project = nn.Conv2d(CHANNELS, EMBEDDING, 3, padding=1)
        self.position = nn.Parameter(0.02 * torch.randn(side * side, EMBEDDING))
        self.norm = nn.LayerNorm(EMBEDDING)
        self.project_back = nn.Conv2d(EMBEDDING, CHANNELS, 1)

    def embed(self, deep: Tensor) -> Tensor:
        """(B, 32, n, n) to Eᵀ: (B, N, 64), one row for each patch."""
        embedded: Tensor = self.norm(self.project(deep).flatten(2).transpose(1, 2) + self.position)
        return embedded

    def mix(self, own: Tensor, other: Tensor) -> tuple[Tensor, Attention]:
        """Equations 5 to 9: two embeddings (B, N, 64) to Zᵀ (B, N, 64) for the first."""
        scale = EMBEDDING**-0.5
        mutual = own @ other.transpose(1, 2) * scale
        blocks = Attention(
            within=(own @ own.transpose(1, 2) * scale).softmax(-1),
            outward=mutual.softmax(-1),
            inward=mutual.transpose(1, 2).softmax(-1),
        )
        weight = self.mutual_weight
        return weight * (blocks.outward @ other) + (1 - weight) * (blocks.within @ own), blocks

    def forward(self, deep: Tensor, other_deep: Tensor) -> tuple[Tensor, Attention]:
        """Refine a deep level (B, 32, n, n) by itself and by the other frame's."""
        mixed, blocks = self.mix(self.embed(deep), self.embed(other_deep))
        return deep + self.project_back(mixed.transpose(1, 2).unflatten(2, deep.shape[2:])), blocks

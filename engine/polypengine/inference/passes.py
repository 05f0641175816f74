"""The model as two functions of tensors alone, which every back end runs, and what they give."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol

import torch
from torch import Tensor, nn

from polypengine.arrays import Picture
from polypengine.mast.decoder import resample
from polypengine.mast.network import Mast


class Output(NamedTuple):
    """One frame's results, in float32 on the CPU."""

    square: Tensor
    """uint8 (S, S, 3): what the model saw."""
    deep: Tensor
    """(32, n, n): what a later frame needs of this one."""
    plain: Tensor
    """(h, w): the decoder's logits."""
    logits: Tensor
    """The final logits, which are finer in a model with `RefinementHead`."""
    presence: Tensor
    attention: Tensor
    """(3, N, N): the blocks of `Attention`; N is 0 with attention off."""
    tokens: Tensor | None
    """The encoder's three taps side by side, (m, m, C), if they were asked for."""


class Backend(Protocol):
    @property
    def batch_size(self) -> int:
        """How many frames at once keep the device busy."""

    def run(
        self, crops: Sequence[Picture], others: Sequence[Tensor | int], tokens: bool
    ) -> list[Output]:
        """Each crop's reference is an earlier `Output.deep`, or the crop at that place."""


class NeckPass(nn.Module):
    """From a plain ViT's three states to its three taps and three levels."""

    def __init__(self, network: Mast) -> None:
        super().__init__()
        self.network = network

    def forward(self, *states: Tensor) -> tuple[Tensor, ...]:
        taps = [self.network.encoder.as_tap(state) for state in states]
        return *taps, *self.network.neck(taps)


class HeadPass(nn.Module):
    """From squares, the references' deep levels, taps and levels to the middle of `Output`."""

    def __init__(self, network: Mast) -> None:
        super().__init__()
        self.network = network

    def forward(self, squares: Tensor, others: Tensor, *maps: Tensor) -> tuple[Tensor, ...]:
        taps, levels = list(maps[:3]), list(maps[3:])
        outputs, blocks = self.network.decode(levels, others)
        logits, presence = self.network.refine(outputs[-1], taps, levels[0], squares)
        attention = torch.stack(blocks, 1) if blocks else logits.new_zeros(len(logits), 3, 0, 0)
        return outputs[-1][:, 0], logits[:, 0], presence, attention


def joined_tokens(taps: Sequence[Tensor]) -> Tensor:
    """Three maps (B, C, h, w) to (B, m, m, 3C), at the middle one's size."""
    size = taps[1].shape
    alike = [tap if tap.shape[2:] == size[2:] else resample(tap, taps[1]) for tap in taps]
    return torch.cat([tap.permute(0, 2, 3, 1) for tap in alike], dim=3)

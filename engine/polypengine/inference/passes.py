"""What the back ends share: their interface, their output, and the model after its encoder."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol

import torch
from torch import Tensor, nn

from polypengine.arrays import Picture
from polypengine.mast.decoder import resample
from polypengine.mast.int8 import convertible
from polypengine.mast.network import Mast

_SCREEN_SCALE = 0.5


class Output(NamedTuple):
    """One frame's results, in float32 on the CPU."""

    square: Tensor
    """uint8 (S, S, 3): what the model saw."""
    deep: Tensor
    """(32, n, n): the deep level, which lets the frame serve as a reference."""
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
    """A way to run a model: ONNX Runtime on a CPU, or torch on any device."""

    @property
    def batch_size(self) -> int:
        """How many frames at once keep the device busy."""

    def run(
        self,
        crops: Sequence[Picture],
        others: Sequence[Tensor | int],
        tokens: bool,
        screen: bool = False,
    ) -> list[Output]:
        """Each crop's reference is an earlier `Output.deep`, or the crop at that place.

        With ``screen`` the encoder sees a picture of `screen_side`, which is about three times as
        quick. The outputs keep their shapes. A model that has no screen runs as usual.
        """


def can_screen(network: Mast) -> bool:
    """Whether the encoder is the kind of ViT whose weights also work on a smaller picture."""
    return convertible(network.encoder) and network.settings.shared_weights


def screen_side(side: int, patch: int) -> int:
    """The side of the screen's picture, in whole patches, for a model of this input size."""
    return patch * round(_SCREEN_SCALE * side / patch)


class NeckPass(nn.Module):
    """From a plain ViT's three states to its three taps and three levels."""

    def __init__(self, network: Mast) -> None:
        super().__init__()
        self.network = network

    def forward(self, *states: Tensor) -> tuple[Tensor, ...]:
        taps = [self.network.encoder.as_tap(state) for state in states]
        return *taps, *self.network.neck(taps)


class HeadPass(nn.Module):
    """From squares, the references' deep levels, taps and levels to `Output`'s results."""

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

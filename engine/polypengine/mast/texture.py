"""From the encoder's taps to three 32-channel levels, through texture-enhanced modules."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

CHANNELS = 32
_FINE_CHANNELS = 128


def conv_norm(
    inputs: int, outputs: int, kernel: int | tuple[int, int], dilation: int = 1
) -> nn.Module:
    """A size-keeping convolution with batch norm."""
    rows, columns = (kernel, kernel) if isinstance(kernel, int) else kernel
    # Padding in numbers: ONNX Runtime refuses "same" on a dilated convolution.
    padding = (rows // 2 * dilation, columns // 2 * dilation)
    return nn.Sequential(
        nn.Conv2d(inputs, outputs, (rows, columns), padding=padding, dilation=dilation, bias=False),
        nn.BatchNorm2d(outputs),
    )


class TextureModule(nn.Module):
    """TEM (equation 4): four branches with growing receptive fields, merged, plus a skip."""

    def __init__(self, inputs: int) -> None:
        super().__init__()
        wide = [
            nn.Sequential(
                conv_norm(inputs, CHANNELS, 1),
                conv_norm(CHANNELS, CHANNELS, (1, k)),
                conv_norm(CHANNELS, CHANNELS, (k, 1)),
                conv_norm(CHANNELS, CHANNELS, 3, dilation=k),
            )
            for k in (3, 5, 7)
        ]
        self.branches = nn.ModuleList([conv_norm(inputs, CHANNELS, 1), *wide])
        self.merge = conv_norm(4 * CHANNELS, CHANNELS, 3)
        self.skip = conv_norm(inputs, CHANNELS, 1)

    def forward(self, features: Tensor) -> Tensor:
        """(B, C, h, w) to (B, 32, h, w)."""
        merged = self.merge(torch.cat([branch(features) for branch in self.branches], dim=1))
        return F.relu(merged + self.skip(features))


class Neck(nn.Module):
    """Makes a pyramid of a plain ViT's taps, and passes each level through its TEM."""

    def __init__(self, channels: list[int], is_plain: bool) -> None:
        super().__init__()
        self.enlarge = None
        if is_plain:
            self.enlarge = nn.ConvTranspose2d(channels[0], _FINE_CHANNELS, 2, stride=2)
            channels = [_FINE_CHANNELS, *channels[1:]]
        self.textures = nn.ModuleList(TextureModule(count) for count in channels)

    def forward(self, taps: list[Tensor]) -> list[Tensor]:
        """Three taps to the fine, middle and deep levels: (B, 32, 4n, 4n) down to (B, 32, n, n)."""
        if self.enlarge is not None:
            early, middle, last = taps
            taps = [self.enlarge(early + last), middle + last, F.avg_pool2d(last, 2)]
        return [texture(tap) for texture, tap in zip(self.textures, taps, strict=True)]

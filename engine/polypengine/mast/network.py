"""MAST, assembled: a Siamese encoder, mixture attention and one decoder for both frames."""

import copy
from typing import NamedTuple

import torch
from torch import Tensor, nn

from polypengine.mast.attention import Attention, MixtureAttention
from polypengine.mast.decoder import Decoder
from polypengine.mast.encoder import Encoder
from polypengine.mast.refinement import RefinementHead
from polypengine.mast.settings import MastSettings
from polypengine.mast.texture import Neck


class Encoded(NamedTuple):
    """A frame, encoded for streaming."""

    levels: list[Tensor]
    """What its decoding needs: fine, middle and deep, each (B, 32, h, w)."""
    as_reference: Tensor
    """What a later frame needs of it: (B, 32, n, n)."""
    taps: list[Tensor]
    """The encoder's own maps, which give the tokens and feed the refinement head."""


class Mast(nn.Module):
    """The whole network. Training calls `forward`; inference `encode`, `decode` and `refine`."""

    def __init__(self, settings: MastSettings, *, pretrained: bool = False, drop_path: float = 0):
        super().__init__()
        self.settings = settings
        self.encoder = Encoder(
            settings.encoder, settings.input_size, pretrained=pretrained, drop_path=drop_path
        )
        self.neck = Neck(self.encoder.channels, self.encoder.is_plain)
        self.reference_encoder = None if settings.shared_weights else copy.deepcopy(self.encoder)
        self.reference_neck = None if settings.shared_weights else copy.deepcopy(self.neck)
        self.attention = None
        if settings.attention:
            side = settings.input_size // self.encoder.stride
            self.attention = MixtureAttention(side, settings.mutual_weight)
        self.decoder = Decoder()
        # Model files store the refinement head's weights under the name "finish".
        self.finish = RefinementHead(self.encoder.channels[1]) if settings.finish else None

    def encoders(self) -> list[Encoder]:
        return [self.encoder, *filter(None, [self.reference_encoder])]

    def forward(self, anchors: Tensor, references: Tensor) -> list[Tensor]:
        """Paired: two uint8 (B, S, S, 3) to four logit maps (2B, 1, h, w), anchors first."""
        if self.reference_encoder is None:
            return self.from_taps(self.encoder(torch.cat([anchors, references])))
        taps = zip(self.encoder(anchors), self.reference_encoder(references), strict=True)
        return self.from_taps([torch.cat(pair) for pair in taps])

    def from_taps(self, taps: list[Tensor]) -> list[Tensor]:
        """The paired pass after the encoder, for taps (2B, C, h, w) with the anchors first."""
        pairs = len(taps[0]) // 2
        if self.reference_neck is None:
            levels = self.neck(taps)
        else:
            anchors = self.neck([tap[:pairs] for tap in taps])
            references = self.reference_neck([tap[pairs:] for tap in taps])
            levels = [torch.cat(pair) for pair in zip(anchors, references, strict=True)]
        return self.decode(levels, levels[-1].roll(pairs, dims=0))[0]

    def encode(self, pictures: Tensor) -> Encoded:
        """Encode uint8 (B, S, S, 3) once, for use as an anchor now and as a reference later."""
        taps = self.encoder(pictures)
        levels = self.neck(taps)
        if self.reference_encoder is None or self.reference_neck is None:
            return Encoded(levels, levels[-1], taps)
        return Encoded(levels, self.reference_neck(self.reference_encoder(pictures))[-1], taps)

    def decode(self, levels: list[Tensor], other: Tensor) -> tuple[list[Tensor], Attention | None]:
        """A frame's four logit maps, given the other frame's deep level."""
        fine, middle, deep = levels
        blocks = None
        if self.attention is not None:
            deep, blocks = self.attention(deep, other)
        return self.decoder(fine, middle, deep), blocks

    def refinement_tokens(self, taps: list[Tensor]) -> Tensor:
        """What `RefinementHead` takes from the encoder."""
        return taps[0] + taps[2] if self.encoder.is_plain else taps[1]

    def refine(
        self, logits: Tensor, taps: list[Tensor], fine: Tensor, pictures: Tensor
    ) -> tuple[Tensor, Tensor]:
        """The final logits and the presence logit. With no refinement head, that is their peak."""
        if self.finish is None:
            return logits, logits.amax((1, 2, 3))
        finer, presence = self.finish(self.refinement_tokens(taps), fine, logits, pictures)
        return finer, presence

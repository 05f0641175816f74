"""Our addition after MAST's decoder: finer edges, and a score for whether a polyp is there."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from polypengine.mast.texture import CHANNELS

_WIDTH = 16
_RANKED_SHARES = (0.001, 0.004, 0.016, 0.064)
"""`PresenceHead` is given the logit that each of these shares of the map exceeds."""


class EdgeHead(nn.Module):
    """Doubles the logit map's resolution, using the encoder's tokens and the picture."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.tokens = nn.Conv2d(channels, 8 * 16, 1)
        self.fine = nn.Conv2d(CHANNELS, 7, 1)
        self.stem = nn.Sequential(
            nn.Conv2d(3, _WIDTH, 4, stride=2, padding=1),
            nn.ReLU(),
            nn.Conv2d(_WIDTH, _WIDTH, 3, padding=1),
        )
        self.score = nn.Conv2d(_WIDTH, 1, 3, padding=1)
        self.merge = nn.Sequential(
            nn.Conv2d(2 * _WIDTH, _WIDTH, 3, padding=1),
            nn.ReLU(),
            nn.Conv2d(_WIDTH, _WIDTH, 3, padding=2, dilation=2),
            nn.ReLU(),
        )
        nn.init.zeros_(self.score.weight)

    def forward(self, tokens: Tensor, fine: Tensor, logits: Tensor, pictures: Tensor) -> Tensor:
        """Logits (B, 1, 4m, 4m), from the inputs of `RefinementHead.forward`."""
        side = 4 * int(fine.shape[-1])
        shade = (pictures.permute(0, 3, 1, 2).float() + 16).log()
        shade = F.interpolate(shade, (side, side), mode="bilinear")
        # Local contrast, which a scope's tint and the light's distance do not change.
        shade = 8 * (shade - _enlarged(F.avg_pool2d(shade, 8), 8))
        logits = _enlarged(logits, 2)
        parts = [
            self.stem(shade),
            F.pixel_shuffle(self.tokens(tokens), 4),
            _enlarged(self.fine(fine), 2),
            (logits / 3).tanh(),
        ]
        finer: Tensor = logits + self.score(self.merge(torch.cat(parts, dim=1)))
        return finer


class PresenceHead(nn.Module):
    """Scores whether a frame shows a polyp, from its top logits and the features under them."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.look = nn.Sequential(nn.Dropout(0.3), nn.Linear(2 * channels + CHANNELS, 32))
        self.shape = nn.Linear(len(_RANKED_SHARES), 32)
        self.score = nn.Linear(32, 1)
        nn.init.zeros_(self.score.weight)

    def forward(self, tokens: Tensor, fine: Tensor, logits: Tensor) -> Tensor:
        """Presence logits (B,), from the inputs of `RefinementHead.forward`."""
        cells = logits.flatten(1)
        ranks = [int(share * int(cells.shape[1])) for share in _RANKED_SHARES]
        highest = cells.topk(ranks[-1] + 1).values
        ranked = torch.stack([highest[:, rank] for rank in ranks], dim=1)
        focus = cells.clamp(max=3).softmax(1).view_as(logits)
        pooled = [
            (tokens * 4 * F.avg_pool2d(focus, 2)).sum((2, 3)),
            tokens.mean((2, 3)),
            (fine * focus).sum((2, 3)),
        ]
        hidden = self.look(torch.cat(pooled, dim=1) / 4) + self.shape(ranked / 4)
        presence: Tensor = ranked[:, 0] + 4 * self.score(F.gelu(hidden))[:, 0]
        return presence

    @torch.no_grad()
    def shift(self, logits: float) -> None:
        """Add this to every presence logit."""
        self.score.bias.add_(logits / 4)


class RefinementHead(nn.Module):
    """The edge head and the presence head, which follow MAST's decoder."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.edges, self.presence = EdgeHead(channels), PresenceHead(channels)

    def forward(
        self, tokens: Tensor, fine: Tensor, logits: Tensor, pictures: Tensor
    ) -> tuple[Tensor, Tensor]:
        """Logits (B, 1, 4m, 4m) and presence logits (B,).

        From tokens (B, C, m, m), the fine level and the decoder's logits at (2m, 2m), and the
        uint8 pictures (B, S, S, 3).
        """
        return self.edges(tokens, fine, logits, pictures), self.presence(tokens, fine, logits)


def _enlarged(maps: Tensor, times: int) -> Tensor:
    return F.interpolate(maps, scale_factor=times, mode="bilinear")

"""The numbers of a training run."""

from dataclasses import dataclass

from polypengine.errors import UserError


@dataclass(frozen=True)
class Recipe:
    steps: int
    batch_size: int
    """Pairs in a step."""
    head_rate: float
    encoder_rate: float
    """Zero freezes the encoder, whose features are then computed once for `cached_pairs`."""
    cached_pairs: int = 1600
    seed: int = 0

    def __post_init__(self) -> None:
        if min(self.steps, self.batch_size, self.cached_pairs) < 1:
            raise UserError("steps, batch size and cached pairs must each be at least 1")
        if not (self.head_rate > 0 and self.encoder_rate >= 0 and 0 <= self.seed < 2**32):
            raise UserError("learning rates must be positive, and the seed between 0 and 2^32")

    @property
    def frozen(self) -> bool:
        return self.encoder_rate == 0


FULL = Recipe(steps=4200, batch_size=16, head_rate=1e-3, encoder_rate=7e-5)
FROZEN = Recipe(steps=1200, batch_size=8, head_rate=2e-3, encoder_rate=0)

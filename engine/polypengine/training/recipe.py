"""The hyperparameters of a training run."""

from dataclasses import dataclass

from polypengine.errors import UserError


@dataclass(frozen=True)
class Recipe:
    """The length, batch size, learning rates and seed of a training run."""

    steps: int
    batch_size: int
    """Pairs in a step, or single views when tuning."""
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


@dataclass(frozen=True)
class Tuning:
    """Further training of a whole model on hard views, with most of its encoder frozen."""

    blocks: int
    """How many of the encoder's last blocks learn."""
    views: int = 2400
    """How many views are drawn, scored and cached."""

    def __post_init__(self) -> None:
        if min(self.blocks, self.views) < 1:
            raise UserError("tuned blocks and hard views must each be at least 1")


FULL = Recipe(steps=4200, batch_size=16, head_rate=1e-3, encoder_rate=7e-5)
FROZEN = Recipe(steps=1200, batch_size=8, head_rate=2e-3, encoder_rate=0)
TUNING = Recipe(steps=400, batch_size=8, head_rate=2e-4, encoder_rate=5e-5)

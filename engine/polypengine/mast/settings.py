"""The settings that fix a model's shape. They are stored in the model file."""

from dataclasses import dataclass

from polypengine.errors import UserError

ENCODERS = {
    "dinov2": "vit_small_patch14_dinov2",
    "pvt": "pvt_v2_b2",
    "res2net": "res2net50_26w_4s",
}
"""Short names. Any other timm pyramid or plain ViT goes by its timm name."""

MAX_INPUT_SIZE = 1344
MAX_INTERVAL = 60


@dataclass(frozen=True)
class MastSettings:
    """The architecture of one MAST model."""

    encoder: str = ENCODERS["dinov2"]
    input_size: int = 336
    mutual_weight: float = 0.7
    """λ: the share of mutual attention in the mixture."""
    interval: int = 2
    """Δ: how many frames before the anchor its reference lies."""
    attention: bool = True
    shared_weights: bool = True
    finish: bool = False
    """Whether `RefinementHead` follows the decoder, for finer edges and the presence score."""

    def __post_init__(self) -> None:
        if not 0 <= self.mutual_weight <= 1:
            raise UserError(f"lambda must lie between 0 and 1, not {self.mutual_weight}")
        if not 0 <= self.interval <= MAX_INTERVAL:
            raise UserError(f"delta must lie between 0 and {MAX_INTERVAL}, not {self.interval}")
        if not 56 <= self.input_size <= MAX_INPUT_SIZE:
            raise UserError(
                f"the input size must lie between 56 and {MAX_INPUT_SIZE}, not {self.input_size}"
            )

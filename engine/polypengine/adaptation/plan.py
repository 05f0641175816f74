"""How much work an adaptation does, and about how long that takes. No torch."""

from dataclasses import dataclass, replace
from enum import Enum

from polypengine.progress import Progress


class AdaptStage(Enum):
    """The stages of an adaptation, in order. Each value is the stage's caption."""

    SAMPLING = "Choosing frames"
    LABELLING = "Labelling frames"
    MATCHING = "Finding what is familiar"
    ENCODING = "Preparing views"
    TRAINING = "Training"
    COMPARING = "Comparing the two models"

    def progress(self, done: int, total: int) -> Progress:
        return Progress(self.value, done, total, stage_id=self)

    def label(self, progress: Progress) -> Progress:
        """A report from code that is shared with training, marked as this stage's."""
        return progress._replace(stage=self.value, stage_id=self)


@dataclass(frozen=True)
class Plan:
    """An adaptation's size and learning rates. Checkpoints and model files store the fields."""

    frames: int
    """Unchecked frames to label. With none, this is fine-tuning."""
    checked: int
    """The most checked frames to use."""
    views: int
    """How many augmented views of the frames are cached for training."""
    steps: int
    batch_size: int
    blocks: int | None
    """How many of the encoder's last blocks learn; None for all of it."""
    rates: tuple[float, float]
    """The encoder's and the head's learning rates on pseudo-labels. A head that learns from those
    soon forgets the kinds of polyp that the pool lacks."""
    checked_rates: tuple[float, float]
    """The same for checked frames. A mixture gets rates between the two."""
    kept: float
    """The share of the change in weights that is kept when all labels are pseudo-labels."""
    without: tuple[str, ...] = ()
    """Names from `uniam.parts.PARTS`."""
    seed: int = 0
    rehearsal: int = 0
    """How many views of the model's reference set are added to each batch."""

    def sized(self, frames: int | None, steps: int | None) -> "Plan":
        """With other numbers of frames or steps. The views follow the steps."""
        steps = steps or self.steps
        views = max(self.batch_size, self.views * steps // self.steps)
        return replace(
            self, frames=self.frames if frames is None else frames, steps=steps, views=views
        )

    def seconds(self, on_gpu: bool) -> dict[AdaptStage, float]:
        """Each stage's time on two cores. The figure for a GPU is a guess."""
        pass_seconds, view_seconds = (0.03, 0.02) if on_gpu else (0.12, 0.17)
        return {
            AdaptStage.SAMPLING: 25 + self.frames * (pass_seconds + 0.02),
            AdaptStage.LABELLING: self.frames * (3 * pass_seconds + 0.05),
            AdaptStage.MATCHING: self.frames * pass_seconds / 2,
            AdaptStage.ENCODING: self.views * (pass_seconds + 0.02),
            AdaptStage.TRAINING: self.steps * (self.batch_size + self.rehearsal) * view_seconds,
            AdaptStage.COMPARING: 20 + max(self.frames, 60) * 2 * pass_seconds,
        }


SUGGESTED_FRAMES = 20


def suggestion_seconds(on_gpu: bool) -> dict[AdaptStage, float]:
    """Like `Plan.seconds`, for choosing the frames to check."""
    model_seconds = 6 if on_gpu else 24
    return {
        AdaptStage.SAMPLING: 25,
        AdaptStage.LABELLING: model_seconds,
        AdaptStage.MATCHING: model_seconds,
    }


ON_CPU = Plan(
    frames=224,
    checked=200,
    views=200,
    steps=50,
    batch_size=4,
    blocks=2,
    rates=(2e-4, 0.0),
    checked_rates=(3e-4, 1e-3),
    kept=0.5,
    rehearsal=1,
)
ON_GPU = replace(
    ON_CPU, frames=1200, checked=1200, views=2400, steps=150, batch_size=16, rehearsal=4
)


def default_plan(on_gpu: bool) -> Plan:
    return ON_GPU if on_gpu else ON_CPU


def share_done(stages: dict[AdaptStage, float], progress: Progress) -> float | None:
    """The share of the whole job that is done; None in a stage that is not in the plan."""
    stage = progress.stage_id
    if not isinstance(stage, AdaptStage):
        return None
    before = sum(list(stages.values())[: list(stages).index(stage)])
    within = stages[stage] * progress.done / max(1, progress.total)
    return (before + within) / sum(stages.values())

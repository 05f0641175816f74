"""How much work an adaptation does, and about how long that takes. No torch."""

from dataclasses import dataclass, replace

from polypengine.progress import Progress

SAMPLING, LABELLING, MATCHING = "Choosing frames", "Labelling frames", "Finding what is familiar"
ENCODING, TRAINING, COMPARING = "Preparing views", "Training", "Comparing the two models"


@dataclass(frozen=True)
class Plan:
    frames: int
    """Unchecked frames to label. With none, this is fine-tuning."""
    checked: int
    """The most checked frames to use."""
    views: int
    steps: int
    batch_size: int
    blocks: int | None
    """How many of the encoder's last blocks learn; None for all of it."""
    rates: tuple[float, float]
    """The encoder's and the head's, for pseudo-labels. A head that learns from those soon forgets
    the polyps that the pool lacks."""
    checked_rates: tuple[float, float]
    """The same for checked frames. A mixture gets rates between the two."""
    kept: float
    """How far a model taught by pseudo-labels alone moves from its source to what it learnt."""
    without: tuple[str, ...] = ()
    """Names from `uniam.parts.PARTS`."""
    seed: int = 0

    def sized(self, frames: int | None, steps: int | None) -> "Plan":
        """With other numbers of frames or steps. The views follow the steps."""
        steps = steps or self.steps
        views = max(self.batch_size, self.views * steps // self.steps)
        return replace(
            self, frames=self.frames if frames is None else frames, steps=steps, views=views
        )

    def seconds(self, on_gpu: bool) -> dict[str, float]:
        """Each stage's time on two cores. The figure for a GPU is a guess."""
        model, step = (0.03, 0.02) if on_gpu else (0.12, 0.17)
        return {
            SAMPLING: 25 + self.frames * (model + 0.02),
            LABELLING: self.frames * (3 * model + 0.05),
            MATCHING: self.frames * model / 2,
            ENCODING: self.views * (model + 0.02),
            TRAINING: self.steps * self.batch_size * step,
            COMPARING: 10 + max(self.frames, 60) * 1.2 * model,
        }


ON_CPU = Plan(224, 200, 448, 64, 8, 2, (2e-4, 0.0), (3e-4, 1e-3), kept=0.5)
ON_GPU = Plan(1200, 1200, 4000, 250, 16, None, (2e-5, 0.0), (5e-5, 5e-4), kept=0.5)


def default_plan(on_gpu: bool) -> Plan:
    return ON_GPU if on_gpu else ON_CPU


def share_done(stages: dict[str, float], progress: Progress) -> float | None:
    """Of the whole job, from 0 to 1; None in a stage that is not one of the plan's."""
    if progress.stage not in stages:
        return None
    before = sum(list(stages.values())[: list(stages).index(progress.stage)])
    within = stages[progress.stage] * progress.done / max(1, progress.total)
    return (before + within) / sum(stages.values())

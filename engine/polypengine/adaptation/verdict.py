"""The result of comparing a new model with its parent, as stored and as shown. No torch."""

from dataclasses import dataclass
from enum import StrEnum
from typing import Literal, NamedTuple, Self

from polypengine.models.header import ModelHeader

FEWEST_EVIDENCE_FRAMES = 4
"""Fewer frames than this are no evidence."""


class Metric(StrEnum):
    """What two models are compared on.

    Model files store the values as keys, so they never change. People read `_CAPTIONS`.
    """

    CHECKED_DICE = "Dice on checked frames"
    FALSE_ALARMS = "False alarms on checked frames"
    APPROVED_DICE = "Dice on unedited approvals (favours their model)"
    MIRROR_AGREEMENT = "Agreement across views"
    TIME_AGREEMENT = "Agreement across time"
    PSEUDO_LABEL_DICE = "Agreement with the careful, tracked masks"
    FLAGGED_SHARE = "Share of frames flagged"
    STRAY_SHARE = "Flagged where no polyp is thought to be"
    LOST_FINDINGS = "Share of the parent's findings lost"


_CAPTIONS: dict[str, str] = {
    Metric.MIRROR_AGREEMENT: "Agreement with the mirrored frame",
    Metric.PSEUDO_LABEL_DICE: "Agreement with the pseudo-labels",
}
"""The captions that differ from the stored keys."""


class Comparison(NamedTuple):
    """One metric's mean for the parent and for the new model, on the same frames."""

    metric: str
    """A `Metric`, or the key of one that a later program added."""
    before: float
    after: float
    frames: int

    @property
    def name(self) -> str:
        """The caption to show."""
        return _CAPTIONS.get(self.metric, str(self.metric))

    @property
    def change(self) -> float:
        return self.after - self.before


@dataclass(frozen=True)
class Verdict:
    """Whether a new model is recommended, and the evidence. Model files store the fields."""

    recommended: bool
    evidence: Literal["checked", "indirect"]
    held_out_by: str
    """A description of the split, which is only shown. So are the `reasons`."""
    frames: int
    reasons: tuple[str, ...]
    rows: tuple[Comparison, ...]

    @classmethod
    def of(cls, header: ModelHeader) -> Self | None:
        if (stored := header.record.get("verdict")) is None:
            return None
        rows = tuple(Comparison(*row) for row in stored["rows"])
        return cls(**{**stored, "reasons": tuple(stored["reasons"]), "rows": rows})

    @property
    def headline(self) -> str:
        advice = (
            "The new model is recommended."
            if self.recommended
            else "The new model is not recommended."
        )
        return " ".join([advice, *self.reasons])

    @property
    def basis(self) -> str:
        kind = {
            "checked": "Direct evidence: both models were scored on frames that a person checked.",
            "indirect": "Indirect evidence only: too few frames were checked, so this measures how "
            "steady the masks are, not whether they are right.",
        }[self.evidence]
        text = f"{kind} It rests on {self.frames} frames kept out of training: {self.held_out_by}."
        polyp_free = sum(row.frames for row in self.rows if row.metric == Metric.FALSE_ALARMS)
        if self.evidence == "checked" and polyp_free < FEWEST_EVIDENCE_FRAMES:
            text += (
                " Too few of them were checked as showing no polyp, so false alarms may have risen "
                "unseen. Mark some polyp-free frames and adapt again to find out."
            )
        return text

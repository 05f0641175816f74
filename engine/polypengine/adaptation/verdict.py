"""What the gate concluded, as a model file keeps it and as people read it. No torch."""

from dataclasses import dataclass
from typing import Literal, NamedTuple, Self

from polypengine.models.header import ModelHeader

ENOUGH = 4
"""Fewer frames than this are no evidence."""
ALARMS = "False alarms on checked frames"


class Row(NamedTuple):
    name: str
    before: float
    after: float
    frames: int

    @property
    def change(self) -> float:
        return self.after - self.before


@dataclass(frozen=True)
class Verdict:
    recommended: bool
    evidence: Literal["checked", "indirect"]
    held_out_by: str
    frames: int
    reasons: tuple[str, ...]
    rows: tuple[Row, ...]

    @classmethod
    def of(cls, header: ModelHeader) -> Self | None:
        if (stored := header.record.get("verdict")) is None:
            return None
        rows = tuple(Row(*row) for row in stored["rows"])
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
        polyp_free = sum(row.frames for row in self.rows if row.name == ALARMS)
        if self.evidence == "checked" and polyp_free < ENOUGH:
            text += (
                " Too few of them were checked as showing no polyp, so false alarms may have risen "
                "unseen. Mark some polyp-free frames and adapt again to find out."
            )
        return text

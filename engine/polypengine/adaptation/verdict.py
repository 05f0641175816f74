"""The result of comparing a new model with its parent, as stored and as shown. No torch."""

from dataclasses import asdict, dataclass
from enum import Enum, StrEnum
from typing import Any, Literal, NamedTuple, Self

from polypengine.models.header import ModelHeader
from polypengine.wording import counted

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
    REFERENCE_DICE = "Dice on the reference set"
    REFERENCE_ALARMS = "False alarms on the reference set"


_CAPTIONS: dict[str, str] = {
    Metric.APPROVED_DICE: "Dice on unedited approvals",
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


class Topic(StrEnum):
    """The three things that a clinician is told about. Model files store the values."""

    FOUND = "found"
    FALSE_ALARMS = "false_alarms"
    OUTLINES = "outlines"


class Outcome(StrEnum):
    """How the new model does on one topic. Model files store the values."""

    BETTER = "better"
    WORSE = "worse"
    TOO_CLOSE = "too_close"

    @property
    def caption(self) -> str:
        return {"better": "Better", "worse": "Worse", "too_close": "Too close to tell"}[self]


class _Wording(NamedTuple):
    """How a topic is put to the user."""

    title: str
    better: str
    worse: str


_WORDINGS = {
    Topic.FOUND: _Wording("Polyps found", "finds more polyps", "misses more polyps"),
    Topic.FALSE_ALARMS: _Wording(
        "False alarms", "raises fewer false alarms", "raises more false alarms"
    ),
    Topic.OUTLINES: _Wording(
        "How well the outlines match", "outlines polyps better", "outlines polyps less well"
    ),
}


class Bar(NamedTuple):
    """One topic's share, from 0 to 1, for the parent and for the new model."""

    topic: Topic
    before: float
    after: float
    outcome: Outcome
    frames: int
    checked: int
    """How many of the frames a person checked."""
    from_reference: int = 0
    """How many are the reference set's views, which are harder than a user's frames."""
    fitted_gain: bool = False
    """Whether it would be better, had the new model not been tuned on these very frames."""

    @property
    def title(self) -> str:
        return _WORDINGS[self.topic].title

    @property
    def caption(self) -> str:
        return "No worse" if self.fitted_gain else self.outcome.caption

    @property
    def gain(self) -> float:
        return (self.after - self.before) * (-1 if self.topic == Topic.FALSE_ALARMS else 1)

    @property
    def percentages(self) -> tuple[str, str]:
        """In whole numbers, unless that would hide a difference that counts."""
        is_hidden = f"{self.before:.0%}" == f"{self.after:.0%}"
        decimals = int(is_hidden and self.outcome != Outcome.TOO_CLOSE)
        return f"{100 * self.before:.{decimals}f} %", f"{100 * self.after:.{decimals}f} %"

    @property
    def source(self) -> str:
        if self.from_reference:
            own = self.frames - self.from_reference
            return (
                f"on {counted(self.from_reference, 'hard test frame')} and {own or 'none'} of yours"
            )
        if self.checked == self.frames:
            return f"on {counted(self.frames, 'checked frame')}"
        return f"on {counted(self.frames, 'frame')}, {self.checked or 'none'} of them checked"


class Objection(Enum):
    """What rules a model out, whatever its bars say: the reason, and the next step."""

    WRONG_LABELS = (
        "most checked masks lie elsewhere than the polyps that the current one finds",
        "Make sure that the checked masks belong to these frames, and adapt again.",
    )
    FINDS_NOTHING = (
        "it finds no polyp at all",
        "Outline a few more polyps, and adapt again.",
    )
    FORGETS = (
        "it has forgotten some of what it knew about polyps",
        "Check frames of other polyps, and some with none, and adapt again.",
    )
    ALARMS_UNMEASURED = (
        "its false alarms could not be measured",
        "Add a recording with polyp-free stretches, or mark some frames as “no polyp”, and adapt "
        "again.",
    )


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
    bars: tuple[Bar, ...] = ()
    """An older model file has none, and no `next_step`."""
    next_step: str = ""

    @classmethod
    def following(
        cls,
        bars: tuple[Bar, ...],
        objection: Objection | None,
        held_out_by: str,
        frames: int,
        rows: tuple[Comparison, ...],
    ) -> Self:
        """A model is recommended if one bar is better, none is worse, and nothing objects."""
        better = [_WORDINGS[one.topic].better for one in bars if one.outcome == Outcome.BETTER]
        worse = [_WORDINGS[one.topic].worse for one in bars if one.outcome == Outcome.WORSE]
        recommended = bool(better and not worse and not objection)
        next_step = "To settle it, check more frames, first those that changed most. Adapt again."
        if objection:
            reason, next_step = objection.value
        elif worse:
            reason = f"it {' and '.join(worse)}"
            next_step = "Check more frames, first those that changed most, and adapt again."
        elif better:
            reason = f"it {' and '.join(better)}"
            next_step = "Look at the frames that changed most, and switch if you agree."
        elif all(one.topic == Topic.FALSE_ALARMS for one in bars):
            reason = "too few held-out frames show a polyp to judge it by"
            next_step = "Add recordings that show polyps, or outline a few, and adapt again."
        elif any(one.fitted_gain for one in bars):
            reason = "its only gain is fewer false alarms on the frames that it was tuned on"
        else:
            reason = "the two models are too close to tell apart"
        is_direct = any(one.checked >= FEWEST_EVIDENCE_FRAMES for one in bars)
        reasons = (f"{reason[0].upper()}{reason[1:]}.",)
        facts = held_out_by, frames, reasons, rows, bars, next_step
        return cls(recommended, "checked" if is_direct else "indirect", *facts)

    @classmethod
    def of(cls, header: ModelHeader) -> Self | None:
        if (stored := header.record.get("verdict")) is None:
            return None
        rows = tuple(Comparison(*row) for row in stored["rows"])
        summary = header.record.get("summary", {})
        bars = tuple(
            Bar(Topic(topic), before, after, Outcome(result), *counts)
            for topic, before, after, result, *counts in summary.get("bars", ())
        )
        known = {**stored, "reasons": tuple(stored["reasons"]), "rows": rows}
        return cls(**known, bars=bars, next_step=summary.get("next_step", ""))

    def to_record(self) -> dict[str, Any]:
        """The newer fields have a key of their own, so that an older program can read the rest."""
        stored = asdict(self)
        summary = {name: stored.pop(name) for name in ("bars", "next_step")}
        return {"verdict": stored, "summary": summary}

    @property
    def headline(self) -> str:
        advice = f"The new model is {'' if self.recommended else 'not '}recommended"
        if len(self.reasons) != 1:
            return " ".join([f"{advice}.", *self.reasons])
        (reason,) = self.reasons
        return f"{advice}: {reason[0].lower()}{reason[1:]}"

    @property
    def basis(self) -> str:
        kind = {
            "checked": "Direct evidence: both models were scored on frames that a person checked.",
            "indirect": "Indirect evidence only: too few frames were checked, so the models were "
            "scored against the current one's most careful masks, which may be wrong.",
        }[self.evidence]
        frames = counted(self.frames, "frame")
        text = f"{kind} It rests on {frames} kept out of training: {self.held_out_by}."
        polyp_free = sum(row.frames for row in self.rows if row.metric == Metric.FALSE_ALARMS)
        if not self.bars and self.evidence == "checked" and polyp_free < FEWEST_EVIDENCE_FRAMES:
            text += (
                " Too few of them were checked as showing no polyp, so false alarms may have risen "
                "unseen. Mark some polyp-free frames and adapt again to find out."
            )
        return text

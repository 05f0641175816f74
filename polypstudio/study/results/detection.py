"""Scores the model's findings against the lesions of finished reviews, at several cut-offs."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field

import numpy as np

from polypengine.arrays import Mask
from polypengine.inference.summary import EXACT, FrameSummary
from polypengine.review.findings import group_findings
from polypstudio.predictions.model_choice import ModelChoice
from polypstudio.project.policy import FramePolicy
from polypstudio.project.procedure_clock import ProcedureClock
from polypstudio.project.procedures import Procedure
from polypstudio.project.rows import RecordingRow, State
from polypstudio.project.store import Project
from polypstudio.study.analysis import summary_of

_CUTOFFS = 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.99


@dataclass
class AtCutoff:
    """What the model does at one cut-off."""

    delays: list[float] = field(default_factory=list)
    """For each lesion that it finds, the seconds from its first frame to the first detection."""
    false_findings: int = 0


class Detection:
    """The totals over the procedures that have been added."""

    def __init__(self, project: Project, model: ModelChoice, cutoff: float) -> None:
        self._project, self._model, self.cutoff = project, model, cutoff
        self.curve = {one: AtCutoff() for one in sorted({*_CUTOFFS, cutoff})}
        self.procedures = self.lesions = 0
        self.minutes = 0.0

    def add(self, procedure: Procedure, clock: ProcedureClock, lesions: Collection[str]) -> None:
        """A procedure counts only if it is video, and every frame of it has been analysed."""
        rows = procedure.recordings
        summaries = [summary_of(self._project, row, self._model) for row in rows if not row.stills]
        if len(summaries) < len(rows) or not all((s.quality == EXACT).all() for s in summaries):
            return
        views = [self._in_view(row, s, lesions) for row, s in zip(rows, summaries, strict=True)]
        appears = _first_seconds(clock, rows, [seen for seen, _ in views])
        self.procedures, self.lesions = self.procedures + 1, self.lesions + len(appears)
        self.minutes += clock.length / 60
        for cutoff, result in self.curve.items():
            hits = []
            for row, summary, (_, on_target) in zip(rows, summaries, views, strict=True):
                detected = np.zeros(row.frame_count, np.bool_)
                is_true = np.any([detected, *on_target.values()], axis=0) & (
                    summary.scores > cutoff
                )
                for finding in group_findings(summary, clock.times[row.uuid], cutoff):
                    frames = slice(finding.first, finding.last + 1)
                    detected[frames] = summary.scores[frames] > cutoff
                    result.false_findings += not is_true[frames].any()
                hits.append({key: frames & detected for key, frames in on_target.items()})
            found = _first_seconds(clock, rows, hits)
            result.delays += [seconds - appears[key] for key, seconds in found.items()]

    def _in_view(
        self, row: RecordingRow, summary: FrameSummary, lesions: Collection[str]
    ) -> tuple[dict[str, Mask], dict[str, Mask]]:
        """Each lesion's frames, and those of them in which a detection would be of that lesion.

        In a frame with a checked mask, the model's box must touch that mask's.
        """
        policy = FramePolicy.of(self._project, row)
        seen, on_target = {}, {}
        for key in lesions:
            frames = policy.passage_of(key) & ~policy.in_states(State.NO_POLYP)
            elsewhere = policy.in_states(State.APPROVED, State.CORRECTED)
            for mask in self._project.lesion_masks(key, row.uuid):
                left, top, right, bottom = summary.boxes[mask.frame]
                across = left < mask.x + mask.width and mask.x < right
                down = top < mask.y + mask.height and mask.y < bottom
                frames[mask.frame] = True
                # A frame below the default cut-off has no box, so only its time can be compared.
                elsewhere[mask.frame] &= right > left and not (across and down)
            seen[key], on_target[key] = frames, frames & ~elsewhere
        return seen, on_target


def _first_seconds(
    clock: ProcedureClock, rows: Sequence[RecordingRow], frames: Sequence[dict[str, Mask]]
) -> dict[str, float]:
    """For each lesion that has any of these frames, the time of its first."""
    first: dict[str, float] = {}
    for row, by_lesion in zip(rows, frames, strict=True):
        for key, mask in by_lesion.items():
            if mask.any():
                first.setdefault(key, clock.seconds(row.uuid, int(mask.argmax())))
    return first

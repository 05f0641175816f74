"""Chooses the frames that a person should check first, because they would teach the model most."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from polypengine.adaptation import sampling
from polypengine.adaptation.patches import MAX_UNKNOWN_SHARE, match_patches
from polypengine.adaptation.plan import AdaptStage
from polypengine.adaptation.recordings import TrainingRecording
from polypengine.arrays import Floats
from polypengine.errors import UserError
from polypengine.inference.passes import Output
from polypengine.inference.segmenter import Segmenter
from polypengine.progress import OnProgress, ignore_progress
from polypengine.uniam.familiarity import Familiarity
from polypengine.uniam.separation import CLASSES

_CANDIDATES = 200
_POLYP_FREE_SHARE = 0.25
_MOST_RECORDINGS_SHARE = 0.4
"""Of the number of frames. Each recording is one more page of the sheet."""
_FAINT_LOGIT = -1.0
"""A frame that scores below this is taken to be polyp-free."""


class FrameToCheck(NamedTuple):
    """A frame that is worth checking."""

    recording: TrainingRecording
    frame: int
    has_detection: bool


class Sighting(NamedTuple):
    """What the model and UniAM make of one candidate."""

    suggestion: FrameToCheck
    may_show_polyp: bool
    content: Floats
    """How much of each of the target's clusters the frame shows, and how much its polyp does."""
    need: float
    """It is higher where the model is unsure, and where the picture is unlike its source."""


def suggest(
    recordings: Sequence[TrainingRecording],
    model: Path,
    start: Path,
    count: int,
    device: torch.device,
    on_progress: OnProgress = ignore_progress,
) -> list[FrameToCheck]:
    """Up to ``count`` unchecked frames, by recording and time. ``start`` must have a dictionary."""
    recordings = list({recording.key: recording for recording in recordings}.values())
    segmenter = Segmenter(model, device)
    familiarity = Familiarity(start, segmenter.device)
    found = candidates_for(count, recordings, familiarity.side, on_progress)
    sightings = []
    if found:
        squares, outputs = [one.square for one in found], list[Output]()
        for first in range(0, len(squares), 16):
            outputs += segmenter.alone(squares[first : first + 16])
            on_progress(AdaptStage.LABELLING.progress(len(outputs), len(squares)))
        patches = match_patches(familiarity, squares, [True] * len(squares), (), on_progress)
        sightings = [
            _sighting(one.run.recording, one.frame, output, weights, classes)
            for one, output, commonness, weights, classes in zip(
                found, outputs, *patches[:3], strict=True
            )
            if (commonness < 1).float().mean() < MAX_UNKNOWN_SHARE
        ]
    if not sightings:
        raise UserError(
            "these recordings have no unchecked frame that is sharp and inside the body"
        )
    return sorted(choose(sightings, count), key=lambda one: (one.recording.name, one.frame))


def candidates_for(
    count: int, recordings: Sequence[TrainingRecording], side: int, on_progress: OnProgress
) -> list[sampling.Candidate]:
    """Frames that are far apart in time, unless the recordings are too short to give ``count``."""
    found = sampling.candidates(recordings, max(_CANDIDATES, 4 * count), side, True, on_progress)
    if len(found) >= count:
        return found
    return sampling.candidates(recordings, 2 * count, side, True, on_progress, single_frames=True)


def choose(sightings: Sequence[Sighting], count: int) -> list[FrameToCheck]:
    """Each choice is the neediest frame, weighed by how unlike it is to those chosen before."""
    contents = np.stack([one.content for one in sightings])
    need = np.array([one.need for one in sightings])
    polyp = np.array([one.may_show_polyp for one in sightings])
    recordings = [one.suggestion.recording for one in sightings]
    patients = [one.patient or one.key for one in recordings]
    apart, left = np.full(len(sightings), 2.0), np.ones(len(sightings), np.bool_)
    chosen: list[int] = []
    for turn in range(min(count, len(sightings))):
        used = {recordings[place] for place in chosen}
        is_full = len(used) >= max(2, _MOST_RECORDINGS_SHARE * count)
        allowed = left & [not is_full or one in used for one in recordings]
        wants_polyp = int((turn + 1) * _POLYP_FREE_SHARE) == int(turn * _POLYP_FREE_SHARE)
        eligible = next(
            some for some in (allowed & (polyp == wants_polyp), allowed, left) if some.any()
        )
        taken = Counter(patients[place] for place in chosen)
        values = need * apart / np.sqrt([1 + taken[patient] for patient in patients])
        chosen.append(best := int(np.where(eligible, values, -1).argmax()))
        left[best] = False
        apart = np.minimum(apart, np.linalg.norm(contents - contents[best], axis=1))
    return [sightings[place].suggestion for place in chosen]


def _sighting(
    recording: TrainingRecording, frame: int, output: Output, weights: Tensor, classes: Tensor
) -> Sighting:
    score = min(float(output.presence), float(output.logits.max()))
    may_show_polyp, chances = score > _FAINT_LOGIT, output.logits.sigmoid()
    polyp = F.adaptive_avg_pool2d(chances[None], round(len(classes) ** 0.5)).flatten()
    focus = polyp / polyp.sum().clamp(min=1e-6)
    shares = [
        torch.bincount(classes, part / part.sum().clamp(min=1e-6), CLASSES)
        for part in (weights, focus * may_show_polyp)
    ]
    unsure_presence = 4 * float(
        torch.tensor(score / 2).sigmoid() * torch.tensor(-score / 2).sigmoid()
    )
    unsure_edge = float((4 * chances * (1 - chances)).sum() / (chances.sum() + 1)) * may_show_polyp
    uncommon = 1 - float(focus @ weights if may_show_polyp else weights.mean())
    need = 0.3 + unsure_presence + min(unsure_edge, 1) + 2 * uncommon
    content = torch.cat(shares).sqrt().numpy()
    return Sighting(FrameToCheck(recording, frame, score > 0), may_show_polyp, content, need)

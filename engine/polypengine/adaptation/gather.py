"""Builds an adaptation's pool: chooses frames from the recordings, and labels them."""

from collections.abc import Iterator, Sequence
from itertools import count
from pathlib import Path

import numpy as np
import torch

from polypengine.adaptation import pseudo_labels, sampling
from polypengine.adaptation.plan import AdaptStage, Plan
from polypengine.adaptation.pool import Basis, Example, Pool, hold_out
from polypengine.adaptation.pseudo_labels import PseudoLabel, RunSource, resized_mask
from polypengine.adaptation.recordings import TrainingRecording
from polypengine.adaptation.sampling import Candidate, Run, read_crop, readable_crop
from polypengine.arrays import Mask, Picture
from polypengine.errors import UserError
from polypengine.inference.segmenter import Segmenter
from polypengine.media.images import resize
from polypengine.models.header import read_header
from polypengine.progress import OnProgress

FEWEST_FRAMES = 16
FEWEST_CHECKED_FRAMES = 8
_LARGEST_CROP_PIXELS = 720
"""Enough for the close-up pass of careful mode."""
_NEAR_SECONDS = 2.0
"""A frame this near to a detection or a known lesion is never taught as "no polyp"."""
_MOST_SPARE_FRAMES = 100
"""Of the candidates that were not chosen, this many help to set the presence score."""
_BLOCK_SECONDS = 1.0
"""Checked frames within one such block are not independent evidence."""


def gather(
    recordings: Sequence[TrainingRecording],
    model: Path,
    plan: Plan,
    device: torch.device,
    on_progress: OnProgress,
) -> Pool:
    recordings = list({recording.key: recording for recording in recordings}.values())
    builder = _PoolBuilder(recordings, read_header(model).settings.input_size, on_progress)
    builder.add_checked(sampling.checked_frames(recordings, plan.checked))
    if plan.frames:
        builder.add_unchecked(plan, model, device)
    elif len(builder.examples) < FEWEST_CHECKED_FRAMES:
        raise UserError(
            f"fine-tuning needs at least {FEWEST_CHECKED_FRAMES} checked frames, "
            f"and has {len(builder.examples)}"
        )
    if not any(one.shows_polyp for one in builder.examples):
        raise UserError(
            "no polyp was found in these recordings, and a model that learnt from them alone "
            "would forget polyps; add a recording that shows one, or outline one"
        )
    return builder.pool()


class _PoolBuilder:
    """The examples so far, with what is needed to decide which of them may be learnt from."""

    def __init__(
        self, recordings: Sequence[TrainingRecording], side: int, on_progress: OnProgress
    ) -> None:
        self._recordings, self._side, self._on_progress = recordings, side, on_progress
        self.examples: list[Example] = []
        self._run_numbers = count()
        self._detections: dict[str, list[int]] = {one.key: [] for one in recordings}
        self._surveyed_only: set[Example] = set()
        self._taught_by: dict[Example, Sequence[int]] = {}
        """The checked frames that each pseudo-label was outlined from."""

    def add_checked(self, runs: Sequence[Run]) -> None:
        numbers: dict[tuple[str, int], int] = {}
        for place, (recording, (index,)) in enumerate(runs):
            crop, mask = _checked_crop(recording, index)
            media = recording.media
            block = index if media.stills else int(media.times[index] // _BLOCK_SECONDS)
            number = numbers.setdefault((recording.key, block), next(self._run_numbers))
            basis: Basis = "approved" if recording.labels[index].approved else "checked"
            self._add(recording, index, number, crop, PseudoLabel(mask, basis, bool(mask.any())))
            _close_after(runs, place)
            self._on_progress(AdaptStage.SAMPLING.progress(0, 1))

    def add_unchecked(self, plan: Plan, model: Path, device: torch.device) -> None:
        screening, tracking = ("screening" not in plan.without), ("tracking" not in plan.without)
        recordings, on_progress = self._recordings, self._on_progress
        found = sampling.candidates(recordings, plan.frames, self._side, screening, on_progress)
        _require_enough(len(self.examples) + sum(len(one.run.frames) for one in found))
        segmenter = Segmenter(model, device)
        flagged = [False] * len(found)
        if sum(len(one.run.frames) for one in found) > plan.frames:
            flagged = self._flags(found, segmenter)
        first = sampling.runs_round_checked(recordings, plan.frames) if tracking else []
        runs = sampling.choose_runs(found, flagged, plan.frames, first)

        total, before = sum(len(run.frames) for run in runs), len(self.examples)
        for some in _batched(runs, 4 * segmenter.batch_size):
            if some[0].recording.media.stills or not tracking:
                self._add_separately(some, segmenter)
            else:
                self._add_run(some[0], segmenter)
            on_progress(AdaptStage.LABELLING.progress(len(self.examples) - before, total))
        _require_enough(len(self.examples))

        # The other candidates cost nothing more, and show how often each model flags a frame.
        taken = {(one.recording_key, one.frame) for one in self.examples}
        nothing = np.zeros((self._side, self._side), np.bool_)
        for (run, index, square), flag in zip(found, flagged, strict=True):
            if (run.recording.key, index) not in taken:
                label = PseudoLabel(nothing, "unsure", flag)
                number = next(self._run_numbers)
                self._surveyed_only.add(self._add(run.recording, index, number, square, label))

    def pool(self) -> Pool:
        by_key = {one.key: one for one in self._recordings}
        for one in self.examples:
            if one.is_checked:
                continue
            recording = by_key[one.recording_key]
            one.in_lesion = _is_near(recording, one.frame, recording.lesion_frames)
            detections = self._detections[recording.key]
            if not one.mask.any() and (one.in_lesion or _is_near(recording, one.frame, detections)):
                one.basis = "unsure"
        held_out_by = hold_out(self.examples, self._recordings)
        held_out = {(e.recording_key, e.frame) for e in self.examples if e.role == "judge"}
        for one, frames in self._taught_by.items():
            if one.role == "learn" and any((one.recording_key, n) in held_out for n in frames):
                one.role = "margin"
        spare = [e for e in self.examples if e in self._surveyed_only and e.role != "judge"]
        dropped = set(spare) - set(spare[:: 1 + len(spare) // _MOST_SPARE_FRAMES])
        return Pool([one for one in self.examples if one not in dropped], held_out_by)

    def _flags(self, found: Sequence[Candidate], segmenter: Segmenter) -> list[bool]:
        flagged: list[bool] = []
        for first in range(0, len(found), 16):
            outputs = segmenter.alone([one.square for one in found[first : first + 16]])
            flagged += [min(float(one.presence), float(one.logits.max())) > 0 for one in outputs]
            done = len(found) + 2 * len(flagged)
            self._on_progress(AdaptStage.SAMPLING.progress(done, 3 * len(found)))
        return flagged

    def _add_separately(self, runs: Sequence[Run], segmenter: Segmenter) -> None:
        recording = runs[0].recording
        numbers = {
            i: n for run, n in zip(runs, self._run_numbers, strict=False) for i in run.frames
        }
        crops = _crops(recording, list(numbers))
        predicted = pseudo_labels.predictions(segmenter, list(crops.values()), in_time=False)
        for (index, crop), prediction in zip(crops.items(), predicted, strict=True):
            self._add(recording, index, numbers[index], crop, pseudo_labels.still_label(prediction))

    def _add_run(self, run: Run, segmenter: Segmenter) -> None:
        recording, number = run.recording, next(self._run_numbers)
        teachers = sampling.checked_within(run)
        crops = _crops(recording, sorted([*run.frames, *teachers]))
        checked = {
            place: resized_mask(_checked_crop(recording, index)[1], *crop.shape[1::-1])
            for place, (index, crop) in enumerate(crops.items())
            if index in teachers
        }
        pictures = list(crops.values())
        predicted = pseudo_labels.predictions(segmenter, pictures, in_time=True)
        labels = pseudo_labels.run_labels(RunSource(segmenter, pictures, predicted), checked)
        for (index, crop), label in zip(crops.items(), labels, strict=True):
            if index not in teachers:
                self._taught_by[self._add(recording, index, number, crop, label)] = teachers

    def _add(
        self, recording: TrainingRecording, index: int, run: int, crop: Picture, label: PseudoLabel
    ) -> Example:
        size = self._side, self._side
        facts = label.basis, recording.key, recording.name, index, run
        self.examples.append(Example(resize(crop, *size), resized_mask(label.mask, *size), *facts))
        if label.detected:
            self._detections[recording.key].append(index)
        return self.examples[-1]


def _require_enough(frames: int) -> None:
    if frames < FEWEST_FRAMES:
        raise UserError(
            f"adapting needs at least {FEWEST_FRAMES} sharp, different frames from inside the "
            f"body, and these recordings give {frames}; add more recordings"
        )


def _is_near(recording: TrainingRecording, index: int, others: Sequence[int]) -> bool:
    if recording.media.stills:
        return index in others
    times = recording.media.times
    return bool((abs(times[list(others)] - times[index]) <= _NEAR_SECONDS).any())


def _checked_crop(recording: TrainingRecording, index: int) -> tuple[Picture, Mask]:
    (crop, box), load = read_crop(recording, index), recording.labels[index].load
    return crop, box.crop(load()) if load else np.zeros(crop.shape[:2], np.bool_)


def _crops(recording: TrainingRecording, frames: Sequence[int]) -> dict[int, Picture]:
    """Those of the frames that can be read."""
    return {
        index: resize(crop, *(min(n, _LARGEST_CROP_PIXELS) for n in crop.shape[1::-1]))
        for index in frames
        if (crop := readable_crop(recording, index)) is not None
    }


def _batched(runs: Sequence[Run], stills: int) -> Iterator[list[Run]]:
    """A video's runs one by one. Each still is a run of its own, so several fill a batch."""
    some: list[Run] = []
    for place, run in enumerate(runs):
        some.append(run)
        more = place + 1 < len(runs) and runs[place + 1].recording is run.recording
        if not (run.recording.media.stills and more and len(some) < stills):
            yield some
            some = []
        _close_after(runs, place)


def _close_after(runs: Sequence[Run], place: int) -> None:
    if place + 1 == len(runs) or runs[place + 1].recording is not runs[place].recording:
        runs[place].recording.media.close()

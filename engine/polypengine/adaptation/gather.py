"""Builds an adaptation's pool: chooses frames from the recordings, and labels them."""

from collections.abc import Sequence
from pathlib import Path

import cv2
import numpy as np
import torch

from polypengine.adaptation import sampling
from polypengine.adaptation.plan import Plan, Stage
from polypengine.adaptation.pool import Basis, Example, Pool, hold_out
from polypengine.adaptation.pseudo_labels import pseudo_labels
from polypengine.adaptation.recordings import TrainingRecording
from polypengine.adaptation.sampling import Run, read_crop, readable_crop
from polypengine.arrays import Picture
from polypengine.errors import UserError
from polypengine.inference.segmenter import Segmenter
from polypengine.media.images import resize
from polypengine.models.header import read_header
from polypengine.progress import OnProgress

FEWEST_FRAMES = 16
FEWEST_CHECKED_FRAMES = 8
_LARGEST_CROP_PIXELS = 720
"""Enough for the close-up pass of careful mode."""


def gather(
    recordings: Sequence[TrainingRecording],
    model: Path,
    plan: Plan,
    device: torch.device,
    on_progress: OnProgress,
) -> Pool:
    recordings = list({recording.key: recording for recording in recordings}.values())
    side = read_header(model).settings.input_size
    examples = _checked(sampling.checked_frames(recordings, plan.checked), side, on_progress)
    if not plan.frames and len(examples) < FEWEST_CHECKED_FRAMES:
        raise UserError(
            f"fine-tuning needs at least {FEWEST_CHECKED_FRAMES} checked frames, "
            f"and has {len(examples)}"
        )
    if plan.frames:
        screening = "screening" not in plan.without
        found = sampling.candidates(recordings, plan.frames, side, screening, on_progress)
        _require_enough(len(examples) + sum(len(one.run.frames) for one in found))
        segmenter = Segmenter(model, device)

        def flags(squares: list[Picture]) -> list[bool]:
            outputs = segmenter.alone(squares)
            return [min(float(one.presence), float(one.logits.max())) > 0 for one in outputs]

        runs = sampling.choose_runs(found, plan.frames, flags, on_progress)
        del found
        examples += _labelled(runs, len(examples), segmenter, plan, on_progress)
        _require_enough(len(examples))
    if not any(one.mask.any() and one.basis != "unsure" for one in examples):
        raise UserError(
            "no polyp was found in these recordings, and a model that learnt from them alone "
            "would forget polyps; add a recording that shows one, or outline one"
        )
    return Pool(examples, hold_out(examples, recordings))


def _require_enough(frames: int) -> None:
    if frames < FEWEST_FRAMES:
        raise UserError(
            f"adapting needs at least {FEWEST_FRAMES} sharp, different frames from inside the "
            f"body, and these recordings give {frames}; add more recordings"
        )


def _checked(runs: Sequence[Run], side: int, on_progress: OnProgress) -> list[Example]:
    examples = []
    for number, (recording, (index,)) in enumerate(runs):
        (crop, box), label = read_crop(recording, index), recording.labels[index]
        mask = np.zeros((side, side), np.bool_)
        if label.load is not None:
            shares = box.crop(label.load()).astype(np.float32)
            mask = cv2.resize(shares, (side, side), interpolation=cv2.INTER_AREA) > 0.5
        basis: Basis = "approved" if label.approved else "checked"
        square = resize(crop, side, side)
        examples.append(Example(square, mask, basis, recording.key, recording.name, index, number))
        _close_after(runs, number)
        on_progress(Stage.SAMPLING.progress(0, 1))
    return examples


def _labelled(
    runs: Sequence[Run],
    first_run: int,
    segmenter: Segmenter,
    plan: Plan,
    on_progress: OnProgress,
) -> list[Example]:
    side, total = segmenter.header.settings.input_size, sum(len(run.frames) for run in runs)
    examples: list[Example] = []
    crops: list[Picture] = []
    for number, (recording, frames) in enumerate(runs):
        for index in frames:
            if (crop := readable_crop(recording, index)) is not None:
                crops.append(
                    resize(crop, *(min(n, _LARGEST_CROP_PIXELS) for n in crop.shape[1::-1]))
                )
                facts = recording.key, recording.name, index, first_run + number
                unlabelled = np.zeros((side, side), np.bool_)
                examples.append(Example(resize(crop, side, side), unlabelled, "unsure", *facts))
        _close_after(runs, number)
        # Each still is a run of its own, so several are collected to fill a batch.
        stills = recording.media.stills
        more = number + 1 < len(runs) and runs[number + 1].recording is recording
        if not crops or (stills and more and len(crops) < 4 * segmenter.batch_size):
            continue
        tracking = not stills and "tracking" not in plan.without
        labels = pseudo_labels(segmenter, crops, tracking=tracking)
        for example, label in zip(examples[-len(crops) :], labels, strict=True):
            example.mask, example.basis = label
        crops = []
        on_progress(Stage.LABELLING.progress(len(examples), total))
    return examples


def _close_after(runs: Sequence[Run], number: int) -> None:
    if number + 1 == len(runs) or runs[number + 1].recording is not runs[number].recording:
        runs[number].recording.media.close()

"""From sources to a pool: choose the frames and label them."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import cv2
import numpy as np
import torch

from polypengine.adaptation import sampling
from polypengine.adaptation.plan import LABELLING, SAMPLING, Plan
from polypengine.adaptation.pool import Basis, Example, Pool, hold_out
from polypengine.adaptation.sampling import Run, read_crop
from polypengine.adaptation.sources import TrainingRecording
from polypengine.adaptation.teacher import pseudo_labels
from polypengine.arrays import Picture
from polypengine.errors import InputError, UserError
from polypengine.inference.segmenter import Segmenter
from polypengine.media.images import resize
from polypengine.models.header import read_header
from polypengine.progress import OnProgress, Progress

FEWEST_FRAMES, FEWEST_CHECKED = 16, 8
_LARGEST_CROP = 720
"""Enough for the teacher's close-up."""


def gather(
    sources: Sequence[TrainingRecording],
    model: Path,
    plan: Plan,
    device: torch.device,
    on_progress: OnProgress,
) -> Pool:
    sources = list({source.key: source for source in sources}.values())
    side = read_header(model).settings.input_size
    examples = _checked(sampling.checked_frames(sources, plan.checked), side, on_progress)
    if not plan.frames and len(examples) < FEWEST_CHECKED:
        raise UserError(
            f"fine-tuning needs at least {FEWEST_CHECKED} checked frames, and has {len(examples)}"
        )
    if plan.frames:
        screening = "screening" not in plan.without
        found = sampling.candidates(sources, plan.frames, side, screening, on_progress)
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
    return Pool(examples, hold_out(examples, sources))


def _require_enough(frames: int) -> None:
    if frames < FEWEST_FRAMES:
        raise UserError(
            f"adapting needs at least {FEWEST_FRAMES} sharp, different frames from inside the "
            f"body, and these recordings give {frames}; add more recordings"
        )


def _checked(runs: Sequence[Run], side: int, on_progress: OnProgress) -> list[Example]:
    examples = []
    for number, (source, (index,)) in enumerate(runs):
        (crop, box), label = read_crop(source, index), source.labels[index]
        mask = np.zeros((side, side), np.bool_)
        if label.load is not None:
            shares = box.crop(label.load()).astype(np.float32)
            mask = cv2.resize(shares, (side, side), interpolation=cv2.INTER_AREA) > 0.5
        basis: Basis = "approved" if label.approved else "checked"
        square = resize(crop, side, side)
        examples.append(Example(square, mask, basis, source.key, source.name, index, number))
        _close_after(runs, number)
        on_progress(Progress(SAMPLING, 0, 1))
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
    for number, (source, frames) in enumerate(runs):
        for index in frames:
            with suppress(InputError):
                crop = read_crop(source, index)[0]
                crops.append(resize(crop, *(min(n, _LARGEST_CROP) for n in crop.shape[1::-1])))
                facts = source.key, source.name, index, first_run + number
                unlabelled = np.zeros((side, side), np.bool_)
                examples.append(Example(resize(crop, side, side), unlabelled, "unsure", *facts))
        _close_after(runs, number)
        # Stills wait for one another, to fill a batch.
        stills = source.recording.stills
        more = number + 1 < len(runs) and runs[number + 1].source is source
        if not crops or (stills and more and len(crops) < 4 * segmenter.batch_size):
            continue
        tracking = not stills and "tracking" not in plan.without
        labels = pseudo_labels(segmenter, crops, tracking=tracking)
        for example, label in zip(examples[-len(crops) :], labels, strict=True):
            example.mask, example.basis = label
        crops = []
        on_progress(Progress(LABELLING, len(examples), total))
    return examples


def _close_after(runs: Sequence[Run], number: int) -> None:
    if number + 1 == len(runs) or runs[number + 1].source is not runs[number].source:
        runs[number].source.recording.close()

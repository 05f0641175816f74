"""Trains MAST on labelled sets, from start to model file."""

import hashlib
import json
import os
import shutil
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any, Literal

import torch

from polypengine.datasets import LabelledSet
from polypengine.errors import InputError, UserError, describe
from polypengine.files import written_aside
from polypengine.mast.header import ModelHeader, fingerprint, read_metadata
from polypengine.mast.model_file import load_encoder_weights, require_new_model_path, save_model
from polypengine.mast.network import Mast
from polypengine.mast.settings import MastSettings
from polypengine.progress import OnProgress, Progress, ignore_progress
from polypengine.training.loop import Objective, Schedule, fit
from polypengine.training.objectives import EndToEnd, FrozenEncoder
from polypengine.training.pairs import Pairs
from polypengine.training.recipe import Recipe

_DROP_PATH = 0.1


def train(
    sets: Sequence[LabelledSet],
    out: Path,
    settings: MastSettings,
    recipe: Recipe,
    *,
    start: Path | Literal["pretrained", "random"],
    device: torch.device,
    checkpoint_seconds: float = 60,
    on_progress: OnProgress = ignore_progress,
) -> ModelHeader:
    """Write a new model to ``out``. The same call after an interruption carries on.

    ``start`` gives the encoder's first weights: a file, timm's download, or none.
    """
    require_new_model_path(out)
    sets = [one.for_training() for one in sets]
    if not any(sets):
        raise UserError(
            "every frame is in the validation or test split, so none is left to learn from"
        )
    torch.manual_seed(recipe.seed)
    network = _build(settings, start, 0 if recipe.frozen else _DROP_PATH).to(device)
    parent = fingerprint(start) if isinstance(start, Path) else None
    record = {
        "recipe": asdict(recipe),
        "start": parent or start,
        "sets": {one.name: len(one) for one in sets},
        "data": _check_data(sets, on_progress),
    }
    work = out.with_name(f"{out.name}.checkpoint")
    _claim(work, {**record, "settings": asdict(settings)})

    pairs = Pairs(sets, settings, recipe.seed)
    objective: Objective
    if recipe.frozen:
        frozen = FrozenEncoder(
            work / "features", recipe.cached_pairs, recipe.batch_size, recipe.seed
        )
        frozen.fill(network, pairs, on_progress)
        objective = frozen
    else:
        workers = min(12, (os.cpu_count() or 1) - 1) if device.type == "cuda" else 0
        objective = EndToEnd(pairs, recipe.batch_size, workers)
    schedule = Schedule(
        recipe.steps, recipe.head_rate, recipe.encoder_rate, recipe.seed, checkpoint_seconds
    )
    fit(network, objective, schedule, work / "state.pt", on_progress)

    record |= {"device": device.type, "torch": str(torch.__version__)}
    header = ModelHeader(settings, parent=parent, record=record)
    save_model(out, network, header)
    shutil.rmtree(work)
    return header


def _build(settings: MastSettings, start: Path | str, drop_path: float) -> Mast:
    if isinstance(start, Path):
        read_metadata(start)
    try:
        network = Mast(settings, pretrained=start == "pretrained", drop_path=drop_path)
    except UserError:
        raise
    except Exception as error:  # timm passes on whatever its download or its builder raised
        raise UserError(f"{settings.encoder} could not be set up: {describe(error)}") from error
    if isinstance(start, Path):
        load_encoder_weights(start, network)
    return network


def _check_data(sets: Sequence[LabelledSet], on_progress: OnProgress) -> str:
    """Read every sample now, so that a bad one cannot end the run hours in; return their hash."""
    samples = [sample for one in sets for clip in one.clips for sample in clip.samples]
    digest = hashlib.sha256()
    for done, sample in enumerate(samples, 1):
        sample.load()
        digest.update(sample.image.read_bytes() + sample.mask.read_bytes())
        on_progress(Progress("Checking frames", done, len(samples)))
    return digest.hexdigest()[:16]


def _claim(work: Path, run: dict[str, Any]) -> None:
    """Make the checkpoint folder, or check that the one there belongs to this very run."""
    note = work / "run.json"
    text = json.dumps(run, indent=1, sort_keys=True).encode()
    if note.exists():
        if note.read_bytes() != text:
            raise InputError(
                work, "left by a run with other data or settings; delete it or rename the model"
            )
        return
    if work.exists() and any(not path.name.startswith(".") for path in work.iterdir()):
        raise InputError(work, "training needs this folder for its checkpoints, but it is in use")
    work.mkdir(parents=True, exist_ok=True)
    with written_aside(note) as scratch:
        scratch.write_bytes(text)

"""Trains MAST on labelled sets, from start to model file."""

import hashlib
import os
import shutil
from collections.abc import Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Literal

import torch

from polypengine.datasets import LabelledSet
from polypengine.errors import InputError, UserError, describe
from polypengine.mast.network import Mast
from polypengine.mast.settings import MastSettings
from polypengine.mast.split import SplitModel
from polypengine.models.header import ModelHeader, fingerprint, read_header, read_metadata
from polypengine.models.model_file import (
    load_encoder_weights,
    load_model,
    require_new_model_path,
    save_model,
)
from polypengine.models.reference_set import reference_path
from polypengine.progress import OnProgress, Progress, ignore_progress
from polypengine.training import ranks, reference_set
from polypengine.training.checkpoints import checkpoint_dir, prepare_folder
from polypengine.training.dictionary import build_dictionary
from polypengine.training.loop import Objective, Schedule, fit
from polypengine.training.objectives import EndToEnd, FrozenEncoder, RefinementTraining
from polypengine.training.pairs import Pairs
from polypengine.training.recipe import Recipe, Tuning
from polypengine.training.tuning import HardViewTuning
from polypengine.wording import counted

_DROP_PATH = 0.1
_REFINEMENT_RATE = 2e-3
# The next three are upper limits: a short run uses fewer.
_REFINEMENT_VIEWS = 4000
_REFINEMENT_STEPS = 1200
_DICTIONARY_FRAMES = 400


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
    extend: bool = False,
    tuning: Tuning | None = None,
) -> ModelHeader:
    """Write a new model to ``out``. The same call after an interruption resumes.

    ``start`` gives the encoder's first weights: a file, timm's download, or none. To ``extend``
    is to keep all of MAST from that file, and make only `RefinementHead` and the dictionary.
    With ``tuning``, the whole model in that file is trained further, and keeps its own settings.
    """
    require_new_model_path(out)
    if tuning and (extend or recipe.frozen):
        raise UserError("tuning needs an encoder rate above 0, and cannot also extend a model")
    sets = [one.for_training() for one in sets]
    if not any(sets):
        raise UserError(
            "every frame is in the validation or test split, so none is left to learn from"
        )
    if recipe.batch_size % ranks.world_size():
        processes = counted(ranks.world_size(), "process")
        raise UserError(f"{processes} cannot share a batch of {recipe.batch_size}")
    torch.manual_seed(recipe.seed)
    if tuning:
        network = _tunable(start, tuning)
        settings = network.settings
    elif extend:
        network, settings = _extended(start, settings.finish)
    else:
        network = _build(settings, start, 0 if recipe.frozen else _DROP_PATH)
    network.to(device)
    parent = fingerprint(start) if isinstance(start, Path) else None
    record = {
        "recipe": asdict(recipe),
        "start": parent or start,
        "sets": {one.name: len(one) for one in sets},
        "data": _check_data(sets, on_progress),
    }
    if extend or tuning:
        record["extends"] = read_header(Path(start)).record
    if tuning:
        record["tuning"] = asdict(tuning)
    work = checkpoint_dir(out)
    prepare_folder(work, {**record, "settings": asdict(settings)})

    pairs, drawn = Pairs(sets, settings, recipe.seed), recipe.steps * recipe.batch_size
    schedule = Schedule(
        recipe.steps, recipe.head_rate, recipe.encoder_rate, recipe.seed, checkpoint_seconds
    )
    if tuning:
        hard = HardViewTuning(work / "mined", network, tuning, recipe)
        hard.fill(pairs, on_progress)
        schedule = replace(schedule, only=hard.trainable_prefixes(), cpu_bfloat=True)
        fit(network, hard, schedule, work / "state.pt", on_progress)
    elif not extend:
        objective = _objective(network, pairs, recipe, work, on_progress)
        fit(network, objective, schedule, work / "state.pt", on_progress)
    if settings.finish and not tuning:
        views = min(_REFINEMENT_VIEWS, drawn)
        refinement = RefinementTraining(work / "hard", views, 2 * recipe.batch_size, recipe.seed)
        refinement.fill(network, pairs, on_progress)
        steps = min(_REFINEMENT_STEPS, recipe.steps)
        schedule = Schedule(
            steps, _REFINEMENT_RATE, 0, recipe.seed, checkpoint_seconds, ("finish.",)
        )
        fit(network, refinement, schedule, work / "finish.pt", on_progress)

    record |= {"device": device.type, "torch": str(torch.__version__)}
    header = ModelHeader(settings, parent=parent, record=record)
    if ranks.rank() == 0:
        dictionary = None
        if network.encoder.is_plain:
            frames = min(_DICTIONARY_FRAMES, drawn, sum(map(len, sets)))
            dictionary = build_dictionary(network.encoder, pairs, frames, on_progress).tensors()
            views = min(reference_set.VIEWS, frames)
            built = reference_set.build_reference_set(
                SplitModel(network), pairs, views, on_progress
            )
            if built is not None:
                built.save(reference_path(out))
        save_model(out, network, header, dictionary)
        shutil.rmtree(work)
    return header


def _objective(
    network: Mast, pairs: Pairs, recipe: Recipe, work: Path, on_progress: OnProgress
) -> Objective:
    if recipe.frozen:
        frozen = FrozenEncoder(
            work / "features", recipe.cached_pairs, recipe.batch_size, recipe.seed
        )
        frozen.fill(network, pairs, on_progress)
        return frozen
    cores = (os.cpu_count() or 1) // int(os.environ.get("LOCAL_WORLD_SIZE", 1))
    workers = min(12, cores - 1) if network.encoder.mean.is_cuda else 0
    return EndToEnd(pairs, recipe.batch_size, max(0, workers))


def _tunable(start: Path | str, tuning: Tuning) -> Mast:
    if not isinstance(start, Path):
        raise UserError("only a model file can be tuned")
    network = load_model(start)[0]
    if not (network.encoder.is_plain and network.settings.shared_weights):
        raise InputError(start, "only a model with one shared, plain ViT encoder can be tuned")
    most = network.encoder.tapped[-1]
    if tuning.blocks > most:
        raise InputError(start, f"at most {most} of this encoder's blocks can be tuned")
    return network


def _extended(start: Path | str, finish: bool) -> tuple[Mast, MastSettings]:
    if not isinstance(start, Path):
        raise UserError("only a model file can be extended")
    old, header = load_model(start)
    network = Mast(replace(header.settings, finish=finish))
    kept = {k: v for k, v in old.state_dict().items() if not k.startswith("finish.")}
    network.load_state_dict(kept, strict=False)
    return network, network.settings


def _build(settings: MastSettings, start: Path | str, drop_path: float) -> Mast:
    if isinstance(start, Path):
        read_metadata(start)  # refuses a bad file before the network is built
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
        for file in filter(None, (sample.image, sample.mask)):
            digest.update(file.read_bytes())
        on_progress(Progress("Checking frames", done, len(samples)))
    return digest.hexdigest()[:16]

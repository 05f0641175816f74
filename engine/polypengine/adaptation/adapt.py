"""Adaptation and fine-tuning, from recordings to a model file with a verdict."""

import shutil
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import numpy as np
import torch

from polypengine.adaptation.comparison import settle
from polypengine.adaptation.gallery import gallery_folder, write_gallery
from polypengine.adaptation.gather import gather
from polypengine.adaptation.held_out import Judged
from polypengine.adaptation.objective import AdaptationObjective
from polypengine.adaptation.patches import Patches, match_patches
from polypengine.adaptation.plan import AdaptStage, Plan
from polypengine.adaptation.pool import POOL, Pool
from polypengine.adaptation.recordings import TrainingRecording, digest
from polypengine.errors import InputError, UserError
from polypengine.json_files import read_json
from polypengine.mast.split import SplitModel
from polypengine.media.recording import Decoding
from polypengine.models.header import ModelHeader, fingerprint, read_header
from polypengine.models.model_file import load_model, require_new_model_path, save_model
from polypengine.models.reference_set import ReferenceSet
from polypengine.progress import OnProgress, ignore_progress
from polypengine.shipped import MODEL, resource
from polypengine.training.checkpoints import RUN, checkpoint_dir, prepare_folder
from polypengine.training.loop import Schedule, fit
from polypengine.uniam.familiarity import Familiarity

_CHECKPOINT_SECONDS = 20


def adapt(
    recordings: Sequence[TrainingRecording],
    parent: Path,
    start: Path,
    out: Path,
    plan: Plan,
    device: torch.device,
    on_progress: OnProgress = ignore_progress,
) -> ModelHeader:
    """Write a model that begins as ``start`` and is compared with ``parent``.

    The same call after an interruption resumes. Unless the plan has no unchecked frames,
    ``start`` must have a dictionary.
    """
    require_new_model_path(out)
    checkpoint = checkpoint_dir(out)
    run = {
        "parent": [str(parent.absolute()), fingerprint(parent)],
        "start": [str(start.absolute()), fingerprint(start)],
        "plan": asdict(plan),
        "data": digest([(recording.key, sorted(recording.labels)) for recording in recordings]),
    }
    if revised := [one.key for one in recordings if one.media.effective_decoding > Decoding.FIRST]:
        run["data"] = digest(run["data"], revised)  # features of other pictures must not resume
    prepare_folder(checkpoint, run)
    if not (checkpoint / POOL).exists():
        try:
            _require_room(checkpoint, plan, start)
            gather(recordings, start, plan, device, on_progress).save(checkpoint / POOL)
        except BaseException:
            shutil.rmtree(checkpoint, ignore_errors=True)
            raise
    return resume(out, device, on_progress)


def resume(
    out: Path, device: torch.device, on_progress: OnProgress = ignore_progress
) -> ModelHeader:
    """Finish the run that was to write ``out``, from its own copy of the frames."""
    checkpoint = checkpoint_dir(out)
    run = read_json(checkpoint / RUN)
    for path, known in (run["parent"], run["start"]):
        read_header(Path(path))
        if fingerprint(Path(path)) != known:
            raise InputError(path, "the model has changed since this adaptation began")
    try:
        header = _finish(run, Pool.load(checkpoint / POOL), out, device, on_progress)
    except UserError:  # resuming would fail in the same way
        shutil.rmtree(checkpoint, ignore_errors=True)
        raise
    shutil.rmtree(checkpoint)
    return header


def _finish(
    run: dict[str, Any], pool: Pool, out: Path, device: torch.device, on_progress: OnProgress
) -> ModelHeader:
    plan, checkpoint = Plan(**run["plan"]), checkpoint_dir(out)
    parent, start = Path(run["parent"][0]), Path(run["start"][0])
    torch.manual_seed(plan.seed)
    network, started = load_model(start)
    model = SplitModel(network.to(device), plan.blocks)
    reference = _reference_set(model, start, started)
    first = {name: one.detach().clone() for name, one in network.named_parameters()}
    patches = _train(model, first, reference, pool, plan, start, checkpoint, on_progress)

    old, old_header = load_model(parent)
    old_model = Judged(SplitModel(old.to(device), plan.blocks), old_header.cutoff)
    compared = settle(Judged(model, started.cutoff), first, old_model, reference, pool, on_progress)

    record = {
        "method": "adapted" if plan.frames else "fine-tuned",
        "made": datetime.now(UTC).isoformat(timespec="seconds"),
        "device": device.type,
        "plan": run["plan"],
        "recordings": len({one.recording_key for one in pool.examples}),
        "frames": dict(Counter(one.basis for one in pool.examples)),
        "kept": compared.kept,
        "presence_shift": compared.presence_shift,
        **compared.verdict.to_record(),
    }
    header = ModelHeader(
        started.settings,
        started.cutoff,
        run["parent"][1],
        record,
        started.source or run["start"][1],
    )
    write_gallery(checkpoint / "gallery", compared.frames, pool.examples, patches)
    save_model(out, network.cpu(), header)
    if not gallery_folder(out).exists():
        (checkpoint / "gallery").rename(gallery_folder(out))
    return read_header(out)


def _reference_set(model: SplitModel, start: Path, header: ModelHeader) -> ReferenceSet | None:
    """An adapted model uses that of the trained one behind it, which has the same frozen blocks."""
    others = sorted(start.parent.glob(f"*{start.suffix}")) if header.source else []
    return ReferenceSet.find(model.frozen_hash, [start, resource(MODEL), *others])


def _train(
    model: SplitModel,
    first: Mapping[str, torch.Tensor],
    reference: ReferenceSet | None,
    pool: Pool,
    plan: Plan,
    start: Path,
    checkpoint: Path,
    on_progress: OnProgress,
) -> Patches | None:
    network, uniam = model.network, None
    if plan.frames:
        familiarity = Familiarity(start, network.encoder.mean.device)
        squares, learnt = zip(*((e.picture, e.role == "learn") for e in pool.examples), strict=True)
        patches = match_patches(familiarity, squares, learnt, plan.without, on_progress)
        uniam = familiarity.dictionary, patches
        del familiarity
    objective = AdaptationObjective(
        model, pool.examples, uniam, reference, plan, checkpoint / "views"
    )
    objective.fill(on_progress)
    share = objective.checked_share
    encoder_rate, head_rate = np.multiply(plan.rates, 1 - share) + np.multiply(
        plan.checked_rates, share
    )
    schedule = Schedule(
        plan.steps,
        float(head_rate),
        float(encoder_rate),
        plan.seed,
        _CHECKPOINT_SECONDS,
        objective.learners,
        cpu_bfloat=True,
    )
    fit(
        network,
        objective,
        schedule,
        checkpoint / "state.pt",
        lambda p: on_progress(AdaptStage.TRAINING.label(p)._replace(terms=objective.terms)),
        objective.critic,
    )
    with torch.no_grad():
        for name, parameter in network.named_parameters():
            parameter.lerp_(first[name], (1 - plan.kept) * (1 - share))
    return uniam[1] if uniam else None


def _require_room(checkpoint: Path, plan: Plan, start: Path) -> None:
    pixels = read_header(start).settings.input_size ** 2
    views = plan.views * pixels * (4 if plan.blocks is None else 12)
    models = start.stat().st_size * (10 if plan.blocks is None else 4)
    needed, free = (
        views + models + (plan.frames + plan.checked) * 4 * pixels,
        shutil.disk_usage(checkpoint).free,
    )
    if free < needed:
        raise InputError(
            checkpoint.parent,
            f"the disk is too full: {needed / 1e9:.1f} GB are needed and {free / 1e9:.1f} are free",
        )

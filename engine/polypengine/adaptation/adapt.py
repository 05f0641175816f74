"""Adaptation and fine-tuning, from sources to a judged model file."""

import shutil
from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict, replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import numpy as np
import torch

from polypengine.adaptation.gallery import gallery_folder, write_gallery
from polypengine.adaptation.gate import compare
from polypengine.adaptation.gather import gather
from polypengine.adaptation.patches import Patches, match_patches
from polypengine.adaptation.plan import Plan
from polypengine.adaptation.pool import POOL, Pool
from polypengine.adaptation.sources import TrainingRecording, digest
from polypengine.adaptation.student import Student
from polypengine.errors import InputError, UserError
from polypengine.inference.segmenter import Segmenter
from polypengine.manifest import read_json
from polypengine.mast.network import Mast
from polypengine.models.header import ModelHeader, fingerprint, read_header
from polypengine.models.model_file import load_model, require_new_model_path, save_model
from polypengine.progress import OnProgress, ignore_progress
from polypengine.training.checkpoints import RUN, checkpoint_dir, claim
from polypengine.training.loop import Schedule, fit
from polypengine.uniam.familiarity import Familiarity

_CHECKPOINT_SECONDS = 20


def adapt(
    sources: Sequence[TrainingRecording],
    parent: Path,
    start: Path,
    out: Path,
    plan: Plan,
    device: torch.device,
    on_progress: OnProgress = ignore_progress,
) -> ModelHeader:
    """Write a model that begins as ``start`` and is compared with ``parent``.

    The same call after an interruption carries on. Unless the plan has no unchecked frames,
    ``start`` must have a dictionary.
    """
    require_new_model_path(out)
    work = checkpoint_dir(out)
    run = {
        "parent": [str(parent.absolute()), fingerprint(parent)],
        "start": [str(start.absolute()), fingerprint(start)],
        "plan": asdict(plan),
        "data": digest([(source.key, sorted(source.labels)) for source in sources]),
    }
    claim(work, run)
    if not (work / POOL).exists():
        try:
            _require_room(work, plan, start)
            gather(sources, start, plan, device, on_progress).save(work / POOL)
        except BaseException:
            shutil.rmtree(work, ignore_errors=True)
            raise
    return resume(out, device, on_progress)


def resume(
    out: Path, device: torch.device, on_progress: OnProgress = ignore_progress
) -> ModelHeader:
    """Finish the run that was to write ``out``, from its own copy of the frames."""
    work = checkpoint_dir(out)
    run = read_json(work / RUN)
    for path, known in (run["parent"], run["start"]):
        read_header(Path(path))
        if fingerprint(Path(path)) != known:
            raise InputError(path, "the model has changed since this adaptation began")
    try:
        header = _finish(run, Pool.load(work / POOL), out, device, on_progress)
    except UserError:  # carrying on would end the same way
        shutil.rmtree(work, ignore_errors=True)
        raise
    shutil.rmtree(work)
    return header


def _finish(
    run: dict[str, Any], pool: Pool, out: Path, device: torch.device, on_progress: OnProgress
) -> ModelHeader:
    plan, work = Plan(**run["plan"]), checkpoint_dir(out)
    parent, start = Path(run["parent"][0]), Path(run["start"][0])
    torch.manual_seed(plan.seed)
    network, started = load_model(start)
    patches = _learn(network.to(device), pool, plan, start, work, on_progress)

    record = {
        "method": "adapted" if plan.frames else "fine-tuned",
        "made": datetime.now(UTC).isoformat(timespec="seconds"),
        "device": device.type,
        "plan": run["plan"],
        "recordings": len({one.source for one in pool.examples}),
        "frames": dict(Counter(one.basis for one in pool.examples)),
    }
    header = ModelHeader(
        started.settings,
        started.cutoff,
        run["parent"][1],
        record,
        started.source or run["start"][1],
    )
    # The gate judges the file, with its weights rounded as they will be in use.
    candidate = work / "candidate.safetensors"
    candidate.unlink(missing_ok=True)
    save_model(candidate, network.cpu(), header)
    verdict, compared = compare(
        pool, Segmenter(parent, device), Segmenter(candidate, device), on_progress
    )
    write_gallery(work / "gallery", compared, pool.examples, patches)
    save_model(out, network, replace(header, record={**record, "verdict": asdict(verdict)}))
    if not gallery_folder(out).exists():
        (work / "gallery").rename(gallery_folder(out))
    return read_header(out)


def _learn(
    network: Mast, pool: Pool, plan: Plan, start: Path, work: Path, on_progress: OnProgress
) -> Patches | None:
    uniam = None
    if plan.frames:
        familiarity = Familiarity(start, network.encoder.mean.device)
        uniam = (
            familiarity.dictionary,
            match_patches(familiarity, pool.examples, plan.without, on_progress),
        )
        del familiarity
    student = Student(network, pool.examples, uniam, plan, work / "views")
    student.fill(on_progress)
    share = student.checked_share
    encoder_rate, head_rate = np.multiply(plan.rates, 1 - share) + np.multiply(
        plan.checked_rates, share
    )
    schedule = Schedule(
        plan.steps,
        float(head_rate),
        float(encoder_rate),
        plan.seed,
        _CHECKPOINT_SECONDS,
        student.learners,
        cpu_bfloat=True,
    )
    before = {name: one.detach().clone() for name, one in network.named_parameters()}
    fit(
        network,
        student,
        schedule,
        work / "state.pt",
        lambda p: on_progress(p._replace(terms=student.terms)),
        student.critic,
    )
    with torch.no_grad():
        for name, parameter in network.named_parameters():
            parameter.lerp_(before[name], (1 - plan.kept) * (1 - share))
    return uniam[1] if uniam else None


def _require_room(work: Path, plan: Plan, start: Path) -> None:
    pixels = read_header(start).settings.input_size ** 2
    views = plan.views * pixels * (4 if plan.blocks is None else 12)
    models = start.stat().st_size * (10 if plan.blocks is None else 4)
    needed, free = (
        views + models + (plan.frames + plan.checked) * 4 * pixels,
        shutil.disk_usage(work).free,
    )
    if free < needed:
        raise InputError(
            work.parent,
            f"the disk is too full: {needed / 1e9:.1f} GB are needed and {free / 1e9:.1f} are free",
        )

"""Adapt a model to your own recordings, with or without labels.

It exits with 3 if the new model is written but not recommended.
"""

from argparse import ArgumentParser, Namespace
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import asdict, replace
from pathlib import Path
from typing import TYPE_CHECKING

from polypengine.adaptation.plan import default_plan
from polypengine.progress import OnProgress
from polypengine.uniam.parts import PARTS, UNIAM
from polypstudio.cli import common

if TYPE_CHECKING:
    from polypengine.adaptation.recordings import TrainingRecording

NOT_RECOMMENDED = 3


def configure(parser: ArgumentParser) -> None:
    add_options(parser, "VIDEO|FOLDER|PROJECT")
    common.add_stills_option(parser)
    parser.add_argument(
        "--frames", type=common.positive, metavar="N", help="unchecked frames to use"
    )
    parser.add_argument(
        "--without",
        action="append",
        default=[],
        choices=[*PARTS, "uniam"],
        metavar="PART",
        help="; ".join(f"{name}: {text}" for name, text in PARTS.items())
        + "; uniam: the first seven",
    )


def add_options(parser: ArgumentParser, inputs: str) -> None:
    parser.add_argument("inputs", nargs="+", type=Path, metavar=inputs)
    parser.add_argument("--out", type=Path, required=True, metavar="FILE", help="the new model")
    common.add_model_options(parser)
    parser.add_argument("--steps", type=common.positive, metavar="N")
    parser.add_argument("--seed", type=int, default=0)
    common.add_json_option(parser)


def run(args: Namespace) -> int:
    from polypengine.adaptation.recordings import training_recording
    from polypengine.media.opening import open_recording
    from polypstudio.predictions.models import source_model

    def read(path: Path, on_progress: OnProgress) -> "list[TrainingRecording]":
        with open_recording(path, stills=args.stills, on_progress=on_progress) as recording:
            return [training_recording(recording, path.name)]

    without = {part for name in args.without for part in (UNIAM if name == "uniam" else [name])}
    return learn(args, read, source_model(args.model), args.frames, tuple(sorted(without)))


def learn(
    args: Namespace,
    read: "Callable[[Path, OnProgress], list[TrainingRecording]]",
    start: Path,
    frames: int | None,
    without: tuple[str, ...] = (),
) -> int:
    """``read`` opens an input that is not a project."""
    from polypengine.adaptation.adapt import adapt
    from polypengine.adaptation.verdict import Verdict
    from polypengine.devices import choose_device
    from polypengine.models.header import read_header
    from polypengine.models.model_file import require_new_model_path
    from polypstudio.project.database import SUFFIX
    from polypstudio.project.store import Project
    from polypstudio.project.training_data import project_sources

    read_header(args.model)
    require_new_model_path(args.out)
    device = choose_device(args.device)
    plan = default_plan(device.type == "cuda").sized(frames, args.steps)
    plan = replace(plan, without=without, seed=args.seed)
    with ExitStack() as stack, common.progress_bars() as on_progress:
        sources = []
        for path in args.inputs:
            if path.suffix.lower() == SUFFIX:
                project = stack.enter_context(Project.open(path, read_only=True))
                snapshot = stack.enter_context(project.snapshot())
                sources += project_sources(snapshot, common.warn, on_progress)
            else:
                sources += read(path, on_progress)
        header = adapt(sources, args.model, start, args.out, plan, device, on_progress)
    verdict = Verdict.of(header)
    assert verdict is not None
    lines = [f"Wrote {args.out}", verdict.headline, verdict.basis, f"{'':50}parent    new  frames"]
    lines += [f"{r.name:50}{r.before:6.3f}{r.after:7.3f}{r.frames:8}" for r in verdict.rows]
    common.report(args, {"model": str(args.out), **asdict(header)}, "\n".join(lines))
    return 0 if verdict.recommended else NOT_RECOMMENDED

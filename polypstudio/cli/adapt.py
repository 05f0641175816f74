"""Adapt a model to your own recordings, with or without labels.

It exits with 3 if the new model is written but not recommended.
"""

from argparse import ArgumentParser, Namespace
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import asdict, replace
from itertools import groupby
from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias

from polypengine.adaptation.plan import default_plan
from polypengine.adaptation.verdict import Verdict
from polypengine.names import readable_name
from polypengine.progress import OnProgress
from polypengine.uniam.parts import PARTS, UNIAM
from polypstudio.cli import common
from polypstudio.formatting import clock

if TYPE_CHECKING:
    from polypengine.adaptation.recordings import TrainingRecording

NOT_RECOMMENDED = 3
_Reader: TypeAlias = "Callable[[list[Path], OnProgress], list[TrainingRecording]]"
"""Opens inputs that are not projects, under names that tell them apart."""


def configure(parser: ArgumentParser) -> None:
    outputs = parser.add_mutually_exclusive_group(required=True)
    outputs.add_argument("--out", type=Path, metavar="FILE", help="the new model")
    outputs.add_argument(
        "--suggest",
        type=common.positive,
        metavar="N",
        help="print the N frames most worth checking, and train nothing",
    )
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
    common.add_model_options(parser)
    parser.add_argument("--steps", type=common.positive, metavar="N")
    parser.add_argument("--seed", type=int, default=0)
    common.add_json_option(parser)


def run(args: Namespace) -> int:
    from polypengine.adaptation.recordings import recording_names, training_recording
    from polypengine.media.opening import open_recording
    from polypstudio.predictions.models import source_model

    def read(paths: list[Path], on_progress: OnProgress) -> "list[TrainingRecording]":
        found = []
        for path, name in zip(paths, recording_names(paths), strict=True):
            with open_recording(path, stills=args.stills, on_progress=on_progress) as recording:
                found.append(training_recording(recording, name))
        return found

    if args.suggest:
        return _print_suggestions(args, read, source_model(args.model))
    without = {part for name in args.without for part in (UNIAM if name == "uniam" else [name])}
    return learn(args, read, source_model(args.model), args.frames, tuple(sorted(without)))


def learn(
    args: Namespace,
    read: _Reader,
    start: Path,
    frames: int | None,
    without: tuple[str, ...] = (),
) -> int:
    from polypengine.adaptation.adapt import adapt
    from polypengine.devices import choose_device
    from polypengine.models.header import read_header
    from polypengine.models.model_file import require_new_model_path

    read_header(args.model)
    require_new_model_path(args.out)
    device = choose_device(args.device)
    plan = default_plan(device.type == "cuda").sized(frames, args.steps)
    plan = replace(plan, without=without, seed=args.seed)
    with common.progress_bars() as on_progress, _opened(args, read, on_progress) as sources:
        header = adapt(sources, args.model, start, args.out, plan, device, on_progress)
    verdict = Verdict.of(header)
    assert verdict is not None
    common.report(args, {"model": str(args.out), **asdict(header)}, _described(args.out, verdict))
    return 0 if verdict.recommended else NOT_RECOMMENDED


def _described(model: Path, verdict: Verdict) -> str:
    from polypengine.adaptation.gallery import gallery_folder, read_gallery

    lines = [f"Wrote {model}", "", verdict.headline]
    for bar in verdict.bars:
        change = " to ".join(bar.percentages)
        lines.append(f"  {bar.title:29}{change:18}{bar.caption}, {bar.source}")
    if changed := [one.caption for one in read_gallery(model) if one.kind == "changed"]:
        lines += ["", f"The frames that changed most are pictured in {gallery_folder(model)}:"]
        lines += [f"  {caption}" for caption in changed]
    lines += ["", f"Next: {verdict.next_step}", "", "Details", verdict.basis]
    lines.append(f"{'':50}parent    new  frames")
    lines += [f"{r.name:50}{r.before:6.3f}{r.after:7.3f}{r.frames:8}" for r in verdict.rows]
    return "\n".join(lines)


def _print_suggestions(args: Namespace, read: _Reader, start: Path) -> int:
    from polypengine.adaptation.suggestions import suggest
    from polypengine.devices import choose_device
    from polypengine.media.folder import ImageFiles

    device = choose_device(args.device)
    with common.progress_bars() as on_progress, _opened(args, read, on_progress) as sources:
        found = suggest(sources, args.model, start, args.suggest, device, on_progress)
    rows, lines = [], []
    for recording, frame, has_detection in found:
        media, name = recording.media, readable_name(recording.name)
        seconds = None if media.stills else round(float(media.times[frame]), 3)
        file = readable_name(media.file(frame).name) if isinstance(media, ImageFiles) else None
        facts = {"recording": name, "frame": frame, "seconds": seconds, "file": file}
        rows.append({**facts, "detection": has_detection})
        seen = "a polyp is detected" if has_detection else "nothing is detected"
        lines.append(f"{name}, frame {frame} ({file or clock(seconds or 0, 1)}): {seen}")
    common.report(args, {"frames": rows}, "\n".join(lines))
    return 0


@contextmanager
def _opened(
    args: Namespace, read: _Reader, on_progress: OnProgress
) -> "Iterator[list[TrainingRecording]]":
    from polypstudio.project.database import SUFFIX
    from polypstudio.project.store import Project
    from polypstudio.project.training_data import project_sources

    with ExitStack() as stack:
        sources = []
        for are_projects, paths in groupby(args.inputs, lambda one: one.suffix.lower() == SUFFIX):
            if not are_projects:
                sources += read(list(paths), on_progress)
                continue
            for path in paths:
                project = stack.enter_context(Project.open(path, read_only=True))
                snapshot = stack.enter_context(project.snapshot())
                sources += project_sources(snapshot, common.warn, on_progress)
        yield sources

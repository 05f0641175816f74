"""Score a model, or the predictions that another one saved, on labelled sets."""

from argparse import ArgumentParser, ArgumentTypeError, Namespace
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from polypengine.errors import UserError
from polypengine.files import require_unused_folder
from polypengine.inference.modes import default_mode
from polypengine.shipped import MODEL, resource
from polypstudio.cli import common

if TYPE_CHECKING:
    from polypengine.datasets import LabelledSet
    from polypengine.evaluation.scores import Scores
    from polypengine.inference.segmenter import Segmenter


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("sets", nargs="+", type=Path, metavar="SET")
    common.add_model_options(parser)
    parser.add_argument(
        "--predictions",
        type=Path,
        metavar="DIR",
        help="score the masks or probability maps in this folder, and run no model",
    )
    common.add_cutoff_option(parser)
    common.add_mode_option(parser)
    common.add_float32_option(parser)
    parser.add_argument("--alone", action="store_true", help="show the model no other frame")
    parser.add_argument(
        "--task",
        choices=["segment", "clicks", "propagate", "review", "findings"],
        default="segment",
    )
    sam = parser.add_mutually_exclusive_group()
    sam.add_argument("--sam", type=Path, metavar="DIR", help="default: the downloaded one, if any")
    sam.add_argument("--no-sam", action="store_true")
    parser.add_argument(
        "--sam-tracker",
        action="store_true",
        help="let SAM's tracker vote in propagation on a CPU too, as it does on a GPU",
    )
    parser.add_argument(
        "--checked",
        type=_counts,
        default="0,1,3,5",
        metavar="N,N",
        help="the numbers of checked frames a clip to propagate from (default: %(default)s)",
    )
    parser.add_argument(
        "--frames",
        type=common.positive,
        default=100,
        metavar="N",
        help="frames of each set to click on",
    )
    parser.add_argument("--all-metrics", action="store_true", help="add the paper's other five")
    parser.add_argument(
        "--curves",
        type=Path,
        metavar="DIR",
        help="plot PR, F, E and Dice against false alarms, or the review",
    )
    parser.add_argument(
        "--protocol",
        choices=["pooled", "sun-seg"],
        default="pooled",
        help="sun-seg adds that benchmark's figures, for comparing with papers",
    )
    common.add_json_option(parser)


def _counts(text: str) -> list[int]:
    parts = text.split(",")
    if not all(part.strip().isdecimal() for part in parts):
        raise ArgumentTypeError(f"{text!r} is not whole numbers with commas between")
    return [int(part) for part in parts]


def run(args: Namespace) -> int:
    from polypengine.evaluation.paper import require_extra

    if args.task != "segment" and (
        args.cutoff or args.all_metrics or args.protocol != "pooled" or args.mode or args.alone
    ):
        raise UserError(
            "--mode, --alone, --cutoff, --all-metrics and --protocol go only with --task segment"
        )
    runs_model = args.model != resource(MODEL) or args.mode or args.alone or args.float32
    if args.predictions and (runs_model or args.task != "segment"):
        raise UserError(
            "--predictions runs no model, so it cannot go with --model, --mode, --alone, "
            "--float32 or another --task"
        )
    sets = common.true_sets(args.sets)
    paper_metrics, sun_seg = args.all_metrics or bool(args.curves), args.protocol == "sun-seg"
    if paper_metrics or sun_seg:
        require_extra()
    if args.curves and args.task not in ("segment", "review"):
        common.warn(f"--task {args.task} has no curves, so {args.curves} is not written")
    elif args.curves:
        require_unused_folder(args.curves)
    if args.task != "segment":
        return _run_assisted(args, sets, common.load_segmenter(args))

    score = _saved_predictions(args, sets) if args.predictions else _model(args)
    with common.progress_bars() as on_progress:
        scores = {
            one.name: score(
                one, paper_metrics=paper_metrics, sun_seg=sun_seg, on_progress=on_progress
            )
            for one in sets
        }
    figures = {name: one.figures for name, one in scores.items()}
    common.report(args, figures, "\n\n".join([_table(figures), *_clip_tables(figures)]))
    if args.curves:
        from polypengine.evaluation.plots import write_curves, write_false_alarm_curves

        write_curves(args.curves, {name: one.curves for name, one in scores.items()})
        write_false_alarm_curves(args.curves, figures)
    return 0


def _model(args: Namespace) -> "Callable[..., Scores]":
    segmenter = common.load_segmenter(args)

    from polypengine.evaluation.segmentation import evaluate

    cutoff, mode = args.cutoff or segmenter.header.cutoff, args.mode or default_mode(segmenter)
    return partial(evaluate, segmenter=segmenter, cutoff=cutoff, mode=mode, alone=args.alone)


def _saved_predictions(args: Namespace, sets: "list[LabelledSet]") -> "Callable[..., Scores]":
    from polypengine.evaluation.saved_predictions import SavedPredictions

    saved = SavedPredictions(args.predictions, sets, common.warn)
    return partial(saved.evaluate, cutoff=args.cutoff or 0.5)


def _run_assisted(args: Namespace, sets: "list[LabelledSet]", segmenter: "Segmenter") -> int:
    from polypengine.assist.sam import Sam
    from polypengine.evaluation.clicks import evaluate_clicks
    from polypengine.evaluation.findings import evaluate_findings
    from polypengine.evaluation.propagation import evaluate_propagation
    from polypengine.evaluation.reviewer import simulate_review
    from polypstudio.paths import sam_folder

    folder = args.sam or (sam_folder() if sam_folder().is_dir() else None)
    sam = (
        Sam(folder, segmenter.device)
        if folder and not args.no_sam and args.task != "findings"
        else None
    )
    if args.sam_tracker and sam is None:
        raise UserError(
            "--sam-tracker needs SAM: give --sam DIR, or run `polypstudio download sam`"
        )
    votes = args.sam_tracker or segmenter.device.type == "cuda"
    with common.progress_bars() as on_progress:
        if args.task == "findings":
            figures = {"joined": evaluate_findings(sets, segmenter, on_progress)}
        elif args.task == "clicks":
            figures = {
                one.name: evaluate_clicks(one, segmenter, sam, args.frames, on_progress)
                for one in sets
            }
        elif args.task == "propagate":
            figures = {
                one.name: evaluate_propagation(
                    one, segmenter, sam, on_progress, counts=args.checked, sam_tracker=votes
                )
                for one in sets
            }
        else:
            figures = {
                one.name: simulate_review(one, segmenter, sam, on_progress, sam_tracker=votes)
                for one in sets
            }
    common.report(args, figures, "\n\n".join([_table(figures), *_checked_tables(figures)]))
    if args.curves and args.task == "review":
        from polypengine.evaluation.plots import write_review_curves

        write_review_curves(args.curves, figures)
    return 0


def _cell(value: Any) -> str:
    if isinstance(value, list):
        return " ".join(map(_cell, value))
    return "-" if value is None else f"{value:.3f}" if isinstance(value, float) else str(value)


def _clip_tables(figures: dict[str, dict[str, Any]]) -> Iterator[str]:
    """A table for each set of clips, with one row for each clip."""
    for name, values in figures.items():
        if clips := values["by_clip"]:
            headings = [key.replace("_", " ") for key in next(iter(clips.values()))]
            rows = [(clip, [*map(_cell, one.values())]) for clip, one in clips.items()]
            yield _aligned([(name, headings), *rows])


def _checked_tables(figures: dict[str, dict[str, Any]]) -> Iterator[str]:
    """A table for each set that was propagated, with one column for each count of frames."""
    for name, values in figures.items():
        if len(counts := values.get("by_checked_frames", {})) > 1:
            columns = {f"{count} checked": one for count, one in counts.items()}
            yield f"{name}\n{_table(columns)}"


def _table(figures: dict[str, dict[str, Any]]) -> str:
    """One column for each set."""
    rows: dict[str, list[str]] = {"": list(figures)}
    for column, values in enumerate(figures.values()):
        flat = {
            key: value
            for key, value in values.items()
            if not isinstance(value, dict) and not key.endswith("curve")
        }
        for size, group in values.get("by_size", {}).items():
            label = f"dice, lesions {size.replace('_percent', ' %')}"
            flat[label] = f"{_cell(group['dice'])} ({group['polyp_frames']})"
        for rate, best in values.get("dice_at_false_alarm_rate", {}).items():
            flat[f"dice at false alarm rate {rate}"] = best
        flat |= {f"SUN-SEG {key}": value for key, value in values.get("sun_seg", {}).items()}
        for key, value in flat.items():
            rows.setdefault(key.replace("_", " "), [""] * len(figures))[column] = _cell(value)
    return _aligned(list(rows.items()))


def _aligned(rows: list[tuple[str, list[str]]]) -> str:
    labels, cells = zip(*rows, strict=True)
    first = max(map(len, labels))
    widths = [max(map(len, column)) + 2 for column in zip(*cells, strict=True)]
    return "\n".join(
        label.ljust(first) + "".join(map(str.rjust, values, widths)) for label, values in rows
    )

"""Score a model on labelled sets."""

from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import Any

from polypengine.files import require_unused_folder
from polypstudio.cli import common


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("sets", nargs="+", type=Path, metavar="SET")
    common.add_model_options(parser)
    common.add_cutoff_option(parser)
    parser.add_argument("--task", choices=["segment"], default="segment")
    parser.add_argument("--all-metrics", action="store_true", help="add the paper's other five")
    parser.add_argument("--curves", type=Path, metavar="DIR", help="plot the PR, F and E curves")
    parser.add_argument(
        "--protocol",
        choices=["pooled", "sun-seg"],
        default="pooled",
        help="sun-seg adds that benchmark's figures: by clip, with the best of 256 cut-offs",
    )
    common.add_json_option(parser)


def run(args: Namespace) -> int:
    from polypengine.datasets import find_sets
    from polypengine.evaluation.paper import require_extra

    sets = find_sets(args.sets)
    paper_metrics, sun_seg = args.all_metrics or bool(args.curves), args.protocol == "sun-seg"
    if paper_metrics or sun_seg:
        require_extra()
    if args.curves:
        require_unused_folder(args.curves)
    segmenter = common.load_segmenter(args)

    from polypengine.evaluation.segmentation import evaluate

    with common.progress_bars() as on_progress:
        scores = {
            labelled.name: evaluate(
                labelled,
                segmenter,
                args.cutoff or segmenter.header.cutoff,
                paper_metrics=paper_metrics,
                sun_seg=sun_seg,
                on_progress=on_progress,
            )
            for labelled in sets
        }
    figures = {name: score.figures for name, score in scores.items()}
    common.report(args, figures, _table(figures))
    if args.curves:
        from polypengine.evaluation.plots import write_curves

        write_curves(args.curves, {name: score.curves for name, score in scores.items()})
    return 0


def _table(figures: dict[str, dict[str, Any]]) -> str:
    """One column for each set."""
    rows: dict[str, list[str]] = {"": list(figures)}
    for values in figures.values():
        flat = {key: value for key, value in values.items() if key != "sun_seg"}
        flat |= {f"SUN-SEG {key}": value for key, value in values.get("sun_seg", {}).items()}
        for key, value in flat.items():
            cell = "-" if value is None else f"{value:.3f}" if isinstance(value, float) else value
            rows.setdefault(key.replace("_", " "), []).append(str(cell))
    first = max(map(len, rows))
    widths = [max(6, len(name)) + 2 for name in figures]
    return "\n".join(
        label.ljust(first) + "".join(map(str.rjust, cells, widths)) for label, cells in rows.items()
    )

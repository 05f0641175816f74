"""Write a mask for every frame of videos, image folders or a project's recordings.

Run again with the same folder, it skips the recordings that are finished.
"""

from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from functools import cache, partial
from pathlib import Path
from typing import TYPE_CHECKING

from polypstudio.cli import common

if TYPE_CHECKING:
    from polypstudio.jobs.archive import Order, Result, Settings


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("inputs", nargs="+", type=Path, metavar="INPUT")
    parser.add_argument(
        "--out", type=Path, required=True, metavar="DIR", help="new, empty, or an earlier run's"
    )
    common.add_model_options(parser)
    common.add_cutoff_option(parser)
    common.add_mode_options(parser)
    common.add_stills_option(parser)
    parser.add_argument("--overlay", action="store_true", help="also write overlay.mp4")
    parser.add_argument(
        "--field-of-view",
        type=common.four_numbers,
        metavar="X,Y,W,H",
        help="the endoscope's picture in pixels (default: found for each recording)",
    )
    parser.add_argument(
        "--cache", action="store_true", help="also keep the predictions, for the window"
    )
    parser.add_argument("--ray", metavar="ADDRESS|local", help="spread the work over a Ray cluster")
    parser.add_argument(
        "--cores", type=common.positive, default=2, metavar="N", help="of each Ray worker (2)"
    )
    common.add_json_option(parser)


def run(args: Namespace) -> int:
    """A bad input is reported and the others go on, so that a night's run is not lost to one."""
    from polypengine.mast.header import fingerprint, read_header
    from polypengine.media.field_of_view import Box
    from polypstudio.jobs.archive import Settings, check_folder, make_orders
    from polypstudio.jobs.cache_space import import_predictions

    header = read_header(args.model)
    cutoff, model = args.cutoff or header.cutoff, fingerprint(args.model)
    settings = Settings(model, cutoff, args.mode, args.float32, args.overlay, args.cache)
    check_folder(args.out, settings)
    field = args.field_of_view and Box(*args.field_of_view)
    orders = make_orders(args.inputs, args.out, args.stills, field)
    results: dict[str, Result] = {order.out.name: {"input": str(order.path)} for order in orders}
    lines = []
    for order, result in _results(args, orders, settings):
        results[order.out.name] |= result
        if problem := result.get("error") or result["warning"]:
            common.warn(" ".join(f"{order.path}: {problem}".splitlines()))
        if "error" not in result:
            if args.cache:
                import_predictions(order.out)
            found = f"a polyp in {result['frames_with_polyp']} of {result['frames']} frames"
            lines.append(f"{order.out}: {found}{' (done earlier)' if 'skipped' in result else ''}")
    if lines:
        common.report(args, results, "\n".join(lines))
    return 0 if len(lines) == len(results) else common.BAD_INPUT


def _results(
    args: Namespace, orders: "list[Order]", settings: "Settings"
) -> "Iterator[tuple[Order, Result]]":
    from polypengine.progress import Progress
    from polypstudio.jobs.archive import segment_order
    from polypstudio.jobs.cluster import segment_on_cluster

    with common.progress_bars() as on_progress:
        if args.ray:
            results = segment_on_cluster(
                args.ray, orders, settings, args.model, args.device, args.cores
            )
            for done, result in enumerate(results, 1):
                on_progress(Progress("Recordings", done, len(orders)))
                yield result
        else:
            load = cache(partial(common.load_segmenter, args))
            yield from ((one, segment_order(one, settings, load, on_progress)) for one in orders)

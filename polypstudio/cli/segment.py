"""Write a mask for every frame of videos, image folders or a project's recordings.

Run again with the same folder, it skips the recordings that are finished.
"""

from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from functools import cache, partial
from pathlib import Path
from typing import TYPE_CHECKING

from polypstudio.cli import common
from polypstudio.formatting import counted

if TYPE_CHECKING:
    from polypstudio.batch.archive import Result, SegmentRequest, SegmentSettings


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("inputs", nargs="+", type=Path, metavar="INPUT")
    parser.add_argument(
        "--out", type=Path, required=True, metavar="DIR", help="new, empty, or an earlier run's"
    )
    common.add_model_options(parser)
    common.add_cutoff_option(parser)
    common.add_mode_option(parser)
    common.add_float32_option(parser)
    common.add_stills_option(parser)
    parser.add_argument("--overlay", action="store_true", help="also write overlay.mp4")
    parser.add_argument(
        "--probabilities", action="store_true", help="also write a probability map of each frame"
    )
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
    from polypengine.media.field_of_view import Box
    from polypengine.models.header import fingerprint, read_header
    from polypstudio.batch.archive import SegmentSettings, check_folder, make_requests
    from polypstudio.predictions.cache_limit import import_predictions

    header = read_header(args.model)
    cutoff, model = args.cutoff or header.cutoff, fingerprint(args.model)
    settings = SegmentSettings(
        model, cutoff, args.mode, args.float32, args.overlay, args.cache, args.probabilities
    )
    check_folder(args.out, settings)
    field = args.field_of_view and Box(*args.field_of_view)
    requests = make_requests(args.inputs, args.out, args.stills, field)
    results: dict[str, Result] = {
        request.out.name: {"input": str(request.path)} for request in requests
    }
    lines = []
    for request, result in _results(args, requests, settings):
        results[request.out.name] |= result
        if problem := result.get("error") or result["warning"]:
            common.warn(" ".join(f"{request.path}: {problem}".splitlines()))
        if "error" not in result:
            if args.cache:
                import_predictions(request.out)
            frames = counted(result["frames"], "frame")
            found = f"a polyp in {result['frames_with_polyp']:,} of {frames}"
            lines.append(
                f"{request.out}: {found}{' (done earlier)' if 'skipped' in result else ''}"
            )
    if lines:
        common.report(args, results, "\n".join(lines))
    return 0 if len(lines) == len(results) else common.BAD_INPUT


def _results(
    args: Namespace, requests: "list[SegmentRequest]", settings: "SegmentSettings"
) -> "Iterator[tuple[SegmentRequest, Result]]":
    from polypengine.progress import Progress
    from polypstudio.batch.archive import segment_request
    from polypstudio.batch.cluster import segment_on_cluster

    with common.progress_bars() as on_progress:
        if args.ray:
            results = segment_on_cluster(
                args.ray, requests, settings, args.model, args.device, args.cores
            )
            for done, result in enumerate(results, 1):
                on_progress(Progress("Recordings", done, len(requests)))
                yield result
        else:
            load = cache(partial(common.load_segmenter, args))
            yield from (
                (one, segment_request(one, settings, load, on_progress)) for one in requests
            )

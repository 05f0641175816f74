"""Write a mask for every frame of videos or image folders."""

from argparse import ArgumentParser, Namespace
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

from polypengine.errors import InputError
from polypengine.files import distinct_names, require_unused_folder
from polypstudio.cli import common

if TYPE_CHECKING:
    from polypengine.media.field_of_view import Box
    from polypengine.media.recording import Recording


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("inputs", nargs="+", type=Path, metavar="INPUT")
    parser.add_argument("--out", type=Path, required=True, metavar="DIR", help="new or empty")
    common.add_model_options(parser)
    common.add_cutoff_option(parser)
    parser.add_argument("--mode", choices=["standard"], default="standard")
    parser.add_argument("--stills", action="store_true", help="a folder's images are unrelated")
    parser.add_argument("--overlay", action="store_true", help="also write overlay.mp4")
    parser.add_argument(
        "--field-of-view",
        type=common.four_numbers,
        metavar="X,Y,W,H",
        help="the endoscope's picture in pixels (default: found for each recording)",
    )
    common.add_json_option(parser)


def run(args: Namespace) -> int:
    """A bad input is reported and the others go on, so that a night's run is not lost to one."""
    from polypengine.media.opening import open_recording

    require_unused_folder(args.out)
    segmenter = None
    results: dict[str, dict[str, Any]] = {}
    lines = []
    for name, path in zip(distinct_names(args.inputs), args.inputs, strict=True):
        try:
            with (
                common.progress_bars() as on_progress,
                open_recording(path, stills=args.stills, on_progress=on_progress) as recording,
            ):
                if recording.warning:
                    common.warn(f"{path}: {recording.warning}")
                field = _field_of_view(recording, args)
                segmenter = segmenter or common.load_segmenter(args)

                from polypengine.inference.batch import segment_recording

                done = segment_recording(
                    recording,
                    segmenter,
                    args.out / name,
                    field=field,
                    cutoff=args.cutoff or segmenter.header.cutoff,
                    overlay=args.overlay,
                    on_progress=on_progress,
                )
        except InputError as error:
            if error.path == args.model:
                raise
            common.warn(str(error))
            results[name] = {"input": str(path), "error": error.cause}
            continue
        results[name] = {"input": str(path), **asdict(done), "warning": recording.warning}
        lines.append(
            f"{args.out / name}: a polyp in {done.frames_with_polyp} of {done.frames} frames"
        )
    if lines:
        common.report(args, results, "\n".join(lines))
    return 0 if len(lines) == len(results) else common.BAD_INPUT


def _field_of_view(recording: "Recording", args: Namespace) -> "Box | None":
    from polypengine.media.field_of_view import Box

    if args.field_of_view is None:
        return recording.field_of_view()
    if recording.stills:
        raise InputError(recording.path, "stills each have their own field of view; give none")
    field, (width, height) = Box(*args.field_of_view), recording.size
    if not field.fits(width, height):
        raise InputError(recording.path, f"the field of view is tiny, or outside {width}x{height}")
    return field

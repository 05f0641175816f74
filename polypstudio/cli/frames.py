"""Write a recording's frames as PNG files."""

from argparse import ArgumentParser, ArgumentTypeError, Namespace
from pathlib import Path

from polypengine.files import require_unused_folder
from polypengine.progress import Progress
from polypstudio.cli import common
from polypstudio.formatting import counted


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("input", type=Path, metavar="INPUT")
    parser.add_argument("--out", type=Path, required=True, metavar="DIR", help="new or empty")
    parser.add_argument(
        "--index", type=_indices, metavar="5,120,3", help="frames, counted from 0 (default: all)"
    )
    common.add_json_option(parser)


def _indices(text: str) -> list[int]:
    try:
        return list(dict.fromkeys(int(part) for part in text.split(",")))
    except ValueError:
        raise ArgumentTypeError(f"{text!r} is not whole numbers with commas between") from None


def run(args: Namespace) -> int:
    from polypengine.media.images import write_png
    from polypengine.media.opening import open_recording

    require_unused_folder(args.out)
    with (
        common.progress_bars() as on_progress,
        open_recording(args.input, on_progress=on_progress) as recording,
    ):
        count = len(recording)
        indices = args.index or range(count)
        for index in indices:
            recording.require_frame(index)
        if recording.warning and not recording.stills:
            common.warn(f"{args.input}: {recording.warning}")
        args.out.mkdir(parents=True, exist_ok=True)
        for done, index in enumerate(indices, 1):
            write_png(args.out / f"{index:06d}.png", recording.read(index))
            on_progress(Progress("Writing frames", done, len(indices)))
    result = {
        "written": len(indices),
        "frames": count,
        "width": recording.size[0],
        "height": recording.size[1],
        "frame_rate": recording.frame_rate,
        "warning": recording.warning,
    }
    common.report(args, result, f"Wrote {len(indices)} of {counted(count, 'frame')} to {args.out}")
    return 0

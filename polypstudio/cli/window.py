"""Open the PolypStudio window. It is a research tool, not a medical device."""

import ctypes
import sys
from argparse import ArgumentParser, Namespace
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path

from polypengine.errors import InputError, UserError
from polypengine.files import unused_path
from polypengine.shipped import DEMO, MODEL, resource
from polypstudio.cli import common


def configure(parser: ArgumentParser) -> None:
    what = parser.add_mutually_exclusive_group()
    what.add_argument("path", nargs="?", type=Path, metavar="VIDEO|FOLDER|PROJECT")
    what.add_argument("--demo", action="store_true", help="open a synthetic clip")
    common.add_model_options(parser)
    parser.set_defaults(model=None, device=None)  # the window has settings of its own


def run(args: Namespace) -> int:
    from polypstudio.ui.display import has_display

    if not has_display():
        if args.demo:
            return _write_demo(args)
        if args.path and not args.path.exists():
            raise InputError(args.path, "no such file, folder or command")
        raise UserError(
            "there is no display for the window; --help lists the commands that need none"
        )

    _load_torch_runtime()

    from polypstudio.ui.app import run_window

    return run_window(resource(DEMO) if args.demo else args.path, args.model, args.device)


def _load_torch_runtime() -> None:
    """On Windows, torch is reported not to load after Qt unless its core library came first."""
    if sys.platform == "win32" and (spec := find_spec("torch")) and spec.origin:
        with suppress(OSError):  # importing torch will say what is wrong
            ctypes.CDLL(str(Path(spec.origin).parent / "lib" / "c10.dll"))


def _write_demo(args: Namespace) -> int:
    from polypengine.inference.batch import segment_recording
    from polypengine.media.opening import open_recording

    out = unused_path(Path("polypstudio-demo"))
    common.warn("there is no display, so the synthetic demo is written as a video instead")
    args.model, args.device = args.model or resource(MODEL), args.device or "auto"
    segmenter = common.load_segmenter(args)
    with open_recording(resource(DEMO)) as demo, common.progress_bars() as on_progress:
        field, cutoff = demo.field_of_view(), segmenter.header.cutoff
        segment_recording(
            demo, segmenter, out, field=field, cutoff=cutoff, overlay=True, on_progress=on_progress
        )
    print(f"Wrote {(out / 'overlay.mp4').absolute()}")
    return 0

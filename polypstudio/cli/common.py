"""Options and output that the commands share."""

import json
import sys
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from collections.abc import Container, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, NoReturn

from tqdm import tqdm

from polypengine.errors import InputError
from polypengine.inference.modes import MODES
from polypengine.progress import OnProgress, Progress
from polypengine.shipped import MODEL, resource
from polypengine.wording import counted
from polypstudio.paths import conversions_folder

if TYPE_CHECKING:
    from polypengine.datasets import LabelledSet
    from polypengine.inference.segmenter import Segmenter

BAD_INPUT = 2


def add_device_option(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--device", default="auto", metavar="D", help="auto (the default), cpu, cuda or cuda:N"
    )


def add_model_options(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--model",
        type=Path,
        default=resource(MODEL),
        metavar="M",
        help="a model file (default: the shipped model)",
    )
    add_device_option(parser)


def add_mode_option(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--mode", choices=MODES, help="default: careful on a GPU, and standard on a CPU"
    )


def add_float32_option(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--float32", action="store_true", help="no int8 on a CPU, no half precision on a GPU"
    )


def add_stills_option(parser: ArgumentParser) -> None:
    parser.add_argument("--stills", action="store_true", help="a folder's images are unrelated")


def add_recording_option(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--recording", action="append", metavar="NAME", help="only this one; repeatable"
    )


def require_recordings(args: Namespace, known: Container[str]) -> None:
    """Refuse a ``--recording`` that is not one of the project's names."""
    for name in args.recording or ():
        if name not in known:
            raise InputError(args.project, f"it has no recording called {name!r}")


def add_json_option(parser: ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print the result as one JSON value")


def report(args: Namespace, result: Any, text: str) -> None:
    """Print a command's result on stdout, for a program or for a person."""
    print(json.dumps(result, indent=2, allow_nan=False) if args.json else text)


def warn(message: str) -> None:
    tqdm.write(f"polypstudio: {message}", file=sys.stderr)


@contextmanager
def progress_bars() -> Iterator[OnProgress]:
    """Show one bar for each stage on stderr. Quick stages show nothing."""
    bars: dict[str, tqdm[NoReturn]] = {}

    def show(progress: Progress) -> None:
        if progress.stage not in bars:
            for finished in bars.values():
                finished.close()
            bars.clear()
            bars[progress.stage] = tqdm(
                desc=progress.stage,
                total=progress.total,
                initial=progress.done,
                delay=2,
                mininterval=0.2 if sys.stderr.isatty() else 10,
            )
        bar = bars[progress.stage]
        if progress.loss is not None:
            bar.set_postfix(loss=f"{progress.loss:.3f}", refresh=False)
        bar.update(progress.done - bar.n)

    try:
        yield show
    finally:
        for bar in bars.values():
            bar.close()


def true_sets(paths: Sequence[Path]) -> "list[LabelledSet]":
    """Labelled sets whose masks will be taken for the truth, with a warning where they are not."""
    from polypengine.datasets import find_sets

    sets = find_sets(paths)
    for one in (one for one in sets if one.unchecked):
        warn(
            f"Nobody checked {one.unchecked:,} of the {counted(len(one), 'frame')} of {one.name}, "
            "but all are taken for the truth. To leave those out, export without --propagated, "
            "--predicted and --rejected."
        )
    return sets


def load_segmenter(args: Namespace) -> "Segmenter":
    """The model that the options name. A bad file is refused before torch is imported."""
    from polypengine.models.header import read_header

    read_header(args.model)

    from polypengine.devices import choose_device
    from polypengine.inference.segmenter import Segmenter

    device, float32 = choose_device(args.device), getattr(args, "float32", False)
    return Segmenter(args.model, device, warn, float32=float32, conversions=conversions_folder())


def add_cutoff_option(parser: ArgumentParser) -> None:
    def probability(text: str) -> float:
        if not 0 < float(text) < 1:
            raise ArgumentTypeError(f"{text} is not between 0 and 1")
        return float(text)

    parser.add_argument(
        "--cutoff",
        type=probability,
        metavar="P",
        help="the probability above which a pixel is polyp (default: the model's)",
    )


def four_numbers(text: str) -> list[int]:
    parts = text.split(",")
    if len(parts) != 4 or not all(part.strip().isdecimal() for part in parts):
        raise ArgumentTypeError(f"{text!r} is not four whole numbers with commas between")
    return [int(part) for part in parts]


def positive(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise ArgumentTypeError(f"{text!r} is not a whole number above 0")
    return int(text)

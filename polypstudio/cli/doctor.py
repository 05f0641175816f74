"""Check the installation: versions, device, model and display. It segments a few demo frames."""

import tempfile
from argparse import ArgumentParser, Namespace
from importlib.util import find_spec
from pathlib import Path

from polypengine.progress import Progress
from polypstudio.cli import common


def configure(parser: ArgumentParser) -> None:
    common.add_model_options(parser)
    parser.add_argument(
        "--thorough",
        action="store_true",
        help="also check each mode, speed, SAM, adaptation and the fall-back to the CPU; this "
        "takes a few minutes, and the report holds no patient data, user name or path",
    )
    common.add_json_option(parser)


def run(args: Namespace) -> int:
    """Exits 1 if something that should work does not. A server with no display is not a fault."""
    from polypstudio.jobs.doctor import DoctorRequest, examine

    display, display_is_broken = _display()
    with tempfile.TemporaryDirectory() as scratch:
        request = DoctorRequest(args.model, args.device, Path(scratch), args.thorough, display)
        *_, report = examine(request, _announce)
    if display_is_broken:
        report.problems.append(display)
    common.report(args, report.to_json(), report.text())
    return 1 if report.problems else 0


def _display() -> tuple[str, bool]:
    """Its state in words, and whether that is a fault."""
    from polypstudio.ui.display import display_problem, has_display

    if not find_spec("PySide6"):
        return "Qt is not installed; only the window needs it", False
    problem = display_problem()
    return problem or "ready", problem is not None and has_display()


def _announce(progress: Progress) -> None:
    common.warn(f"check {progress.done + 1} of {progress.total}: {progress.stage}")

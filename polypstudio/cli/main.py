"""The `polypstudio` command: a subcommand, or else the window."""

import io
import multiprocessing
import sys
from argparse import ArgumentParser, RawDescriptionHelpFormatter
from collections.abc import Sequence
from contextlib import nullcontext
from typing import NoReturn

from polypengine.errors import UserError, describe
from polypstudio import __version__
from polypstudio.cli import (
    adapt,
    doctor,
    download,
    evaluate,
    export,
    finetune,
    frames,
    importing,
    propagate,
    report,
    segment,
    study,
    train,
    window,
)
from polypstudio.cli.common import BAD_INPUT, warn
from polypstudio.jobs.awake import kept_awake
from polypstudio.project.database import remove_stray_snapshots

_COMMANDS = {
    "segment": segment,
    "frames": frames,
    "import": importing,
    "propagate": propagate,
    "export": export,
    "report": report,
    "study": study,
    "evaluate": evaluate,
    "adapt": adapt,
    "finetune": finetune,
    "train": train,
    "download": download,
    "doctor": doctor,
}
INTERRUPTED = 130


class _Parser(ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(BAD_INPUT, f"{self.prog}: {message} (see --help)\n")


def main(argv: Sequence[str] | None = None) -> int:
    multiprocessing.freeze_support()
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):  # a pipe cannot encode every file name
            stream.reconfigure(errors="backslashreplace")
    words = list(sys.argv[1:] if argv is None else argv)
    parser: ArgumentParser
    if words and words[0] in _COMMANDS:
        name = words.pop(0)
        command = _COMMANDS[name]
        parser = _Parser(prog=f"polypstudio {name}", description=command.__doc__)
    else:
        command = window
        parser = _window_parser()
    command.configure(parser)
    args = parser.parse_args(words)
    remove_stray_snapshots()
    try:
        with nullcontext() if command is window else kept_awake():
            return int(command.run(args))
    except (UserError, OSError) as error:
        warn(describe(error))
        return BAD_INPUT
    except UnicodeEncodeError as error:
        near = error.object[max(0, error.start - 30) : error.end + 30]
        warn(f"{near!a} is not valid text; rename the file, or type it again")
        return BAD_INPUT
    except KeyboardInterrupt:
        warn("interrupted")
        return INTERRUPTED


def _window_parser() -> ArgumentParser:
    listing = "\n".join(
        f"  {name:10}{(module.__doc__ or '').splitlines()[0].split('. ')[0].rstrip('.')}"
        for name, module in _COMMANDS.items()
    )
    parser = _Parser(
        prog="polypstudio",
        description=window.__doc__,
        epilog=f"commands (polypstudio COMMAND --help):\n{listing}",
        formatter_class=RawDescriptionHelpFormatter,
    )
    parser.add_argument("--version", action="version", version=f"PolypStudio {__version__}")
    return parser

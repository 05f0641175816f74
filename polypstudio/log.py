"""The log of faults. It says where in the program they arose, and nothing of the user's data."""

import logging
import platform
import traceback
from contextlib import suppress
from logging.handlers import RotatingFileHandler
from pathlib import Path

from polypengine.errors import UserError, describe
from polypstudio import __version__
from polypstudio.paths import log_file


class _Anonymous(logging.Formatter):
    """An error's text or a message's arguments could hold a name, so neither is written."""

    def format(self, record: logging.LogRecord) -> str:
        about = f"PolypStudio {__version__} on {platform.system()} {platform.release()}"
        lines = [f"{self.formatTime(record)} {record.levelname} {about}: {record.msg}"]
        error = record.exc_info[1] if record.exc_info else None
        while error is not None:
            for frame in traceback.extract_tb(error.__traceback__):
                file = "/".join(Path(frame.filename).parts[-2:])
                lines.append(f"    {file}:{frame.lineno} in {frame.name}")
            lines.append(f"  {type(error).__name__}")
            error = error.__cause__
        return "\n".join(lines)


def start_log() -> None:
    """A disk that cannot be written to costs only the log."""
    with suppress(OSError):
        log_file().parent.mkdir(parents=True, exist_ok=True)
        handler = RotatingFileHandler(log_file(), "a", 1 << 20, 1, "utf-8", delay=True)
        handler.setFormatter(_Anonymous())
        for name in ("polypstudio", "polypengine"):
            logging.getLogger(name).handlers = [handler]


def explain(error: BaseException) -> str:
    """The text that a user is shown for an error. A bug is logged too, and the text says where."""
    if isinstance(error, UserError | OSError):
        return describe(error)
    logging.getLogger(__name__).error("unexpected error", exc_info=error)
    return (
        f"Something went wrong in PolypStudio itself: {describe(error)}. Your saved edits are "
        f"safe. The details are in {log_file()}, which holds no patient data."
    )

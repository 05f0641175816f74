"""What a check found, in a form that is safe to send to someone else. No torch."""

import getpass
import os
import re
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, TypeAlias

Status: TypeAlias = Literal["passed", "failed", "skipped"]

# A path may hold spaces, so it is taken to run to the next quote, bracket or colon.
_PATH = re.compile(r"""(?:\b[A-Za-z]:[\\/](?!/)|\\\\|(?<![\w/:.])~?/(?=[^\s/]))[^'"():\n]*""")


@dataclass(frozen=True)
class CheckResult:
    """The outcome of one check."""

    status: Status
    detail: str
    """One line for a person."""
    figures: dict[str, float] = field(default_factory=dict)
    """The same measurements for a program."""


def anonymised(message: str, paths: Iterable[Path] = ()) -> str:
    """An error's text without ``paths``, any other absolute path, or the user's login name."""
    home = Path(os.path.expanduser("~"))
    known = {str(one) for one in (*paths, home) if one.name}
    for path in sorted(known, key=len, reverse=True):
        message = re.sub(rf"""{re.escape(path)}(?:[\\/][^'"():\n]*)?""", "<path>", message)
    message = _PATH.sub("<path>", message)
    with suppress(OSError, KeyError):  # a container's user may have no name
        message = re.sub(rf"\b{re.escape(getpass.getuser())}\b", "<user>", message, flags=re.I)
    return message

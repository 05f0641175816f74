"""File names as text."""

import os
import re
import sys


def readable_name(name: str) -> str:
    """A file's name that can be stored and shown, with U+FFFD for each byte that is not text.

    On Linux, a name from a disk with another encoding, such as Latin-1, holds such bytes.
    """
    return os.fsencode(name).decode(sys.getfilesystemencoding(), "replace")


def natural_key(name: str) -> list[int | str]:
    """A key that sorts ``999`` before ``1004``, whatever the letter case."""
    parts = re.split(r"(\d+)", name.casefold())
    return [int(part) if i % 2 else part for i, part in enumerate(parts)]

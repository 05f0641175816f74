"""File names as text."""

import os
import sys


def readable_name(name: str) -> str:
    """A file's name that can be stored and shown, with U+FFFD for each byte that is not text.

    On Linux, a name from a disk with another encoding, such as Latin-1, holds such bytes.
    """
    return os.fsencode(name).decode(sys.getfilesystemencoding(), "replace")

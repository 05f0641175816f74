"""What a virus scanner on Windows does to a program that renames a new file."""

import errno
import itertools
import os

from polypengine import files


def refuse_renames(monkeypatch, times, code=errno.EACCES, after=0):
    """Refuse that many renames, ``after`` some have succeeded. The retries do not wait."""
    calls, real = itertools.count(-after), os.replace

    def replace(source, target):
        if 0 <= next(calls) < times:
            raise OSError(code, os.strerror(code))
        real(source, target)

    monkeypatch.setattr(os, "replace", replace)
    monkeypatch.setattr(files, "_RETRY_SECONDS", [0] * len(files._RETRY_SECONDS))

"""An output folder whose files all appear at the end, or not at all."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from polypengine import manifest
from polypengine.errors import InputError, describe
from polypengine.files import move


@contextmanager
def staged(out: Path, what: str) -> Iterator[Path]:
    """Yield a subfolder that says it is unfinished, even after a kill. The manifest moves last.

    ``what`` names the output in an error, such as "the export".
    """
    existed, stage = out.exists(), out / manifest.UNFINISHED
    stage.mkdir(parents=True)
    try:
        yield stage
    except BaseException as error:
        shutil.rmtree(stage, ignore_errors=True)
        if not existed:
            with suppress(OSError):
                out.rmdir()
        if isinstance(error, OSError):
            raise InputError(out, f"{what} failed: {_cause(error)}") from error
        raise
    try:
        for path in sorted(stage.iterdir(), key=lambda path: path.name == manifest.NAME):
            move(path, out / path.name)
    except OSError as error:
        raise InputError(
            out,
            f"{what} is complete, but not all of it could be moved into place ({_cause(error)}); "
            f"move what is in {stage.name} up into this folder",
        ) from error
    shutil.rmtree(stage, ignore_errors=True)


def _cause(error: OSError) -> str:
    return error.strerror or describe(error)

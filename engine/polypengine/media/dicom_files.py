"""Recognises DICOM files by their first bytes, with no need of pydicom."""

import re
from contextlib import suppress
from pathlib import Path

from polypengine.names import natural_key

PREFIX = b"DICM"
_PREAMBLE_BYTES = 128
_NO_PREAMBLE = re.compile(
    # The prefix, or a first element of group 2 or 8 with its type or else a short length.
    rb"DICM\x02\x00 | [\x02\x08]\x00[\x00-\x20]\x00(UL|OB|UI|CS|DA|TM|.\0\0\0)"
    rb"| \x00\x08\x00[\x00-\x20](UL|UI|CS|DA|TM)",
    re.VERBOSE | re.DOTALL,
)
_SUFFIX = re.compile(r"|\.(dcm|dicom|dic|ima|\d+)", re.IGNORECASE)
"""Files from an archive or a disc often have no suffix, or a UID as their name."""


def _start(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(_PREAMBLE_BYTES + len(PREFIX))


def has_preamble(path: Path) -> bool:
    return _start(path)[_PREAMBLE_BYTES:] == PREFIX


def is_dicom(path: Path) -> bool:
    return has_preamble(path) or bool(_NO_PREAMBLE.match(_start(path)))


def list_dicom(folder: Path) -> list[Path]:
    """The folder's DICOM files in natural order, without a disc's directory."""
    found = []
    for path in folder.iterdir():
        if _SUFFIX.fullmatch(path.suffix) and path.name[0] != "." and path.name != "DICOMDIR":
            with suppress(OSError):
                if path.is_file() and is_dicom(path):
                    found.append(path)
    return sorted(found, key=lambda path: (natural_key(dicom_stem(path)), path.name))


def dicom_stem(path: Path) -> str:
    """The last number of a UID is no suffix."""
    return path.name if path.suffix[1:].isdigit() else path.stem

"""What a model file says about itself. Reading it needs no torch, so a bad file fails at once."""

import hashlib
import json
from collections.abc import Callable
from dataclasses import asdict, dataclass, field
from functools import lru_cache
from pathlib import Path
from typing import Any

from safetensors import SafetensorError, safe_open

from polypengine.errors import InputError, UserError
from polypengine.files import require_file
from polypengine.mast.settings import MastSettings

FORMAT = 2
DICTIONARY = "uniam."
"""What the names of the UniAM dictionary's tensors start with."""
_KEY = "polypstudio"
_BLANK_CHECKSUM = "0" * 64
_RELEASED = {
    "ae59c03ebf353b32": "64a6a673db187a4d26f04831495c8a5a795f1a1788ece2f4f02a57e9de93db40",
    "fa33c5082a222960": "3bdef46da6337217769389a34b45d478b7ffb17317d33ea47c82a800540818db",
}
"""The shipped models that have no checksum: from `_header_hash` to the file's SHA-256."""


@dataclass(frozen=True)
class ModelHeader:
    """A model's settings, cut-off and provenance."""

    settings: MastSettings
    cutoff: float = 0.5
    """The probability above which a pixel is polyp."""
    parent: str | None = None
    """The `fingerprint` of the file that this model was made from."""
    record: dict[str, Any] = field(default_factory=dict)
    """How the model was trained."""
    source: str | None = None
    """For an adapted or fine-tuned model, the `fingerprint` of the trained one behind it."""

    def to_metadata(self) -> dict[str, str]:
        return {_KEY: json.dumps({"format": FORMAT, **asdict(self)}, sort_keys=True)}


def read_metadata(path: Path) -> dict[str, str]:
    """The text entries of any whole safetensors file."""
    require_file(path)
    try:
        with safe_open(path, "np") as file:
            return dict(file.metadata() or {})
    except SafetensorError:
        raise InputError(path, "not a model file, or one that is cut off or damaged") from None


def is_model_file(path: Path) -> bool:
    """Whether a safetensors file holds a whole MAST model, rather than bare weights."""
    return _KEY in read_metadata(path)


def has_dictionary(path: Path) -> bool:
    read_header(path)  # refuses what is not a model
    with safe_open(path, "np") as file:
        names = file.keys()
    return any(name.startswith(DICTIONARY) for name in names)


def read_header(path: Path) -> ModelHeader:
    metadata = read_metadata(path)
    if _KEY not in metadata:
        raise InputError(path, "these weights are not a PolypStudio model")
    try:
        stored = json.loads(metadata[_KEY])
        if stored["format"] > FORMAT:
            raise UserError(
                f"the model has format {stored['format']}, which needs a newer PolypStudio "
                f"(this one reads up to {FORMAT})"
            )
        if not 0 < stored["cutoff"] < 1:
            raise ValueError("the cut-off is not a probability")
        settings = MastSettings(**stored["settings"])
        return ModelHeader(
            settings, stored["cutoff"], stored["parent"], stored["record"], stored.get("source")
        )
    except UserError as error:
        raise InputError(path, str(error)) from None
    except (ValueError, KeyError, TypeError) as error:
        raise InputError(path, f"the model's settings are damaged ({error})") from None


def with_checksum(header: ModelHeader, serialise: Callable[[dict[str, str]], bytes]) -> bytes:
    """A model file's bytes, given a function that makes them from the metadata.

    The checksum is the SHA-256 of the whole file with zeros in the checksum's own place.
    """
    stored = {**json.loads(header.to_metadata()[_KEY]), "checksum": _BLANK_CHECKSUM}
    data = serialise({_KEY: json.dumps(stored, sort_keys=True)})
    return data.replace(_BLANK_CHECKSUM.encode(), hashlib.sha256(data).hexdigest().encode(), 1)


def verify(path: Path) -> None:
    """Refuse a damaged model file. Until the file changes, a repeat costs one `stat`.

    A model that was saved without a checksum, and is not a shipped one, cannot be checked.
    """
    require_file(path)
    stat = path.stat()
    _verify(path.absolute(), (stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns))


@lru_cache(maxsize=64)
def _verify(path: Path, version: tuple[int, int, int]) -> None:
    read_header(path)
    stored = json.loads(read_metadata(path)[_KEY])
    expected = stored.get("checksum", _RELEASED.get(_header_hash(stored)))
    if expected is None:
        return
    with path.open("rb") as file:
        head = file.read(8)
        head += file.read(int.from_bytes(head, "little"))
        digest = hashlib.sha256(head.replace(str(expected).encode(), _BLANK_CHECKSUM.encode(), 1))
        while block := file.read(1 << 20):
            digest.update(block)
    if digest.hexdigest() != expected:
        raise InputError(path, "the model file is damaged: its checksum does not match")


def _header_hash(stored: dict[str, Any]) -> str:
    return hashlib.sha256(json.dumps(stored, sort_keys=True).encode()).hexdigest()[:16]


def fingerprint(path: Path) -> str:
    """The start of the file's SHA-256, which names these exact weights."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:16]

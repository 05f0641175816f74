"""What a model file says about itself. Reading it needs no torch, so a bad file fails at once."""

import hashlib
import json
from dataclasses import asdict, dataclass, field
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


@dataclass(frozen=True)
class ModelHeader:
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
    read_header(path)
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


def fingerprint(path: Path) -> str:
    """The start of the file's SHA-256, which names these exact weights."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:16]

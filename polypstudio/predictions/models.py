"""The models on this computer, and how they descend from one another. No torch."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from polypengine.errors import InputError
from polypengine.models.header import ModelHeader, fingerprint, has_dictionary, read_header
from polypengine.shipped import MODEL, resource
from polypstudio.paths import models_folder

SUFFIX = ".safetensors"


class KnownModel(NamedTuple):
    """A model file on this computer."""

    path: Path
    header: ModelHeader
    fingerprint: str


def known_models(*others: Path) -> Iterator[KnownModel]:
    """The shipped one, those that Adapt made, and these. A damaged file is left out."""
    made = sorted(models_folder().glob(f"[!.]*{SUFFIX}"))
    for path in dict.fromkeys(one.absolute() for one in (resource(MODEL), *made, *others)):
        with suppress(InputError, OSError):
            yield KnownModel(path, read_header(path), fingerprint(path))


def source_model(model: Path) -> Path:
    """The trained model behind this one, whose dictionary UniAM needs."""
    source, found = read_header(model).source, model
    if source is not None:
        known = known_models(*model.parent.glob(f"*{SUFFIX}"))
        found = next((one.path for one in known if one.fingerprint == source), model)
        if found == model:
            raise InputError(
                model, f"the model that this was made from ({source}) is not beside it"
            )
    if not has_dictionary(found):
        raise InputError(
            found, "this model has no UniAM dictionary; polypstudio train --extend adds one"
        )
    return found

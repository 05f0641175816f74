"""SAM 2.1 tiny's files: fetching them when asked, and checking a folder of them. No torch."""

import hashlib
import shutil
from pathlib import Path

from polypengine.errors import InputError, UserError, describe
from polypengine.json_files import read_json
from polypengine.models.header import read_metadata

REPOSITORY = "facebook/sam2.1-hiera-tiny"
MEGABYTES = 156
REVISION = "de431c4043854a71d8101e17995dfe596bf101a5"
_FILES = {
    "config.json": "860aff9751b139d83a4ad7df1e5535416fded533e0ead02625edbefcb9953cce",
    "model.safetensors": "48c14467e5cf9e51870511feb72c89688e82dd74523142c0538b663e193ac2a7",
}
"""Each file's SHA-256 at that revision."""


def check_sam(folder: Path) -> None:
    for name in _FILES:
        if not (folder / name).is_file():
            raise InputError(folder, f"this is not SAM 2.1: {name} is missing")
    config = read_json(folder / "config.json")
    if not isinstance(config, dict) or config.get("model_type") != "sam2_video":
        raise InputError(folder, f"this is another model than {REPOSITORY}")
    read_metadata(folder / "model.safetensors")


def altered_files(folder: Path) -> list[str]:
    """The files that are not those of the pinned revision."""

    def digest(name: str) -> str:
        with (folder / name).open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()

    return [name for name, expected in _FILES.items() if digest(name) != expected]


def download_sam(folder: Path) -> None:
    """The program's only use of the network. ``folder`` appears once the files are whole."""
    from huggingface_hub import hf_hub_download

    stage = folder.with_name(f"{folder.name}.partial")
    try:
        for name in _FILES:
            hf_hub_download(REPOSITORY, name, revision=REVISION, local_dir=stage)
    except Exception as error:  # the hub's client passes on its HTTP library's own errors
        advice = f"Offline, copy {' and '.join(_FILES)} from huggingface.co/{REPOSITORY}"
        raise UserError(f"SAM could not be downloaded ({describe(error)}). {advice}") from None
    if altered := altered_files(stage):
        shutil.rmtree(stage, ignore_errors=True)  # or the hub's client would take it for done
        raise UserError(
            f"SAM was not installed: the downloaded {altered[0]} does not have the expected "
            "checksum. It was damaged or changed on the way; try again, or use another network"
        )
    shutil.rmtree(folder, ignore_errors=True)
    stage.rename(folder)

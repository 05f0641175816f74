"""SAM 2.1 tiny's files: fetching them when asked, and checking a folder of them. No torch."""

import shutil
from pathlib import Path

from polypengine.errors import InputError, UserError, describe
from polypengine.manifest import read_json
from polypengine.models.header import read_metadata

REPOSITORY = "facebook/sam2.1-hiera-tiny"
MEGABYTES = 156
_FILES = ("config.json", "model.safetensors")


def check_sam(folder: Path) -> None:
    for name in _FILES:
        if not (folder / name).is_file():
            raise InputError(folder, f"this is not SAM 2.1: {name} is missing")
    config = read_json(folder / "config.json")
    if not isinstance(config, dict) or config.get("model_type") != "sam2_video":
        raise InputError(folder, f"this is another model than {REPOSITORY}")
    read_metadata(folder / "model.safetensors")


def download_sam(folder: Path) -> None:
    """The program's only use of the network. ``folder`` appears once the files are whole."""
    from huggingface_hub import hf_hub_download

    stage = folder.with_name(f"{folder.name}.partial")
    try:
        for name in _FILES:
            hf_hub_download(REPOSITORY, name, local_dir=stage)
    except Exception as error:  # the hub's client passes on its HTTP library's own errors
        advice = f"Offline, copy {' and '.join(_FILES)} from huggingface.co/{REPOSITORY}"
        raise UserError(f"SAM could not be downloaded ({describe(error)}). {advice}") from None
    check_sam(stage)
    shutil.rmtree(folder, ignore_errors=True)
    stage.rename(folder)

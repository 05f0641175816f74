"""The checkpoint folder beside the output model, from which an interrupted run resumes."""

import json
from pathlib import Path
from typing import Any

from polypengine.errors import InputError
from polypengine.files import atomic_write

RUN = "run.json"


def checkpoint_dir(out: Path) -> Path:
    return out.with_name(f"{out.name}.checkpoint")


def prepare_folder(work: Path, run: dict[str, Any]) -> None:
    """Make the folder, or check that the one there belongs to a run with the same settings."""
    note = work / RUN
    text = json.dumps(run, indent=1, sort_keys=True).encode()
    if note.exists():
        if note.read_bytes() != text:
            raise InputError(
                work, "left by a run with other data or settings; delete it or rename the model"
            )
        return
    if work.exists() and any(not path.name.startswith(".") for path in work.iterdir()):
        raise InputError(work, "training needs this folder for its checkpoints, but it is in use")
    work.mkdir(parents=True, exist_ok=True)
    with atomic_write(note) as scratch:
        scratch.write_bytes(text)

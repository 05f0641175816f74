"""The model that the user has chosen, as far as it can be known without torch."""

from functools import cached_property
from pathlib import Path

from polypengine.inference.modes import Mode
from polypengine.models.header import fingerprint, read_header
from polypengine.names import readable_name


class ModelChoice:
    """A model file, the device to run it on, and the mode, which is None for the default."""

    def __init__(self, path: Path, device: str = "auto", mode: Mode | None = None) -> None:
        self.path, self.device, self.mode = path, device, mode
        self.header = read_header(path)

    @cached_property
    def fingerprint(self) -> str:
        return fingerprint(self.path)

    @property
    def title(self) -> str:
        return f"{readable_name(self.path.stem)} ({self.fingerprint})"

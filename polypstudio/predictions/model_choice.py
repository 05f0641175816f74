"""The model that the user has chosen, as far as it can be known without torch."""

from collections.abc import Callable
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from polypengine.models.header import fingerprint, read_header
from polypstudio.paths import conversions_folder

if TYPE_CHECKING:
    from polypengine.inference.segmenter import Segmenter


class ModelChoice:
    def __init__(self, path: Path, device: str = "auto") -> None:
        self.path, self.device = path, device
        self.header = read_header(path)

    @cached_property
    def fingerprint(self) -> str:
        return fingerprint(self.path)

    @property
    def title(self) -> str:
        return f"{self.path.stem} ({self.fingerprint})"

    def load(self, on_notice: Callable[[str], None]) -> "Segmenter":
        """Import torch and load the weights: seconds of work, never for the GUI thread."""
        from polypengine.devices import choose_device
        from polypengine.inference.segmenter import Segmenter

        return Segmenter(
            self.path, choose_device(self.device), on_notice, conversions=conversions_folder()
        )

"""The one owner of the loaded networks and their device, which also decides who uses them first."""

import gc
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from enum import Enum, auto
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

from polypengine.errors import UserError, describe
from polypstudio.paths import conversions_folder
from polypstudio.predictions.model_choice import ModelChoice
from polypstudio.predictions.models import source_model

if TYPE_CHECKING:
    import torch

    from polypengine.assist.sam import Sam
    from polypengine.inference.segmenter import Segmenter
    from polypengine.uniam.familiarity import Familiarity

_Result = TypeVar("_Result")


class Background(Enum):
    """How much analysis may run when nobody is waiting for it."""

    NOTHING = auto()
    FRAMES_IN_VIEW = auto()
    EVERYTHING = auto()


class ModelService:
    """Each network loads once, on first use. That takes seconds, so never on the GUI thread."""

    def __init__(
        self, model: ModelChoice, on_notice: Callable[[str], None], sam_folder: Path | None = None
    ) -> None:
        self.model, self.on_notice, self.sam_folder = model, on_notice, sam_folder
        self.drawing = False
        """Whether the user is drawing, which needs a core of its own, as playback does."""
        self.on_background_changed: list[Callable[[], None]] = []
        self._loading, self._loading_helpers = threading.Lock(), threading.Lock()
        self._segmenter: Segmenter | None = None
        self._sam: tuple[object, Sam | None] = None, None
        self._familiarity: tuple[torch.device, Familiarity] | None = None
        self._helpers_failed_on_gpu = False
        self._waiting: list[Background] = []
        self._adapting = False

    def segmenter(self) -> "Segmenter":
        with self._loading:
            if self._segmenter is None:
                from polypengine.devices import choose_device
                from polypengine.inference.segmenter import Segmenter

                path, device = self.model.path, choose_device(self.model.device)
                self._segmenter = Segmenter(
                    path, device, self.on_notice, conversions=conversions_folder()
                )
                # A full collection of all that torch imports would stop every thread for 340 ms.
                gc.freeze()
            return self._segmenter

    def sam(self) -> "Sam | None":
        """None if there is no SAM, or it cannot be loaded."""
        from polypengine.assist.sam import Sam

        wanted = folder, device = self.sam_folder, self._helper_device()
        with self._loading_helpers:
            if self._sam[0] != wanted:
                self._sam = None, None
                try:
                    self._sam = wanted, Sam(folder, device) if folder else None
                except UserError as error:
                    self._sam = wanted, None
                    self.on_notice(f"Clicks go on without SAM: {describe(error)}")
                gc.freeze()
            return self._sam[1]

    def familiarity(self) -> "Familiarity":
        from polypengine.uniam.familiarity import Familiarity

        device = self._helper_device()
        with self._loading_helpers:
            if self._familiarity is None or self._familiarity[0] != device:
                self._familiarity = None
                self._familiarity = device, Familiarity(source_model(self.model.path), device)
            return self._familiarity[1]

    def with_fallback(self, work: Callable[[], _Result]) -> _Result:
        """Run work that uses `sam` or `familiarity`, and again on the CPU if the GPU fails."""
        on_gpu = self._helper_device().type != "cpu"
        try:
            return work()
        except RuntimeError as error:
            if not on_gpu:
                raise
            self.on_notice(f"The GPU failed, so this goes on with the CPU. ({describe(error)})")
        self._helpers_failed_on_gpu, self._sam, self._familiarity = True, (None, None), None
        return work()

    # Who goes first

    @property
    def background(self) -> Background:
        if Background.NOTHING in self._waiting:
            return Background.NOTHING
        busy = self._adapting or self._waiting
        return Background.FRAMES_IN_VIEW if busy else Background.EVERYTHING

    @contextmanager
    def user_waiting(self, allowed: Background = Background.NOTHING) -> Iterator[None]:
        """Hold background analysis back, for work that the user is waiting for."""
        self._waiting.append(allowed)
        try:
            yield
        finally:
            self._waiting.remove(allowed)
            self._announce()

    def set_adapting(self, adapting: bool) -> None:
        if adapting != self._adapting:
            self._adapting = adapting
            self._announce()

    def _announce(self) -> None:
        for listener in self.on_background_changed:
            listener()

    def _helper_device(self) -> "torch.device":
        import torch

        return torch.device("cpu") if self._helpers_failed_on_gpu else self.segmenter().device

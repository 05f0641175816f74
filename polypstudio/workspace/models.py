"""Choosing the model, its device and mode, and SAM."""

import shutil
from pathlib import Path

from polypengine.adaptation.gallery import gallery_folder
from polypengine.assist.sam_files import MEGABYTES, check_sam, download_sam
from polypengine.inference.modes import Mode
from polypengine.models.header import verify
from polypengine.shipped import MODEL, resource
from polypstudio.paths import sam_folder
from polypstudio.predictions.cache import cache_path
from polypstudio.predictions.model_choice import ModelChoice
from polypstudio.workspace.interfaces import Question
from polypstudio.workspace.state import WorkspaceState

_NAMES_LISTED = 4


class ModelCommands:
    """Each choice holds from now on, and at the next start."""

    def __init__(self, state: WorkspaceState) -> None:
        self._state = state

    async def use(self, path: Path) -> None:
        state = self._state
        model = await state.run(
            f"Checking {path.name}",
            lambda _: checked_model(path, state.model.device, state.model.mode),
        )
        state.settings.update(model=None if path == resource(MODEL) else path.absolute())
        outdated = self._analysed_by(state.model) - self._analysed_by(model)
        await state.use_model(model)
        if outdated:
            state.notice.emit(_analysed_again(sorted(outdated)), lambda: state.model is model)

    async def run_as(self, device: str, mode: Mode | None) -> None:
        model = self._state.model
        if (device, mode) != (model.device, model.mode):
            self._state.settings.update(device=device, mode=mode)
            await self._state.use_model(ModelChoice(model.path, device, mode))

    async def delete(self, path: Path) -> None:
        text = f"Delete {path.stem} for good? Your masks stay as they are."
        if await self._state.ask(Question(text, {True: "Delete"})):
            path.unlink()
            shutil.rmtree(gallery_folder(path), ignore_errors=True)

    async def download_sam(self) -> None:
        title = f"Downloading SAM 2.1 tiny ({MEGABYTES} MB) from huggingface.co"
        await self._state.run(title, lambda _: download_sam(sam_folder()))
        self.use_sam(sam_folder())

    def use_sam(self, folder: Path) -> None:
        check_sam(folder)
        self._state.settings.update(sam=folder)
        self._state.service.sam_folder = folder
        self._state.hint.emit("Clicks and boxes now use SAM")

    def _analysed_by(self, model: ModelChoice) -> set[str]:
        """The names of the project's recordings for which this model has cached results."""
        rows = self._state.opened.project.recordings() if self._state.opened else []
        return {
            row.name
            for row in rows
            for decoding in range(1, row.decoding + 1)  # only the file could say which is in effect
            if any(cache_path(row.fingerprint, model.fingerprint, row.field, decoding).glob("*"))
        }


def _analysed_again(names: list[str]) -> str:
    listed, more = ", ".join(names[:_NAMES_LISTED]), len(names) - _NAMES_LISTED
    return (
        f"This model analyses {listed}{f' and {more:,} more' * (more > 0)} again, as you open "
        "them or with Analyse all. Checked frames stay as they are."
    )


def checked_model(path: Path, device: str, mode: Mode | None) -> ModelChoice:
    verify(path)
    return ModelChoice(path, device, mode)

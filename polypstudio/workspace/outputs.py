"""Exports and reports of the open project.

Their libraries are imported on first use, so that starting the window does not wait for them.
"""

from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from polypengine.errors import UserError
from polypengine.files import written_aside
from polypengine.progress import OnProgress
from polypstudio.exchange.options import ExportOptions
from polypstudio.jobs.predictor import Predictor
from polypstudio.workspace.state import WorkspaceState

if TYPE_CHECKING:
    from polypstudio.exchange.export import Exported


async def export_project(state: WorkspaceState, out: Path, options: ExportOptions) -> "Exported":
    from polypstudio.exchange.export import export

    if not out.is_absolute():
        raise UserError("Choose a folder for the export.")
    if (options.predicted or options.propagated) and not state.reader.sees_model:
        raise UserError("The model's unchecked masks cannot be exported in blind mode.")
    predictions = partial(Predictor(state.service).masks, cutoff=state.settings.overlay.cutoff)
    work = partial(export, state.require_project().project, out, options, predictions)
    with state.service.user_waiting():
        return await state.run(f"Exporting to {out}", work)


async def write_report(state: WorkspaceState, path: Path) -> None:
    from polypstudio.exchange.report import render_report

    current, model, cutoff = state.require_recording(), state.model, state.settings.overlay.cutoff
    if (summary := current.summary) is None:
        raise UserError("A report shows the model's findings, so it cannot be made in blind mode.")

    def work(_: OnProgress) -> None:
        with current.recording.reader() as reader, written_aside(path) as scratch:
            page = render_report(current.project, current.row, reader, summary, model.title, cutoff)
            scratch.write_text(page, encoding="utf-8")

    await state.run("Writing the report", work)
    state.hint.emit(f"Wrote {path}")

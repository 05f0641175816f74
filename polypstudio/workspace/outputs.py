"""Imports, exports and reports of the open project.

Their libraries are imported on first use, so that starting the window does not wait for them.
"""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from polypengine.errors import UserError
from polypengine.files import atomic_write
from polypengine.inference.summary import FrameSummary
from polypengine.progress import OnProgress
from polypstudio.exchange.options import ExportOptions
from polypstudio.formatting import counted
from polypstudio.jobs.boxes import box_masks
from polypstudio.jobs.predictor import Predictor
from polypstudio.project.rows import Change, State
from polypstudio.workspace.interfaces import Question
from polypstudio.workspace.state import WorkspaceState

if TYPE_CHECKING:
    from polypstudio.exchange.blanking import RecordingSearch
    from polypstudio.exchange.export import Exported
    from polypstudio.exchange.importing.pending import PendingImport


async def import_masks(state: WorkspaceState, pending: "PendingImport", reviewer: str) -> None:
    """Makes masks of its boxes, stores everything as one step, and shows the first frame."""
    from polypstudio.exchange.importing.boxes import BoxTool

    plan, service, model = pending.plan, state.service, state.model.fingerprint

    def work(on_progress: OnProgress) -> Change:
        with box_masks(service, plan.recording, plan.row.field) as mask:
            return pending.change(reviewer, BoxTool(mask, model), on_progress)

    change = await state.run("Importing", work)
    if await state.do(change) and change.frame is not None:
        frames = plan.written(overwrite=pending.overwrite)
        unchecked = [index for index in frames if not plan.frames[index].state.checked]
        state.playback.seek(unchecked[0] if unchecked else change.frame)
        if unchecked and (current := state.current):
            state.notice.emit(
                f"Imported without a check: the masks of {counted(len(unchecked), 'frame')}. "
                "Shift+S shows the sheet of the lesion in view.",
                lambda: (
                    state.current is current
                    and current.policy.in_states(State.PROPAGATED)[unchecked].all()
                ),
            )


async def export_project(
    state: WorkspaceState,
    out: Path,
    options: ExportOptions,
    searches: Mapping[str, "RecordingSearch"] | None = None,
) -> "Exported":
    from polypstudio.exchange.export import export

    if not out.is_absolute():
        raise UserError("Choose a folder for the export.")
    if (options.predicted or options.propagated) and not state.reader.sees_model:
        raise UserError("The model's unchecked masks cannot be exported in blind mode.")
    if options.rejected and not state.reader.sees_model:
        raise UserError("The model's rejected findings cannot be exported in blind mode.")
    cutoff = state.settings.overlay.cutoff
    options = replace(options, cutoff=cutoff)
    predictions = partial(Predictor(state.service).masks, cutoff=cutoff)
    work = partial(
        export, state.require_project().project, out, options, predictions, searches=searches
    )
    with state.service.user_waiting():
        return await state.run(f"Exporting to {out}", work)


async def choose_report(state: WorkspaceState) -> tuple[str, bool] | None:
    """Ask whether to de-identify. Returns a name for the file and the answer; None on Cancel."""
    from polypstudio.exchange.report import report_name

    current, _ = state.require_recording(), _summary(state)
    answers = {True: "De-identified", False: "With names and notes"}
    deidentify = await state.ask(Question("Which report do you want?", answers))
    if deidentify is None:
        return None
    return f"{report_name(current.project, current.row, deidentify)}.html", deidentify


async def write_report(state: WorkspaceState, path: Path, deidentify: bool = False) -> None:
    from polypstudio.exchange.report import render_report

    current, model, cutoff = state.require_recording(), state.model, state.settings.overlay.cutoff
    summary, notices = _summary(state), list[str]()

    def work(on_progress: OnProgress) -> None:
        with current.recording.reader() as reader, atomic_write(path) as scratch:
            page = render_report(
                current.project,
                current.row,
                reader,
                summary,
                model.title,
                cutoff,
                deidentify=deidentify,
                model_fingerprint=model.fingerprint,
                on_progress=on_progress,
                on_notice=notices.append,
            )
            scratch.write_text(page, encoding="utf-8")

    await state.run("Writing the report", work)
    state.hint.emit(f"Wrote {path}")
    if notices:
        state.notice.emit(
            " ".join(["Look at the report's pictures before you share it.", *notices])
        )


def _summary(state: WorkspaceState) -> FrameSummary:
    if (summary := state.require_recording().summary) is None:
        raise UserError("A report shows the model's findings, so it cannot be made in blind mode.")
    return summary

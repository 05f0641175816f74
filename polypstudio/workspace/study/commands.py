"""The commands on a whole study that read or write files.

Their libraries are imported on first use, so that starting the window does not wait for them.
"""

from collections.abc import Sequence
from functools import partial
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from polypengine.errors import InputError, UserError
from polypengine.progress import OnProgress
from polypstudio.editing.records import FieldEdit, protocol, set_protocol, values_lost
from polypstudio.formatting import counted
from polypstudio.project.database import SUFFIX
from polypstudio.project.rows import CustomField
from polypstudio.project.store import Project
from polypstudio.study.figures import Section
from polypstudio.study.readings.agreement import measure_agreement
from polypstudio.study.readings.copy import CopyOptions, make_reading_copy
from polypstudio.study.readings.disagreements import Disagreements
from polypstudio.study.readings.pairs import ReadingPair, keep_readings, live_pairs, stored_pairs
from polypstudio.workspace.interfaces import PathKind, Question
from polypstudio.workspace.state import WorkspaceState

if TYPE_CHECKING:
    from polypstudio.study.tables.plan import TablePlan


class ComparedReadings(NamedTuple):
    """What the window says of two readings."""

    figures: Section
    readers: tuple[list[str], list[str]]
    disagreements: int
    """Those that are still to be settled."""


async def preview_table(state: WorkspaceState, path: Path) -> "TablePlan":
    from polypstudio.study.tables.matching import plan_table

    project = state.require_project().project
    return await state.run(f"Reading {path.name}", lambda _: plan_table(project, path))


async def save_protocol(state: WorkspaceState, edits: Sequence[FieldEdit]) -> bool:
    """False if the user would rather keep the values of a field that is left out."""
    project = state.require_project().project
    change = set_protocol(project, edits)
    if lost := values_lost(project, edits):
        text = f"The fields that you removed hold {counted(lost, 'value')}."
        if not await state.ask(Question(text, {True: "Remove them too"}, cautious=True)):
            return False
    return not change.row_changes or await state.do(change)


async def protocol_of_another(state: WorkspaceState) -> list[CustomField]:
    folder = state.require_project().project.path.parent
    path = await state.choose_path(PathKind.PROJECT, "The study to take fields from", folder)
    if path is None:
        return []

    def work(_: OnProgress) -> list[CustomField]:
        with Project.open(path, read_only=True) as other:
            return protocol(other)

    if not (fields := await state.run(f"Reading {path.name}", work)):
        raise InputError(path, "this study has no fields of its own")
    return fields


async def write_reading_copy(state: WorkspaceState, options: CopyOptions) -> None:
    project = state.require_project().project
    suggestion = project.path.with_name(f"{project.path.stem}-second-reader{SUFFIX}")
    if out := await state.choose_path(PathKind.NEW_PROJECT, "Save the reading copy", suggestion):
        work = partial(make_reading_copy, project, out, options)
        procedures = await state.run("Making the reading copy", work)
        state.notice.emit(
            f"{out.name} has {counted(len(procedures), 'procedure')} to read. Give it to the "
            "second reader, with the recordings."
        )


async def take_in_reading(state: WorkspaceState) -> bool:
    """Keep the second reader's work in this project, beside the first's. False on Cancel."""
    project = state.require_project().project
    title = "The second reader's project"
    if (path := await state.choose_path(PathKind.PROJECT, title, project.path.parent)) is None:
        return False
    if path.exists() and path.samefile(project.path):
        raise InputError(path, "this is the open project; choose the second reader's copy")

    def work(_: OnProgress) -> list[ReadingPair]:
        with Project.open(path, read_only=True) as second:
            return list(live_pairs(project, second))

    if not (pairs := await state.run("Comparing the readings", work)):
        raise InputError(path, "no procedure has been worked on by both readers")
    change, left = await state.run(
        "Comparing the readings", lambda _: keep_readings(project, pairs)
    )
    if change.row_changes and not await state.do(change):
        return False
    if left:
        state.notice.emit(
            f"Adjudication has begun in {counted(left, 'procedure')}, and the readings there stay "
            "as they were."
        )
    return True


async def compare_readings(state: WorkspaceState) -> ComparedReadings:
    project = state.require_project().project

    def work(_: OnProgress) -> ComparedReadings:
        if not (pairs := list(stored_pairs(project))):
            raise UserError("This study has no second reading yet. Take one in first.")
        first, second = (
            sorted({name for reading in side for name in reading.readers})
            for side in ([pair.first for pair in pairs], [pair.second for pair in pairs])
        )
        figures = measure_agreement(project, pairs).section()
        return ComparedReadings(figures, (first, second), len(Disagreements(project).open()))

    return await state.run("Comparing the readings", work)


async def write_results(state: WorkspaceState) -> Path | None:
    """Asks what it must, and returns the report's HTML page; None on Cancel."""
    from polypstudio.study.results.contents import study_results
    from polypstudio.study.results.report import write_report

    project, model = state.require_project().project, state.model
    if not state.reader.sees_model:
        raise UserError("The results show the model's findings. Leave blind mode to make them.")
    answers = {True: "De-identified", False: "With names and notes"}
    if (deidentify := await state.ask(Question("Which results do you want?", answers))) is None:
        return None
    title = "Where should the results' folder go?"
    if (parent := await state.choose_path(PathKind.FOLDER, title, project.path.parent)) is None:
        return None
    names = (f"results-{number}" if number > 1 else "results" for number in count(1))
    out = next(parent / name for name in names if not (parent / name).exists())
    cutoff = state.settings.overlay.cutoff

    def work(on_progress: OnProgress) -> tuple[Path, list[str]]:
        with project.snapshot() as copy:
            results = study_results(
                copy, model, cutoff, deidentify=deidentify, on_progress=on_progress
            )
        return write_report(results, out)[0], results.warnings

    page, warnings = await state.run("Writing the results", work)
    text = "\n\n".join([f"The report, its PDF and its tables are in {out}.", *warnings])
    return page if await state.ask(Question(text, {True: "Open the report"}, "Close")) else None

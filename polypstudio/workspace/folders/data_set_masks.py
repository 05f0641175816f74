"""Offers a data set's own masks for import, once its pictures are in the project."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial

from polypengine.errors import InputError
from polypengine.progress import OnProgress
from polypengine.set_layouts import SetPart
from polypstudio.formatting import counted
from polypstudio.project.opening import open_project_recording
from polypstudio.project.policy import imported_state
from polypstudio.project.rows import Change, RecordingRow
from polypstudio.project.store import Project
from polypstudio.workspace.interfaces import Question
from polypstudio.workspace.state import WorkspaceState

_POLYP_COLOURS = {"#ff0000", "#00ff00"}
"""BKAI paints neoplastic polyps red, and the others green."""
_LISTED_REFUSALS = 6


async def offer_masks(
    state: WorkspaceState, name: str, parts: Mapping[RecordingRow, SetPart]
) -> None:
    """Only for recordings that have no labels yet, so that nobody's work can be replaced."""
    project, current = state.require_project().project, state.require_recording()
    waiting = {
        row: part
        for row, part in parts.items()
        if (part.masks is None or part.masks.is_dir()) and not any(project.frames(row.uuid))
    }
    if not waiting or project.read_only:
        return
    checked = await state.ask(_question(name, waiting))
    if checked is None:
        return
    refusals, imported, index = [], 0, state.playback.index
    state.show(None)
    try:
        for done, (row, part) in enumerate(waiting.items(), 1):
            work = partial(_change, project, row, part, checked, state.reader.name)
            try:
                title = f"Importing the masks of {row.name} ({done} of {len(waiting)})"
                change, count = await state.run(title, work)
            except InputError as error:
                refusals.append(f"{row.name}: {error}")
                continue
            if count and not await state.do(change):
                break
            imported += count
    finally:
        await state.load(current.row, index)
    state.hint.emit(f"Imported the labels of {counted(imported, 'frame')}.")
    if refusals:
        advice = "Use File > Import masks on each of these, which shows what is unclear."
        more = ["…"] * (len(refusals) > _LISTED_REFUSALS)
        heading = f"Nothing was imported for {counted(len(refusals), 'recording')}. {advice}"
        state.asker.tell("\n\n".join([heading, *refusals[:_LISTED_REFUSALS], *more]))


def _question(name: str, parts: Mapping[RecordingRow, SetPart]) -> Question[bool]:
    masked = sum(row.frame_count for row, part in parts.items() if part.masks)
    free = sum(row.frame_count for row in parts) - masked
    facts = [f"comes with masks for {counted(masked, 'picture')}"] * bool(masked)
    facts += [f"has {counted(free, 'picture')} that its makers call polyp-free"] * bool(free)
    text = (
        f"{name} {', and '.join(facts)}.\n\nImported as checked, the masks count as approved, "
        "and a picture with no polyp marked counts as “no polyp”."
    )
    answers = {True: "Import as checked"}
    if masked:
        text += " Imported as proposals, they wait for you to check them."
        answers[False] = "Import as proposals"
    return Question(text, answers, "Not now", cautious=True)  # a stray Enter must check nothing


def _change(
    project: Project,
    row: RecordingRow,
    part: SetPart,
    checked: bool,
    reviewer: str,
    on_progress: OnProgress,
) -> tuple[Change, int]:
    """The import and its number of frames. Whatever an import would ask about is refused."""
    from polypstudio.exchange.entries import MaskSource
    from polypstudio.exchange.importing.choices import ImportChoices
    from polypstudio.exchange.importing.plan import plan_import
    from polypstudio.exchange.importing.planned import ImportPlan, PlannedFrame, import_change

    row, recording = open_project_recording(project, row, on_progress, known=part.images)
    with recording:
        if part.masks is None:
            label = imported_state(has_mask=False, checked=checked, certainly_empty=True)
            frames = range(len(recording) if label.checked else 0)
            empty = dict.fromkeys(frames, PlannedFrame(label, {}, part.name))
            plan = ImportPlan(row, recording, MaskSource(), frames=empty)
        else:
            # The layout has shown whose masks these are.
            choices = ImportChoices(
                count_as=None if checked else "proposals", source_name=part.name
            )
            read = partial(plan_import, project, row, recording, part.masks, cache={})
            plan = read(choices, on_progress)
            if plan.categories.question and {*plan.categories.counts} <= _POLYP_COLOURS:
                plan = read(replace(choices, categories=(*plan.categories.counts,)), on_progress)
            if plan.questions or plan.problems:
                cause = plan.questions[0].text if plan.questions else plan.problems[0]
                raise InputError(part.masks, cause.removeprefix(f"{part.masks}/"))
        change = import_change(project, plan, reviewer, overwrite=False)
    return change, len(plan.written(overwrite=False))

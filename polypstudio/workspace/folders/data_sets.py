"""Opens a data set's folder: each of its clips, and each of its sets of stills, is a recording."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from polypengine.files import distinct_names
from polypengine.media.images import list_images
from polypengine.names import readable_name
from polypengine.progress import OnProgress, Progress
from polypengine.set_layouts import SetLayout, SetPart, find_layouts
from polypstudio.formatting import counted
from polypstudio.project import links
from polypstudio.project.names import unique_name
from polypstudio.project.opening import known_row, open_indexed, row_for
from polypstudio.project.rows import Change, RecordingRow, RowChange
from polypstudio.workspace.folders.data_set_masks import offer_masks
from polypstudio.workspace.interfaces import Question
from polypstudio.workspace.state import WorkspaceState

_MOST_STRAY_IMAGES = 3
"""A data set may come with a few figures. A folder with more images is a recording itself."""
_ALL = -1


async def open_data_set(
    state: WorkspaceState,
    path: Path,
    open_project: Callable[[Path, RecordingRow], Awaitable[object]] | None = None,
) -> bool:
    """False if ``path`` holds no data set, and so is for the caller to open.

    ``open_project`` opens the project of the first recording, and gives None if the user gives up.
    Without it, the recordings join the project that is open.
    """
    if not path.is_dir():
        return False
    if not (
        layouts := await state.run(f"Opening {readable_name(path.name)}", partial(_find, path))
    ):
        return False
    if not (layouts := await _chosen(state, path, layouts)):
        return True
    parts = [part for layout in layouts for part in layout.parts]
    rows = await state.run("Reading the data set", partial(_rows, parts))
    folder = layouts[0].folder if len(layouts) == 1 else path
    if open_project is not None:
        if await open_project(folder, rows[0]) is None:
            return True
        state.settings.add_recent(path)
    if added := await _add(state, list(zip(parts, rows, strict=True))):
        await offer_masks(state, readable_name(folder.resolve().name), added)
    return True


def _find(path: Path, on_progress: OnProgress) -> list[SetLayout]:
    try:
        layouts = find_layouts(path, on_progress)
    except PermissionError:  # a drive's system folders, for example
        return []
    if len(list_images(path)) > _MOST_STRAY_IMAGES:
        return [layout for layout in layouts if layout.parts[0].images == path]
    return [layout for layout in layouts if list_images(layout.parts[0].images)]


async def _chosen(state: WorkspaceState, path: Path, layouts: list[SetLayout]) -> list[SetLayout]:
    if len(layouts) == 1:
        return layouts
    answers = {_ALL: f"All {counted(len(layouts), 'set')}"}
    for place, name in enumerate(distinct_names([layout.folder for layout in layouts])):
        parts = layouts[place].parts
        kind = "stills" if parts[0].stills is not False else counted(len(parts), "clip")
        answers[place] = f"{readable_name(name)} ({kind})"
    text = f"{readable_name(path.resolve().name)} holds several sets. Which do you want to open?"
    answer = await state.ask(Question(text, answers, as_list=True))
    return [] if answer is None else layouts if answer == _ALL else [layouts[answer]]


def _rows(parts: Sequence[SetPart], on_progress: OnProgress) -> list[RecordingRow]:
    rows = []
    for done, part in enumerate(parts):
        on_progress(Progress("Reading the pictures", done, len(parts)))
        with open_indexed(part.images, on_progress, stills=part.stills is not False) as recording:
            rows.append(replace(row_for(recording, []), name=readable_name(part.name)))
    return rows


async def _add(
    state: WorkspaceState, found: list[tuple[SetPart, RecordingRow]]
) -> dict[RecordingRow, SetPart]:
    """Each part under its row in the project, which may have had it before."""
    opened = state.require_project()
    before, added = opened.project.recordings(), dict[RecordingRow, SetPart]()
    for part, new in found:
        known = [*before, *added]
        named = replace(new, name=unique_name(new.name, (row.name for row in known)))
        added.setdefault(known_row(part.images, new.fingerprint, known) or named, part)
    if changes := tuple(RowChange(None, row) for row in added if row not in before):
        if not await state.do(Change("add recordings", changes)):
            return {}
        if not before:  # undoing it would leave a project with nothing in it
            opened.history.forget()
    for row, part in added.items():
        opened.found[row.uuid] = part.images
        if row not in before:
            links.relink(opened.project, row.uuid, part.images)
    last = opened.project.setting("recording")
    rows = [row.uuid for row in added]
    await state.go_to(last if last and last in rows else rows[0], None)
    return added

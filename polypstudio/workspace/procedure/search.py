"""Finding the next procedure in which a finding awaits a verdict. No frame is decoded for it."""

from typing import NamedTuple

from polypengine.errors import UserError
from polypengine.progress import OnProgress, Progress
from polypstudio.paths import predictions_folder
from polypstudio.predictions.model_choice import ModelChoice
from polypstudio.project.opening import open_project_recording
from polypstudio.project.procedures import Procedure, all_procedures
from polypstudio.project.rows import PENDING, RecordingRow
from polypstudio.study.analysis import status_of
from polypstudio.workspace.opened import OpenProject


class Search(NamedTuple):
    """How a search through the other procedures ended."""

    found: tuple[Procedure, RecordingRow] | None
    """The procedure, and its first file that has a waiting finding."""
    unreadable: list[str]
    """The files that were passed over, although they have one."""
    not_analysed: int
    """How many of the procedures that were passed over have a file that no analysis has begun."""


def next_procedure(
    opened: OpenProject,
    after: str | None,
    model: ModelChoice,
    cutoff: float,
    on_progress: OnProgress,
) -> Search:
    """Search the unfinished procedures by name, going round at the end. This is slow."""
    project, unreadable, not_analysed = opened.project, [], 0
    procedures = all_procedures(project)
    place = next((n for n, one in enumerate(procedures) if one.uuid == after), None)
    others = procedures if place is None else procedures[place + 1 :] + procedures[:place]
    for done, procedure in enumerate(others):
        on_progress(Progress(procedure.name, done, len(others)))
        is_begun = True
        for row in () if procedure.row.done else procedure.recordings:
            # `status_of` would open a file that has never been in view.
            has_cache = (predictions_folder() / row.fingerprint).is_dir()
            if not has_cache and not project.marks(row.uuid, PENDING):
                is_begun = False
                continue
            status = status_of(project, row, model, cutoff)
            is_begun &= bool(status.looked_at)
            if status.waiting:
                try:
                    open_project_recording(
                        project, row, on_progress, known=opened.found.get(row.uuid)
                    )
                except (UserError, OSError):
                    unreadable.append(row.name)
                else:
                    return Search((procedure, row), unreadable, not_analysed)
        not_analysed += not is_begun
    return Search(None, unreadable, not_analysed)

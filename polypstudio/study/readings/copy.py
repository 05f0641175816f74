"""Makes the second reader's project: the same recordings, and none of the first reader's work."""

import tempfile
from pathlib import Path
from typing import NamedTuple

import numpy as np

from polypengine.errors import InputError, UserError
from polypengine.files import move
from polypengine.progress import OnProgress, Progress, ignore_progress
from polypstudio.project import links
from polypstudio.project.clocks import copy_clock
from polypstudio.project.policy import WITHOUT_MODEL, FramePolicy
from polypstudio.project.procedures import Procedure, all_procedures
from polypstudio.project.reading_rows import Assignment
from polypstudio.project.rows import Change, CustomField, ProcedureRow, Row, RowChange
from polypstudio.project.store import Project


class CopyOptions(NamedTuple):
    """What the second reader is given."""

    sample: int | None = None
    """How many procedures to draw at random; None for all."""
    seed: int = 0
    with_model: bool = True
    checked_only: bool = False
    """Whether the reading is limited to the frames that the first reader checked."""
    reader: str = ""


def choose_procedures(project: Project, options: CopyOptions) -> list[Procedure]:
    procedures = all_procedures(project)
    if options.checked_only:
        counts = project.checked_counts()
        procedures = [one for one in procedures if any(counts[r.uuid] for r in one.recordings)]
    if not procedures:
        cause = "no frame has been checked" if options.checked_only else "there is no recording"
        raise UserError(f"{cause}, so there is nothing to read")
    if options.sample is None or options.sample >= len(procedures):
        return procedures
    by_content = sorted(procedures, key=lambda one: one.recordings[0].fingerprint)
    places = np.random.default_rng(options.seed).permutation(len(by_content))[: options.sample]
    chosen = {by_content[place].uuid for place in places}
    return [one for one in procedures if one.uuid in chosen]


def make_reading_copy(
    project: Project, out: Path, options: CopyOptions, on_progress: OnProgress = ignore_progress
) -> list[Procedure]:
    """The file is built from nothing, so no deleted row can linger in it. Returns what it holds."""
    if out.exists():
        raise InputError(out, "a reading copy never replaces a file; choose another name")
    procedures = choose_procedures(project, options)
    recordings = [row for one in procedures for row in one.recordings]
    rows: list[Row] = [*recordings, *project.every(CustomField)]
    rows += [ProcedureRow(one.uuid, one.row.name, options.reader) for one in procedures]
    for row in recordings if options.checked_only else ():
        ends = np.flatnonzero(np.diff(FramePolicy.of(project, row).checked, prepend=0, append=0))
        rows += [Assignment(row.uuid, a, b - 1) for a, b in ends.reshape(-1, 2).tolist()]
    out.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".unfinished-", dir=out.parent) as folder:
        with Project.create(Path(folder, out.name)) as copy:
            copy.apply(Change("make a reading copy", tuple(RowChange(None, r) for r in rows)), "")
            copy.remember("pseudonym_key", project.setting("pseudonym_key") or "")
            copy.remember(WITHOUT_MODEL, str(int(not options.with_model)))
            for done, row in enumerate(recordings):
                on_progress(Progress("Making the reading copy", done, len(recordings)))
                copy_clock(project, copy, row)
                if places := links.link(project, row).places:
                    place = next((one for one in places if one.exists()), places[-1])
                    links.relink(copy, row.uuid, place, out.parent)
        move(copy.path, out)
    return procedures

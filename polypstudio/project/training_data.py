"""What a project can teach a model: its recordings, and what people have checked in them."""

from collections.abc import Callable
from functools import partial

import numpy as np

from polypengine.adaptation.sources import CheckedFrame, TrainingRecording
from polypengine.arrays import Mask
from polypengine.errors import UserError, describe
from polypengine.progress import OnProgress
from polypengine.review.poor_frames import POOR_KINDS
from polypstudio.project import links
from polypstudio.project.opening import open_indexed
from polypstudio.project.rows import ACCEPTED, REJECTED, SIGHTED, FrameRow, RecordingRow, State
from polypstudio.project.store import Project


def usable_recordings(project: Project) -> list[RecordingRow]:
    """All but the test split, and every other recording of its patients."""
    rows = project.recordings()
    tested = {row.patient for row in rows if row.split == "test"} - {""}
    return [row for row in rows if row.split != "test" and row.patient not in tested]


def labels(project: Project, row: RecordingRow) -> dict[int, CheckedFrame]:
    """A rejected finding counts as no polyp. A propagated mask is nobody's judgement."""
    rejected = project.marked(row, REJECTED) & ~project.marked(row, ACCEPTED, SIGHTED)
    rejected &= project.in_states(row, State.UNREVIEWED)
    found = dict.fromkeys(np.flatnonzero(rejected).tolist(), CheckedFrame(None))
    sql = "SELECT DISTINCT frame FROM masks WHERE recording = ?"
    masked = {frame for (frame,) in project.query(sql, row.uuid)}
    for frame in project.select(FrameRow, "recording = ?", row.uuid):
        if frame.state.decided and frame.state != State.UNUSABLE:
            load = partial(_union, project, frame) if frame.frame in masked else None
            # An imported mask may be approved too, but no model of ours drew it.
            found[frame.frame] = CheckedFrame(
                load, frame.state == State.APPROVED and bool(frame.model)
            )
    return found


def project_sources(
    project: Project, on_notice: Callable[[str], None], on_progress: OnProgress
) -> list[TrainingRecording]:
    """They read masks from ``project`` while they are used. A missing recording is left out."""
    sources, rows = [], usable_recordings(project)
    set_aside = {row.patient for row in rows if row.split == "validation"} - {""}
    for row in rows:
        try:
            path = links.locate(links.link(project, row))
            with open_indexed(path, on_progress, stills=bool(row.stills)) as recording:
                links.check_alignment(project, row, recording)
        except (UserError, OSError) as error:
            on_notice(f"Left out: {describe(error)}")
            continue
        sources.append(
            TrainingRecording(
                row.fingerprint,
                row.name,
                recording,
                row.field,
                labels(project, row),
                project.marked(row, *POOR_KINDS) | project.in_states(row, State.UNUSABLE),
                row.patient,
                row.split == "validation" or row.patient in set_aside,
            )
        )
    return sources


def _union(project: Project, frame: FrameRow) -> Mask:
    return np.asarray(np.any(list(project.masks(frame).values()), axis=0))

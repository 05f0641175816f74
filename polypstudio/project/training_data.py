"""What a project can teach a model: its recordings, and what people have checked in them."""

from collections.abc import Callable
from functools import partial

import numpy as np

from polypengine.adaptation.recordings import CheckedFrame, TrainingRecording
from polypengine.arrays import Mask
from polypengine.errors import UserError, describe
from polypengine.progress import OnProgress
from polypstudio.project.opening import open_project_recording
from polypstudio.project.policy import FramePolicy
from polypstudio.project.procedures import all_procedures
from polypstudio.project.rows import FrameRow, RecordingRow, State
from polypstudio.project.store import Project


def usable_recordings(project: Project) -> list[RecordingRow]:
    """All but the test split, and every other recording of its patients."""
    rows = project.recordings()
    tested = {row.patient.casefold() for row in rows if row.split == "test"} - {""}
    return [row for row in rows if row.split != "test" and row.patient.casefold() not in tested]


def labels(project: Project, row: RecordingRow) -> dict[int, CheckedFrame]:
    """The frames that the frame policy lets a model learn from."""
    policy = FramePolicy.of(project, row)
    found = dict.fromkeys(np.flatnonzero(policy.teaches_no_polyp).tolist(), CheckedFrame(None))
    masked = policy.teaches_mask
    for frame in project.frames(row.uuid):
        if masked[frame.frame]:
            # An imported mask may be approved too, but no model of ours drew it.
            by_model = frame.state == State.APPROVED and bool(frame.model)
            found[frame.frame] = CheckedFrame(partial(_union, project, frame), by_model)
    return found


def project_sources(
    project: Project, on_notice: Callable[[str], None], on_progress: OnProgress
) -> list[TrainingRecording]:
    """They read masks from ``project`` while they are used. A missing recording is left out."""
    sources, rows = [], usable_recordings(project)
    patients = _patient_keys(project)
    set_aside = {patients[row.uuid] for row in rows if row.split == "validation"} - {""}
    for row in rows:
        try:
            row, recording = open_project_recording(project, row, on_progress)
        except (UserError, OSError) as error:
            on_notice(f"Left out: {describe(error)}")
            continue
        policy = FramePolicy.of(project, row)
        sources.append(
            TrainingRecording(
                row.fingerprint,
                row.name,
                recording,
                row.field,
                labels(project, row),
                policy.unusable,
                patients[row.uuid],
                row.split == "validation" or patients[row.uuid] in set_aside,
                policy.in_passage | policy.in_states(State.PROPAGATED),
            )
        )
    return sources


def _patient_keys(project: Project) -> dict[str, str]:
    """By recording. One procedure's recordings share a key, even if it has no patient code."""
    return {
        row.uuid: one.patient_key if one.patient or len(one.recordings) > 1 else ""
        for one in all_procedures(project)
        for row in one.recordings
    }


def _union(project: Project, frame: FrameRow) -> Mask:
    return np.asarray(np.any(list(project.masks(frame).values()), axis=0))

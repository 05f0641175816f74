"""How far the model has got with each recording, without opening any video."""

import hashlib
import json
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np

from polypengine.errors import UserError
from polypengine.files import atomic_write
from polypengine.inference.summary import EXACT, FrameSummary
from polypengine.media.recording import Decoding
from polypstudio.predictions.analysed import open_cache
from polypstudio.predictions.cache import cache_path
from polypstudio.predictions.model_choice import ModelChoice
from polypstudio.project.clocks import stored_decoding
from polypstudio.project.opening import open_project_recording
from polypstudio.project.policy import FramePolicy
from polypstudio.project.procedure_clock import frame_times
from polypstudio.project.progress import waiting_findings
from polypstudio.project.rows import PENDING, RecordingRow
from polypstudio.project.store import Project

_STATUS_FILE = "status.json"


class Status(NamedTuple):
    """One recording's analysis."""

    looked_at: int = 0
    """Frames that have had at least a first look."""
    analysed: int = 0
    waiting: int = 0
    """Findings that await a verdict."""


def summary_of(project: Project, row: RecordingRow, model: ModelChoice) -> FrameSummary:
    return open_cache(_cache_folder(project, row, model), row.frame_count).summary


def _cache_folder(project: Project, row: RecordingRow, model: ModelChoice) -> Path:
    """A recording that has not been opened since the project's upgrade is opened once for this."""
    decoding = stored_decoding(project, row)
    if decoding is None:
        with suppress(UserError, OSError):
            decoding = open_project_recording(project, row).recording.effective_decoding
    return cache_path(row.fingerprint, model.fingerprint, row.field, decoding or Decoding.FIRST)


def status_of(project: Project, row: RecordingRow, model: ModelChoice, cutoff: float) -> Status:
    """Reading a cache is slow, so the answer is kept beside it until anything behind it changes."""
    folder, marks = _cache_folder(project, row, model), project.marks(row.uuid)
    shards = sorted(path.name for path in folder.glob("[!.]*.h5"))
    if not shards and not any(mark.kind == PENDING for mark in marks):
        return Status()
    inputs = shards, cutoff, row.frame_count, marks, project.empty_frames_digest(row.uuid)
    key = hashlib.sha256(repr(inputs).encode()).hexdigest()
    with suppress(OSError, ValueError, KeyError, TypeError):
        return Status(*map(int, json.loads((folder / _STATUS_FILE).read_bytes())[key]))
    summary, times = open_cache(folder, row.frame_count).summary, frame_times(project, row)
    counts = int(np.count_nonzero(summary.quality)), int(np.sum(summary.quality == EXACT))
    if times is None:
        return Status(*counts)
    policy = FramePolicy.of(project, row)
    waiting = waiting_findings(policy, summary, times, cutoff, stills=bool(row.stills))
    status = Status(*counts, len(waiting))
    with suppress(OSError), atomic_write(folder / _STATUS_FILE) as scratch:
        scratch.write_text(json.dumps({key: status}), encoding="utf-8")
    return status

"""Each recording's frame times, kept in the project so that a study's figures need no video."""

import zlib

import numpy as np
from numpy.typing import NDArray

from polypengine.media.recording import Recording
from polypstudio.project.queries import ProjectReader
from polypstudio.project.rows import RecordingRow
from polypstudio.project.store import Project

_MICROSECONDS = 1e6


def keep_clock(project: Project, row: RecordingRow, recording: Recording) -> None:
    if project.read_only or stored_times(project, row) is not None:
        return
    ticks = np.rint(np.asarray(recording.times) * _MICROSECONDS).astype("<i8")
    steps = zlib.compress(np.diff(ticks, prepend=0).astype("<i8").tobytes())
    values = row.uuid, len(ticks), length_of(recording.times), recording.effective_decoding, steps
    project.note("INSERT OR REPLACE INTO clocks VALUES (?, ?, ?, ?, ?)", *values)


def copy_clock(source: ProjectReader, target: Project, row: RecordingRow) -> None:
    for values in source.query("SELECT * FROM clocks WHERE recording = ?", row.uuid):
        target.write("INSERT INTO clocks VALUES (?, ?, ?, ?, ?)", *values)


def stored_times(project: ProjectReader, row: RecordingRow) -> NDArray[np.float64] | None:
    """None until the recording has been opened in this format, or if they are damaged."""
    for (steps,) in project.query("SELECT steps FROM clocks WHERE recording = ?", row.uuid):
        try:
            times = np.cumsum(np.frombuffer(zlib.decompress(steps), "<i8")) / _MICROSECONDS
        except (zlib.error, TypeError, ValueError):
            return None
        return times if len(times) == row.frame_count else None
    return None


def stored_decoding(project: ProjectReader, row: RecordingRow) -> int | None:
    """The recording's `effective_decoding`, which its predictions are cached under."""
    rows = project.query("SELECT decoding FROM clocks WHERE recording = ?", row.uuid)
    return int(rows[0][0]) if rows else None


def stored_lengths(project: ProjectReader) -> dict[str, float]:
    """Each recording's length in seconds, where it is known."""
    sql = """SELECT recording, seconds FROM clocks JOIN recordings ON uuid = recording
        WHERE clocks.frame_count = recordings.frame_count AND typeof(seconds) = 'real'"""
    return dict(project.query(sql))


def length_of(times: NDArray[np.float64]) -> float:
    """The seconds until the last frame ends, which is when a procedure's next file begins."""
    return float(times[-1] + (np.median(np.diff(times[-100:])) if len(times) > 1 else 0))

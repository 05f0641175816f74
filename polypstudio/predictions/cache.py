"""The disposable cache of one model's predictions for one recording: a folder of shards."""

import hashlib
import threading
import time
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from cachetools import LRUCache
from numpy.typing import NDArray

from polypengine.inference.prediction import FINAL_STAGES, LOGIT_LIMIT, Prediction, Stage
from polypengine.inference.summary import COARSE, MISSING, FrameSummary
from polypengine.media.field_of_view import Box
from polypengine.media.recording import Decoding
from polypstudio.paths import predictions_folder
from polypstudio.predictions.shards import (
    DAMAGE,
    Columns,
    discard_shard,
    open_shard,
    write_shard,
)
from polypstudio.predictions.token_cache import TOKEN_SUFFIX, TokenCache

_FOLDER_VERSION = 3
"""It is part of a folder's name, so raising it abandons every cache and `segment --cache`."""
_SHARD_FORMAT = 2
_SHARD_FRAMES = 256
_SHARD_SECONDS = 20
_OPEN_SHARDS = 24
_MODES = {stage: mode for mode, stage in FINAL_STAGES.items()}


def cache_path(
    recording: str, model: str, field: Box | None, decoding: int = Decoding.FIRST
) -> Path:
    """The folder for these fingerprints, and the recording's `effective_decoding`.

    The mode is not in its name, so that a CPU shows the careful results that a GPU made. Each
    frame's `Stage` says which mode it is good enough for.
    """
    parts = _FOLDER_VERSION, model, field and tuple(field)
    key = hashlib.sha256(
        repr(parts if decoding == Decoding.FIRST else (*parts, int(decoding))).encode()
    )
    return predictions_folder() / recording / key.hexdigest()[:16]


class PredictionCache:
    """The best prediction so far for each frame of a recording, and its `tokens`.

    It is safe to share between threads. Only `summary` and `peek` never touch the disk.
    """

    def __init__(self, folder: Path, frame_count: int) -> None:
        self.summary = FrameSummary.empty(frame_count)
        self.scores, self.quality = self.summary.scores, self.summary.quality
        self.stages = self.summary.stages
        self.folder = folder
        self.tokens = TokenCache(folder, self.scores)
        self._lock = threading.RLock()
        self._shards: list[Path] = []
        self._places = np.full((frame_count, 2), -1, np.int32)  # shard and row
        self._open: LRUCache[int, Columns] = LRUCache(_OPEN_SHARDS)
        self._unwritten: dict[int, Prediction] = {}
        self._just_written: dict[int, Prediction] = {}
        self._written_at = time.monotonic()
        self._flush_at_count = _SHARD_FRAMES
        self.rescan()

    def rescan(self) -> None:
        """Take in the shards that another process has written."""
        with self._lock:
            for path in sorted({*self.folder.glob("[!.]*.h5")} - {*self._shards}):
                if not path.name.endswith(TOKEN_SUFFIX):
                    self._register(path)

    def forget(self) -> None:
        """Drop everything, as when the files are about to go."""
        with self._lock:
            self._mark_missing(np.arange(len(self.quality)))
            self._unwritten, self._just_written = {}, {}
            self._open.clear()
            self._shards.clear()
            self.tokens.forget()

    def peek(self, index: int) -> Prediction | None:
        """The frame's prediction, if it was made a moment ago."""
        return self._unwritten.get(index) or self._just_written.get(index)

    def get(self, index: int) -> Prediction | None:
        if not 0 <= index < len(self.quality) or self.quality[index] == MISSING:
            return None
        with self._lock:
            if fresh := self.peek(index):
                return fresh
            shard, row = self._places[index].tolist()
            columns = self._load(shard) if shard >= 0 else None
        return None if columns is None else _prediction(columns, row)

    def put(self, index: int, prediction: Prediction) -> None:
        """Keep a prediction, unless one as good is there. It stays in memory if writing raises."""
        with self._lock:
            if prediction.tokens is not None:
                self.tokens.put(index, prediction.tokens)
            if prediction.stage <= self.stages[index]:
                return
            self._unwritten[index] = replace(prediction, tokens=None)
            self.summary.record(index, prediction)
            overdue = time.monotonic() - self._written_at > _SHARD_SECONDS
            if overdue or len(self._unwritten) >= self._flush_at_count:
                self.flush()

    def flush(self) -> None:
        with self._lock:
            self._written_at = time.monotonic()
            while self._unwritten:
                # If writing fails, the next attempt waits for a shard's worth of frames.
                self._flush_at_count = len(self._unwritten) + _SHARD_FRAMES
                self._write(sorted(self._unwritten)[:_SHARD_FRAMES])
            self._flush_at_count = _SHARD_FRAMES
            self.tokens.flush()

    def _write(self, frames: list[int]) -> None:
        rows = [self._unwritten[index] for index in frames]
        columns = {
            "frames": np.array(frames),
            **{name: values[frames] for name, values in self.summary.columns().items()},
            **_columns(rows),
        }
        path = write_shard(self.folder, ".h5", columns, {"format": _SHARD_FORMAT})
        self._places[frames] = [(len(self._shards), row) for row in range(len(frames))]
        self._shards.append(path)
        self._just_written = dict(zip(frames, rows, strict=True))
        self._unwritten = {i: p for i, p in self._unwritten.items() if i not in self._just_written}

    def _register(self, path: Path) -> None:
        try:
            stored = _read(path, ("frames", *self.summary.columns()))
            if stored is None:
                return
            rows = np.flatnonzero(stored["stages"] > self.stages[stored["frames"]])
        except DAMAGE:
            discard_shard(path)
            return
        better = stored["frames"][rows]
        for name, values in self.summary.columns().items():
            values[better] = stored[name][rows]
        self._places[better, 0], self._places[better, 1] = len(self._shards), rows
        self._shards.append(path)
        for index in better.tolist():
            self._unwritten.pop(index, None)
            self._just_written.pop(index, None)

    def _load(self, shard: int) -> Columns | None:
        if shard not in self._open:
            try:
                columns = _read(self._shards[shard], _PREDICTION_COLUMNS)
            except DAMAGE:
                columns = None
            if columns is None:
                lost = self._places[:, 0] == shard
                lost[list(self._unwritten)] = False
                self._mark_missing(np.flatnonzero(lost))
                discard_shard(self._shards[shard])
                return None
            self._open[shard] = columns
        return self._open[shard]

    def _mark_missing(self, frames: NDArray[np.int64]) -> None:
        self.quality[frames], self.stages[frames] = MISSING, Stage.NONE
        self.scores[frames], self._places[frames] = np.nan, -1
        self.summary.boxes[frames], self.summary.doubt[frames] = 0, 0


_PREDICTION_COLUMNS = (
    "geometry",
    "stages",
    "glances",
    "cell_logits",
    "heat",
    "presence",
    "interpolated",
    "outlines",
    "corners",
)


def _columns(rows: list[Prediction]) -> Columns:
    """What the summary does not hold of these predictions."""
    corners = [0 if row.outline is None else len(row.outline) for row in rows]
    outlines = np.zeros((len(rows), max(corners), 2), np.int32)
    for padded, row in zip(outlines, rows, strict=True):
        if row.outline is not None:
            padded[: len(row.outline)] = row.outline
    return {
        "geometry": np.array([(*row.field, *row.size) for row in rows], np.int32),
        "cell_logits": np.stack([row.logits for row in rows]),
        "heat": np.stack([row.heat for row in rows]),
        "presence": np.array([row.presence for row in rows]),
        "interpolated": np.array([row.interpolated for row in rows]),
        "outlines": outlines,
        "corners": np.array(corners),
    }


def _prediction(columns: Columns, row: int) -> Prediction:
    *field, width, height = columns["geometry"][row].tolist()
    stage, corners = Stage(columns["stages"][row]), columns["corners"][row]
    return Prediction(
        columns["cell_logits"][row],
        columns["heat"][row],
        Box(*field),
        (width, height),
        columns["glances"][row],
        coarse=stage < Stage.SINGLE,
        interpolated=bool(columns["interpolated"][row]),
        presence=float(columns["presence"][row]),
        outline=columns["outlines"][row, :corners] if corners else None,
        mode=_MODES.get(stage),
    )


def _read(path: Path, names: tuple[str, ...]) -> Columns | None:
    """These columns of a shard, in today's format. None if a newer PolypStudio wrote it."""
    with open_shard(path) as file:
        stored_format = file.attrs.get("format", 1)
        if stored_format > _SHARD_FORMAT:
            return None
        columns = _from_format_1(file) if stored_format == 1 else file
        return {name: columns[name][:] for name in names}


def _from_format_1(file: Any) -> dict[str, Any]:
    """Its logits have the presence score applied already, and its mode is unknown.

    Format 2 gives the logits another name, so that a program that knows only format 1 cannot show
    them without their presence score.
    """
    quality = file["quality"][:]
    return {
        **file,
        "cell_logits": file["logits"],
        "stages": np.where(quality == COARSE, Stage.FIRST_LOOK, Stage.SINGLE),
        "presence": np.full(len(quality), LOGIT_LIMIT),
        "interpolated": np.zeros(len(quality), np.bool_),
        "outlines": np.zeros((len(quality), 0, 2), np.int32),
        "corners": np.zeros(len(quality), np.int32),
    }

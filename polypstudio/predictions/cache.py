"""The disposable cache of one model's predictions for one recording.

It is a folder of small HDF5 shards, each written aside, renamed and never changed, so several
processes can share it and a crash costs only the last few seconds.
"""

import hashlib
import io
import threading
import time
import uuid
from collections import OrderedDict
from contextlib import suppress
from pathlib import Path
from typing import Any

import h5py
import numpy as np
from numpy.typing import NDArray

from polypengine.files import written_aside
from polypengine.inference.prediction import Prediction
from polypengine.inference.summary import COARSE, EXACT, MISSING, FrameSummary
from polypengine.media.field_of_view import Box
from polypstudio.paths import predictions_folder

_VERSION = 3
_SHARD_FRAMES = 256
_SHARD_SECONDS = 20
_OPEN_SHARDS = 24
_DAMAGE = (OSError, KeyError, ValueError, IndexError, TypeError, RuntimeError)


def cache_path(recording: str, model: str, field: Box | None) -> Path:
    """The folder for these fingerprints.

    The mode is not in its name, so that a CPU shows the careful results that a GPU made.
    """
    key = hashlib.sha256(repr((_VERSION, model, field and tuple(field))).encode())
    return predictions_folder() / recording / key.hexdigest()[:16]


class PredictionCache:
    """Safe to share between threads. Only `summary` and `peek` never touch the disk."""

    def __init__(self, folder: Path, frame_count: int) -> None:
        self.summary = FrameSummary.empty(frame_count)
        self.scores, self.quality = self.summary.scores, self.summary.quality
        self.folder = folder
        self._lock = threading.RLock()
        self._shards: list[Path] = []
        self._places = np.full((frame_count, 2), -1, np.int32)  # shard and row
        self._open: OrderedDict[int, dict[str, NDArray[Any]]] = OrderedDict()
        self._unwritten: dict[int, Prediction] = {}
        self._just_written: dict[int, Prediction] = {}
        self._written_at = time.monotonic()
        self._room = _SHARD_FRAMES
        self.rescan()

    def rescan(self) -> None:
        """Take in the shards that another process has written."""
        with self._lock:
            for path in sorted({*self.folder.glob("[!.]*.h5")} - {*self._shards}):
                self._register(path)

    def forget(self) -> None:
        """Drop everything, as when the files are about to go."""
        with self._lock:
            self.quality[:], self.scores[:], self._places[:] = MISSING, np.nan, -1
            self.summary.boxes[:], self.summary.doubt[:] = 0, 0
            self._unwritten, self._just_written = {}, {}
            self._open.clear()
            self._shards.clear()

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
        if columns is None:
            return None
        *field, width, height = columns["geometry"][row].tolist()
        coarse = bool(columns["quality"][row] == COARSE)
        return Prediction(
            columns["logits"][row],
            columns["heat"][row],
            Box(*field),
            (width, height),
            columns["glances"][row],
            coarse,
        )

    def put(self, index: int, prediction: Prediction) -> None:
        """Keep a prediction, unless one as good is there. It stays in memory if writing raises."""
        quality = COARSE if prediction.coarse else EXACT
        with self._lock:
            if quality <= self.quality[index]:
                return
            self._unwritten[index] = prediction
            self.summary.record(index, prediction)
            overdue = time.monotonic() - self._written_at > _SHARD_SECONDS
            if overdue or len(self._unwritten) >= self._room:
                self.flush()

    def flush(self) -> None:
        with self._lock:
            self._written_at = time.monotonic()
            if not self._unwritten:
                return
            self._room = len(self._unwritten) + _SHARD_FRAMES  # if this fails, do not retry at once
            frames = sorted(self._unwritten)[:_SHARD_FRAMES]
            rows = [self._unwritten[index] for index in frames]
            columns = {
                "frames": np.array(frames),
                **{name: values[frames] for name, values in self.summary.columns().items()},
                "geometry": np.array([(*row.field, *row.size) for row in rows], np.int32),
                "logits": np.stack([row.logits for row in rows]),
                "heat": np.stack([row.heat for row in rows]),
            }
            # Built in memory: h5py copes badly with a disk that fills under it.
            buffer = io.BytesIO()
            with h5py.File(buffer, "w") as file:
                for name, values in columns.items():
                    file.create_dataset(
                        name, data=values, compression="gzip" if values.size else None
                    )
            self.folder.mkdir(parents=True, exist_ok=True)
            path = self.folder / f"{uuid.uuid4().hex}.h5"
            with written_aside(path) as scratch:
                scratch.write_bytes(buffer.getvalue())
            self._places[frames] = [(len(self._shards), row) for row in range(len(frames))]
            self._shards.append(path)
            self._just_written = dict(zip(frames, rows, strict=True))
            self._unwritten = {
                i: p for i, p in self._unwritten.items() if i not in self._just_written
            }
            self._room = _SHARD_FRAMES
            self.flush()

    def _register(self, path: Path) -> None:
        try:
            with h5py.File(path, "r", locking=False) as file:
                frames = file["frames"][:]
                stored = {name: file[name][:] for name in self.summary.columns()}
            rows = np.flatnonzero(stored["quality"] > self.quality[frames])
        except _DAMAGE:
            self._discard(path)
            return
        better = frames[rows]
        for name, values in self.summary.columns().items():
            values[better] = stored[name][rows]
        self._places[better, 0], self._places[better, 1] = len(self._shards), rows
        self._shards.append(path)

    def _load(self, shard: int) -> dict[str, NDArray[Any]] | None:
        if shard not in self._open:
            try:
                with h5py.File(self._shards[shard], "r", locking=False) as file:
                    names = "geometry", "quality", "logits", "heat", "glances"
                    self._open[shard] = {name: file[name][:] for name in names}
            except _DAMAGE:
                lost = self._places[:, 0] == shard
                lost[list(self._unwritten)] = False
                self.quality[lost], self.scores[lost], self._places[lost] = MISSING, np.nan, -1
                self._discard(self._shards[shard])
                return None
            if len(self._open) > _OPEN_SHARDS:
                self._open.popitem(last=False)
        self._open.move_to_end(shard)
        return self._open[shard]

    @staticmethod
    def _discard(path: Path) -> None:
        with suppress(OSError):
            path.unlink()

"""The part of the prediction cache that keeps compact tokens for frames in and near findings.

Tokens take about ten times the room of a prediction and one pass of the model restores them. So
they have shards of their own, which are the first to go when the cache is over its limit.
"""

import os
import threading
from collections.abc import Container
from contextlib import suppress
from pathlib import Path

import numpy as np
from cachetools import FIFOCache

from polypengine.arrays import Floats
from polypengine.inference.tokens import CompactTokens, axes_fingerprint
from polypstudio.paths import predictions_folder
from polypstudio.predictions.shards import DAMAGE, discard_shard, open_shard, write_shard

TOKEN_SUFFIX = ".tokens.h5"
NEAR_FRAMES = 24
_DETECTIONS_IN_A_FINDING = 3
"""With fewer detections than this within `NEAR_FRAMES`, a frame is near a flicker at most."""
_WAITING_FRAMES = 512
"""Tokens wait in memory for this many later frames, in case a finding turns up near them."""


class TokenCache:
    """One recording's compact tokens under one model. It is safe to share between threads."""

    def __init__(self, folder: Path, scores: Floats) -> None:
        """``scores`` is the recording's live `FrameSummary.scores`."""
        self._folder, self._scores = folder, scores
        self._lock = threading.Lock()
        self._seen: set[Path] = set()
        self._places: dict[int, tuple[Path, int]] = {}
        self._waiting: FIFOCache[int, CompactTokens] = FIFOCache(_WAITING_FRAMES)

    def frames(self) -> list[int]:
        """The frames whose tokens are on disk or in memory, in order."""
        with self._lock:
            self._rescan()
            return sorted({*self._places, *self._waiting})

    def get(self, index: int) -> CompactTokens | None:
        """None if the frame's tokens were never kept, or have made room for something else."""
        with self._lock:
            if index in self._waiting:
                return self._waiting[index]
            if index not in self._places:
                self._rescan()
            if index not in self._places:
                return None
            path, row = self._places[index]
            try:
                with open_shard(path) as file:
                    return np.asarray(file["tokens"][row], np.int8)
            except DAMAGE:
                discard_shard(path)
                self._rescan()
                return None

    def put(self, index: int, tokens: CompactTokens) -> None:
        with self._lock:
            self._waiting[index] = tokens

    def flush(self) -> None:
        """Write the waiting tokens of frames that are in or near a finding by now."""
        with self._lock:
            wanted = [index for index in self._waiting if self._near_a_finding(index)]
            if wanted:
                self._rescan()
            if frames := sorted({*wanted} - self._places.keys()):
                tokens = np.stack([self._waiting[index] for index in frames])
                columns = {"frames": np.array(frames), "tokens": tokens}
                attributes = {"axes": axes_fingerprint()}
                path = write_shard(
                    self._folder, TOKEN_SUFFIX, columns, attributes, read_by_row="tokens"
                )
                self._seen.add(path)
                self._places |= {index: (path, row) for row, index in enumerate(frames)}
            for index in wanted:
                del self._waiting[index]

    def forget(self) -> None:
        with self._lock:
            self._seen, self._places = set(), {}
            self._waiting.clear()

    def _near_a_finding(self, index: int) -> bool:
        near = self._scores[max(0, index - NEAR_FRAMES) : index + NEAR_FRAMES + 1]
        detections = np.count_nonzero(near > 0.5)
        return bool(self._scores[index] > 0.5 or detections >= _DETECTIONS_IN_A_FINDING)

    def _rescan(self) -> None:
        """Follow the shards that have been added or removed, by this process or another."""
        present = {*self._folder.glob(f"[!.]*{TOKEN_SUFFIX}")}
        if self._seen - present:
            self._places = {i: place for i, place in self._places.items() if place[0] in present}
        for path in sorted(present - self._seen):
            try:
                with open_shard(path) as file:
                    usable = file.attrs["axes"] == axes_fingerprint()
                    frames = file["frames"][:].tolist() if usable else []
                self._places |= {index: (path, row) for row, index in enumerate(frames)}
            except DAMAGE:
                discard_shard(path)
        self._seen = present


def remove_tokens(excess: int, spared: Container[Path] = ()) -> int:
    """Remove the oldest tokens, outside the ``spared`` folders, until ``excess`` bytes are free.

    Returns the bytes that it freed, which are fewer if there were not enough.
    """
    shards = []
    for path in predictions_folder().glob(f"*/*/[!.]*{TOKEN_SUFFIX}") if excess > 0 else ():
        with suppress(OSError):  # another job may have removed it
            if path.parent not in spared:
                shards.append((path.stat().st_mtime, path.stat().st_size, path))
    freed = 0
    for _, size, path in sorted(shards):
        if freed >= excess:
            break
        with suppress(OSError):
            # The folder keeps its time, which says when its recording was last opened.
            used = path.parent.stat()
            path.unlink()
            freed += size
            os.utime(path.parent, (used.st_atime, used.st_mtime))
    return freed

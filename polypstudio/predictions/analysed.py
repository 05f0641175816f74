"""A recording under one model and one field of view."""

import os
import threading
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from weakref import WeakValueDictionary

from polypengine.media.field_of_view import Box
from polypengine.media.recording import Recording
from polypstudio.predictions.cache import PredictionCache, cache_path
from polypstudio.predictions.model_choice import ModelChoice


@dataclass(frozen=True, eq=False)
class AnalysedRecording:
    """A recording with its field of view, and the cache of one model's predictions for it."""

    recording: Recording
    field: Box | None
    cache: PredictionCache


_caches: WeakValueDictionary[Path, PredictionCache] = WeakValueDictionary()
_opening = threading.Lock()


def open_analysed(
    recording: Recording, fingerprint: str, field: Box | None, model: ModelChoice
) -> AnalysedRecording:
    """Read the recording's cached predictions from disk."""
    folder = cache_path(fingerprint, model.fingerprint, field, recording.effective_decoding)
    with suppress(OSError):
        os.utime(folder)  # for the size limit, which removes what was used longest ago
    return AnalysedRecording(recording, field, open_cache(folder, len(recording)))


def open_cache(folder: Path, frame_count: int) -> PredictionCache:
    with _opening:  # one object for each folder, so that every job sees the others' results at once
        return _caches.get(folder) or _caches.setdefault(
            folder, PredictionCache(folder, frame_count)
        )


def open_caches() -> dict[Path, PredictionCache]:
    with _opening:
        return dict(_caches)

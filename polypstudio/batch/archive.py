"""Segmenting many recordings into one folder, so that a rerun does only what is left."""

import json
import shutil
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

from polypengine.errors import InputError, UserError, describe
from polypengine.files import atomic_write, distinct_names, require_unused_folder
from polypengine.inference.modes import Mode, default_mode
from polypengine.json_files import read_json
from polypengine.media.field_of_view import Box
from polypengine.media.fingerprint import content_fingerprint
from polypengine.media.opening import open_recording
from polypengine.media.recording import Recording
from polypengine.progress import OnProgress
from polypstudio.paths import predictions_folder
from polypstudio.predictions.cache import PredictionCache, cache_path
from polypstudio.predictions.cache_limit import PREDICTIONS
from polypstudio.project import links
from polypstudio.project.database import SUFFIX
from polypstudio.project.store import Project

if TYPE_CHECKING:
    from polypengine.inference.segmenter import Segmenter

_SETTINGS = ".settings.json"
_STARTED = ".started"
_RESULT = ".result.json"

Result: TypeAlias = dict[str, Any]
"""It has ``error`` if the recording could not be done, and ``skipped`` if it already was."""


@dataclass(frozen=True)
class SegmentSettings:
    """The settings that change the results, and so must stay the same when a run is resumed."""

    model: str
    cutoff: float
    mode: Mode | None
    float32: bool
    overlay: bool
    cache: bool
    probabilities: bool = False


@dataclass(frozen=True)
class SegmentRequest:
    """One recording to segment, and the folder for its results."""

    path: Path
    out: Path
    stills: bool
    field: Box | None
    """None to find it."""


def make_requests(
    inputs: Sequence[Path], out: Path, stills: bool, field: Box | None
) -> list[SegmentRequest]:
    """A project stands for its recordings, each with the field of view that it has there."""
    wanted: list[tuple[Path, bool, Box | None]] = []
    for path in inputs:
        if path.suffix.lower() != SUFFIX:
            wanted.append((path, stills, field))
            continue
        with Project.open(path, read_only=True) as project:
            for link in (links.link(project, row) for row in project.recordings()):
                try:
                    place = links.locate(link)
                except links.MissingRecordingError as error:
                    place = Path(error.path)  # reported in its turn
                wanted.append((place, bool(link.row.stills), link.row.field))
    if not wanted:
        raise InputError(inputs[0], "the project has no recordings")
    names = distinct_names([path for path, *_ in wanted])
    named = zip(names, wanted, strict=True)
    return [SegmentRequest(path, out / name, single, box) for name, (path, single, box) in named]


def check_folder(out: Path, settings: SegmentSettings) -> None:
    """Refuse a folder that is neither unused nor an earlier run's with the same settings."""
    if not (out / _SETTINGS).is_file():
        require_unused_folder(out)
        return
    earlier = {"probabilities": False, **read_json(out / _SETTINGS)}  # older runs lack this key
    if other := [name for name, value in asdict(settings).items() if earlier.get(name) != value]:
        setting = "choice of probability maps" if other[0] == "probabilities" else other[0]
        raise InputError(out, f"its results were made with another {setting}; use a new folder")


def segment_request(
    request: SegmentRequest,
    settings: SegmentSettings,
    load: Callable[[], "Segmenter"],
    on_progress: OnProgress,
) -> Result:
    """``load`` is called only if there is work to do, and its errors are raised."""
    try:
        if (earlier := _finished(request)) is not None:
            return {**earlier, "skipped": True}
        recording = open_recording(request.path, stills=request.stills, on_progress=on_progress)
    except (UserError, OSError) as error:
        return _failure(error)
    with recording:
        try:
            field = _field_of_view(recording, request.field)
        except InputError as error:
            return _failure(error)
        segmenter = load()
        try:
            return _segment(request, recording, field, settings, segmenter, on_progress)
        except InputError as error:
            return _failure(error)


def _failure(error: Exception) -> Result:
    return {"error": error.cause if isinstance(error, InputError) else describe(error)}


def _identity(request: SegmentRequest) -> list[Any]:
    return [
        content_fingerprint(request.path),
        request.stills,
        request.field and list(request.field),
    ]


def _finished(request: SegmentRequest) -> Result | None:
    if not (request.out / _RESULT).is_file():
        if not (request.out / _STARTED).is_file():
            require_unused_folder(request.out)
        return None
    stored = read_json(request.out / _RESULT)
    if stored["of"] != _identity(request):
        raise UserError(f"{request.out} holds the results of another recording or field of view")
    return dict(stored["result"])


def _segment(
    request: SegmentRequest,
    recording: Recording,
    field: Box | None,
    settings: SegmentSettings,
    segmenter: "Segmenter",
    on_progress: OnProgress,
) -> Result:
    from polypengine.inference.batch import segment_recording

    if (request.out / _STARTED).is_file():
        shutil.rmtree(request.out)
    request.out.mkdir(parents=True, exist_ok=True)
    _write(request.out.parent / _SETTINGS, asdict(settings))
    (request.out / _STARTED).touch()
    identity = _identity(request)
    place = cache_path(identity[0], settings.model, field, recording.effective_decoding)
    place = place.relative_to(predictions_folder())
    cache = PredictionCache(request.out / PREDICTIONS / place, len(recording))
    done = segment_recording(
        recording,
        segmenter,
        request.out,
        field=field,
        cutoff=settings.cutoff,
        overlay=settings.overlay,
        probabilities=settings.probabilities,
        mode=settings.mode or default_mode(segmenter),
        on_prediction=cache.put if settings.cache else None,
        on_progress=on_progress,
    )
    cache.flush()
    result = {**asdict(done), "warning": recording.warning}
    stored = {"of": identity, "result": result, "decoding": int(recording.decoding)}
    _write(request.out / _RESULT, stored)
    (request.out / _STARTED).unlink()
    return result


def _write(path: Path, value: object) -> None:
    with atomic_write(path) as scratch:
        scratch.write_text(json.dumps(value, indent=1), encoding="utf-8")


def _field_of_view(recording: Recording, given: Box | None) -> Box | None:
    if given is None:
        return recording.field_of_view()
    if recording.stills:
        raise InputError(recording.path, "stills each have their own field of view; give none")
    width, height = recording.size
    if not given.fits(width, height):
        raise InputError(recording.path, f"the field of view is tiny, or outside {width}x{height}")
    return given

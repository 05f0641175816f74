"""Chooses varied frames at a cost that does not grow with the hours of video."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from polypengine.adaptation.plan import Stage
from polypengine.adaptation.recordings import TrainingRecording, digest
from polypengine.arrays import Picture
from polypengine.errors import InputError
from polypengine.media.changes import RecordingChangedError
from polypengine.media.field_of_view import Box, find_field_of_view
from polypengine.media.frame_stats import THUMBNAIL, frame_stats
from polypengine.media.images import resize
from polypengine.progress import OnProgress
from polypengine.review.poor_frames import poor_frame_flags

_MAX_RECORDINGS = 48
_SAMPLES_PER_WANTED_FRAME = 3
_RUN_FRAMES = 8
_RUN_FRAMES_PER_SECOND = 10
_POLYP_SHARE = 2 / 3
"""The share of the chosen frames that come from runs in which the model finds a polyp."""
_MAX_POOR_SHARE = 0.7
"""A rule that flags more of the frames than this is taken not to suit the scope."""


class Run(NamedTuple):
    """Frames of one recording, close in time."""

    recording: TrainingRecording
    frames: tuple[int, ...]


class Candidate(NamedTuple):
    """A run that may be chosen for labelling, with a picture to judge it by."""

    run: Run
    square: Picture
    """One of the run's frames, at the model's input size."""


def read_crop(recording: TrainingRecording, index: int) -> tuple[Picture, Box]:
    picture, box = recording.media.read(index), recording.box
    if box is None or picture.shape[1::-1] != recording.media.size:
        box = find_field_of_view([picture])
    return box.crop(picture), box


def readable_crop(recording: TrainingRecording, index: int) -> Picture | None:
    """A frame's field of view, or None if that one frame is damaged."""
    try:
        return read_crop(recording, index)[0]
    except RecordingChangedError:
        raise
    except InputError:
        return None


def candidates(
    recordings: Sequence[TrainingRecording],
    frames: int,
    side: int,
    screening: bool,
    on_progress: OnProgress,
) -> list[Candidate]:
    """Up to ``frames`` runs, each chosen to differ most from those before it."""
    recordings = sorted(recordings, key=lambda recording: digest(recording.key))[:_MAX_RECORDINGS]
    samples: list[tuple[TrainingRecording, tuple[int, tuple[int, ...]]]] = []
    # Short recordings go first, so that longer ones get the samples that they cannot use.
    for done, recording in enumerate(sorted(recordings, key=lambda s: len(s.media) / _span(s))):
        share = max(
            4, (_SAMPLES_PER_WANTED_FRAME * frames - len(samples)) // (len(recordings) - done)
        )
        samples += [(recording, pair) for pair in _samples(recording, share)]
    found, stats = [], []
    for done, (recording, (index, run)) in enumerate(samples):
        if (crop := readable_crop(recording, index)) is not None:
            square = resize(crop, side, side)
            found.append(Candidate(Run(recording, run), square))
            stats.append(frame_stats(square))
        if done + 1 == len(samples) or samples[done + 1][0] is not recording:
            recording.media.close()
        on_progress(Stage.SAMPLING.progress(done, 3 * len(samples)))
    if not found:
        return []
    all_stats = np.stack(stats)
    good = np.flatnonzero(~_poor(all_stats) | (not screening))
    return [
        found[good[place]] for place in _farthest_point_order(all_stats[good][:, THUMBNAIL], frames)
    ]


def _poor(stats: NDArray[np.uint8]) -> NDArray[np.bool_]:
    poor = np.zeros(len(stats), np.bool_)
    for kind, flagged in poor_frame_flags(stats).items():
        if kind == "dark" or flagged.mean() <= _MAX_POOR_SHARE:
            poor |= flagged
    return poor


def choose_runs(
    found: Sequence[Candidate],
    frames: int,
    flags: Callable[[list[Picture]], list[bool]],
    on_progress: OnProgress,
) -> list[Run]:
    """Runs of ``frames`` in all. Polyps are rare, so runs that the model ``flags`` come first."""
    order = list(found)
    if sum(len(one.run.frames) for one in found) > frames:
        flagged: list[bool] = []
        for first in range(0, len(found), 16):
            flagged += flags([one.square for one in found[first : first + 16]])
            on_progress(Stage.SAMPLING.progress(len(found) + 2 * len(flagged), 3 * len(found)))
            polyp = _taken(
                [one for one, f in zip(found, flagged, strict=False) if f], frames * _POLYP_SHARE
            )
            if sum(len(one.run.frames) for one in polyp) >= frames * _POLYP_SHARE:
                break
        rest = sorted(range(len(found)), key=lambda place: flagged[place : place + 1] == [True])
        chosen = {id(one) for one in polyp}
        order = polyp + [found[place] for place in rest if id(found[place]) not in chosen]
    runs = sorted(
        (one.run for one in _taken(order, frames)), key=lambda r: (r.recording.key, r.frames)
    )
    merged: list[Run] = []
    for run in runs:
        last = merged[-1] if merged else None
        follows = (
            last
            and last.recording is run.recording
            and run.frames[0] - last.frames[-1] <= _step(run.recording)
        )
        if (
            last
            and follows
            and not run.recording.media.stills
            and len(last.frames) < 4 * _RUN_FRAMES
        ):
            merged[-1] = Run(run.recording, last.frames + run.frames)
        else:
            merged.append(run)
    return merged


def checked_frames(recordings: Sequence[TrainingRecording], most: int) -> list[Run]:
    """Spread over time and recordings. Corrections, approvals and empty frames each get a share."""
    strata: dict[tuple[bool, bool], list[tuple[int, int]]] = {}
    for number, recording in enumerate(recordings):
        for index, label in sorted(recording.labels.items()):
            strata.setdefault((label.load is None, label.approved), []).append((number, index))
    chosen: list[tuple[int, int]] = []
    for left, stratum in zip(
        range(len(strata), 0, -1), sorted(strata.values(), key=len), strict=True
    ):
        chosen += [stratum[place] for place in _spread(len(stratum), (most - len(chosen)) // left)]
    return [Run(recordings[number], (index,)) for number, index in sorted(chosen)]


def _taken(order: Sequence[Candidate], frames: float) -> list[Candidate]:
    before = np.cumsum([0, *(len(one.run.frames) for one in order)])[:-1]
    return list(order[: int(np.count_nonzero(before < frames))])


def _step(recording: TrainingRecording) -> int:
    """The distance between a run's frames. It is 1 in a folder, whose images may be far apart."""
    media = recording.media
    return 1 if media.path.is_dir() else max(1, round(media.frame_rate / _RUN_FRAMES_PER_SECOND))


def _span(recording: TrainingRecording) -> int:
    return 1 if recording.media.stills else _RUN_FRAMES * _step(recording)


def _samples(recording: TrainingRecording, most: int) -> Iterator[tuple[int, tuple[int, ...]]]:
    """Frames that are quick to read, each with the run that it represents."""
    media, step, span = recording.media, _step(recording), _span(recording)
    free = np.ones(len(media), np.bool_) if recording.skip is None else ~recording.skip
    free[list(recording.labels)] = False
    starts, keyframes = np.unique(np.flatnonzero(free) // span) * span, media.quick_frames()
    for start in starts[_spread(len(starts), most)].tolist():
        run = tuple(i for i in range(start, min(start + span, len(free)), step) if free[i])
        if run:
            quick = keyframes[slice(*np.searchsorted(keyframes, [run[0], run[-1] + 1]))]
            choice = quick[free[quick]].tolist() or run
            yield choice[len(choice) // 2], run


def _spread(count: int, most: int) -> NDArray[np.int64]:
    return np.linspace(0, count - 1, min(count, most)).round().astype(np.int64)


def _farthest_point_order(thumbnails: NDArray[np.uint8], count: int) -> list[int]:
    """Exact repeats, such as those of a frozen picture, are left out."""
    points, order = thumbnails.astype(np.float32), list[int]()
    apart = np.full(len(points), np.inf)
    while len(order) < count and apart.max(initial=0) > 0:
        order.append(int(apart.argmax()))
        apart = np.minimum(apart, abs(points - points[order[-1]]).mean(axis=1))
    return order

"""Chooses varied frames at a cost that does not grow with the hours of video."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from polypengine.adaptation.plan import AdaptStage
from polypengine.adaptation.recordings import TrainingRecording, digest
from polypengine.arrays import Mask, Picture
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
_TAUGHT_SHARE = 1 / 3
"""At most this share of them is taken from round checked masks."""
_MOST_TEACHERS = 4
_MAX_POOR_SHARE = 0.7
"""A rule that flags more of the frames than this is taken not to suit the scope."""


class Run(NamedTuple):
    """Frames of one recording, close in time."""

    recording: TrainingRecording
    frames: tuple[int, ...]


class Candidate(NamedTuple):
    """A run that may be chosen for labelling, with a picture to judge it by."""

    run: Run
    frame: int
    square: Picture
    """That frame, at the model's input size."""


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
    *,
    single_frames: bool = False,
) -> list[Candidate]:
    """Up to ``frames`` runs, each chosen to differ most from those before it.

    With ``single_frames``, each run is one frame long, so that short recordings give more.
    """
    recordings = sorted(recordings, key=lambda recording: digest(recording.key))[:_MAX_RECORDINGS]
    samples: list[tuple[TrainingRecording, tuple[int, tuple[int, ...]]]] = []
    # Short recordings go first, so that longer ones get the samples that they cannot use.
    for done, recording in enumerate(sorted(recordings, key=lambda s: len(s.media) / _span(s))):
        share = max(
            4, (_SAMPLES_PER_WANTED_FRAME * frames - len(samples)) // (len(recordings) - done)
        )
        span = 1 if single_frames else _span(recording)
        samples += [(recording, pair) for pair in _samples(recording, share, span)]
    found, stats = [], []
    for done, (recording, (index, run)) in enumerate(samples):
        if (crop := readable_crop(recording, index)) is not None:
            square = resize(crop, side, side)
            found.append(Candidate(Run(recording, run), index, square))
            stats.append(frame_stats(square))
        if done + 1 == len(samples) or samples[done + 1][0] is not recording:
            recording.media.close()
        on_progress(AdaptStage.SAMPLING.progress(done, 3 * len(samples)))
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
    found: Sequence[Candidate], flagged: Sequence[bool], frames: int, first: Sequence[Run] = ()
) -> list[Run]:
    """Runs of ``frames`` in all. Polyps are rare, so ``flagged`` ones come next after ``first``."""
    taken = {(run.recording, index) for run in first for index in _between(run)}
    with_polyp, without = [*first], list[Run]()
    for (run, _, _), flag in zip(found, flagged, strict=True):
        if taken.isdisjoint((run.recording, index) for index in run.frames):
            (with_polyp if flag else without).append(run)
    share = len(_taken(with_polyp, frames * _POLYP_SHARE))
    order = with_polyp[:share] + without + with_polyp[share:]
    runs = sorted(_taken(order, frames), key=lambda run: (run.recording.key, run.frames))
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


def runs_round_checked(recordings: Sequence[TrainingRecording], frames: int) -> list[Run]:
    """Unchecked frames next to checked masks, which the lesion's memory can label well."""
    runs: list[Run] = []
    for recording in recordings:
        if recording.media.stills:
            continue
        free, step, end = _free(recording), _step(recording), -1
        for index in sorted(index for index, label in recording.labels.items() if label.load):
            reach = step * _RUN_FRAMES // 2
            around = range(index - reach, min(index + reach + 1, len(free)), step)
            if len(run := tuple(i for i in around if i > end and free[i])) >= _RUN_FRAMES // 2:
                runs.append(Run(recording, run))
                end = run[-1]
    return [runs[place] for place in _spread(len(runs), int(frames * _TAUGHT_SHARE) // _RUN_FRAMES)]


def checked_within(run: Run) -> list[int]:
    """A few of the checked frames that lie among a run's frames, or right next to them."""
    step, span = _step(run.recording), _between(run)
    near = [i for i in range(span.start - step, span.stop + step) if i in run.recording.labels]
    return [near[place] for place in _spread(len(near), _MOST_TEACHERS)]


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


def _taken(order: Sequence[Run], frames: float) -> list[Run]:
    before = np.cumsum([0, *(len(run.frames) for run in order)])[:-1]
    return list(order[: int(np.count_nonzero(before < frames))])


def _between(run: Run) -> range:
    return range(run.frames[0], run.frames[-1] + 1)


def _free(recording: TrainingRecording) -> Mask:
    """The frames that may get a pseudo-label."""
    free = np.ones(len(recording.media), np.bool_) if recording.skip is None else ~recording.skip
    free[list(recording.labels)] = False
    return free


def _step(recording: TrainingRecording) -> int:
    """The distance between a run's frames. It is 1 in a folder, whose images may be far apart."""
    media = recording.media
    return 1 if media.path.is_dir() else max(1, round(media.frame_rate / _RUN_FRAMES_PER_SECOND))


def _span(recording: TrainingRecording) -> int:
    return 1 if recording.media.stills else _RUN_FRAMES * _step(recording)


def _samples(
    recording: TrainingRecording, most: int, span: int
) -> Iterator[tuple[int, tuple[int, ...]]]:
    """Frames that are quick to read, each with the run that it represents."""
    media, step, free = recording.media, _step(recording), _free(recording)
    starts, keyframes = np.unique(np.flatnonzero(free) // span) * span, media.seek_points()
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

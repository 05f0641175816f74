"""Chooses varied frames at a cost that does not grow with the hours of video."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from polypengine.adaptation.plan import SAMPLING
from polypengine.adaptation.sources import TrainingRecording, digest
from polypengine.arrays import Picture
from polypengine.errors import InputError
from polypengine.media.field_of_view import Box, find_field_of_view
from polypengine.media.frame_stats import THUMBNAIL, frame_stats
from polypengine.media.images import resize
from polypengine.progress import OnProgress, Progress
from polypengine.review.poor_frames import poor_looks

_SOURCES, _GLANCES = 48, 3
"""At most so many recordings are looked at, with so many glances for each frame wanted."""
_RUN, _RUN_RATE = 8, 10
"""A run is so many frames, at about so many a second."""
_POLYP_SHARE = 2 / 3
_MOSTLY_POOR = 0.7
"""A rule that flags more of the frames than this is taken not to suit the scope."""


class Run(NamedTuple):
    """Frames of one source, close in time."""

    source: TrainingRecording
    frames: tuple[int, ...]


class Candidate(NamedTuple):
    run: Run
    square: Picture
    """One of its frames."""


def read_crop(source: TrainingRecording, index: int) -> tuple[Picture, Box]:
    picture, box = source.recording.read(index), source.box
    if box is None or picture.shape[1::-1] != source.recording.size:
        box = find_field_of_view([picture])
    return box.crop(picture), box


def candidates(
    sources: Sequence[TrainingRecording],
    frames: int,
    side: int,
    screening: bool,
    on_progress: OnProgress,
) -> list[Candidate]:
    """Up to ``frames`` runs, each as unlike those before it as can be."""
    sources = sorted(sources, key=lambda source: digest(source.key))[:_SOURCES]
    glimpses: list[tuple[TrainingRecording, tuple[int, tuple[int, ...]]]] = []
    # The shortest go first, and leave to the others what they cannot use of their share.
    for done, source in enumerate(sorted(sources, key=lambda s: len(s.recording) / _span(s))):
        share = max(4, (_GLANCES * frames - len(glimpses)) // (len(sources) - done))
        glimpses += [(source, pair) for pair in _glimpses(source, share)]
    found, stats = [], []
    for done, (source, (index, run)) in enumerate(glimpses):
        with suppress(InputError):
            square = resize(read_crop(source, index)[0], side, side)
            found.append(Candidate(Run(source, run), square))
            stats.append(frame_stats(square))
        if done + 1 == len(glimpses) or glimpses[done + 1][0] is not source:
            source.recording.close()
        on_progress(Progress(SAMPLING, done, 3 * len(glimpses)))
    if not found:
        return []
    looks = np.stack(stats)
    good = np.flatnonzero(~_poor(looks) | (not screening))
    return [found[good[place]] for place in _varied(looks[good][:, THUMBNAIL], frames)]


def _poor(stats: NDArray[np.uint8]) -> NDArray[np.bool_]:
    poor = np.zeros(len(stats), np.bool_)
    for kind, flagged in poor_looks(stats).items():
        if kind == "dark" or flagged.mean() <= _MOSTLY_POOR:
            poor |= flagged
    return poor


def choose_runs(
    found: Sequence[Candidate],
    frames: int,
    flags: Callable[[list[Picture]], list[bool]],
    on_progress: OnProgress,
) -> list[Run]:
    """Runs of ``frames`` in all. Polyps are rare in video, so the model ``flags`` where to look."""
    order = list(found)
    if sum(len(one.run.frames) for one in found) > frames:
        flagged: list[bool] = []
        for first in range(0, len(found), 16):
            flagged += flags([one.square for one in found[first : first + 16]])
            on_progress(Progress(SAMPLING, len(found) + 2 * len(flagged), 3 * len(found)))
            polyp = _taken(
                [one for one, f in zip(found, flagged, strict=False) if f], frames * _POLYP_SHARE
            )
            if sum(len(one.run.frames) for one in polyp) >= frames * _POLYP_SHARE:
                break
        rest = sorted(range(len(found)), key=lambda place: flagged[place : place + 1] == [True])
        chosen = {id(one) for one in polyp}
        order = polyp + [found[place] for place in rest if id(found[place]) not in chosen]
    runs = sorted(
        (one.run for one in _taken(order, frames)), key=lambda r: (r.source.key, r.frames)
    )
    merged: list[Run] = []
    for run in runs:
        last = merged[-1] if merged else None
        follows = (
            last
            and last.source is run.source
            and run.frames[0] - last.frames[-1] <= _step(run.source)
        )
        if last and follows and not run.source.recording.stills and len(last.frames) < 4 * _RUN:
            merged[-1] = Run(run.source, last.frames + run.frames)
        else:
            merged.append(run)
    return merged


def checked_frames(sources: Sequence[TrainingRecording], most: int) -> list[Run]:
    """Spread over time and sources. Corrections, approvals and empty frames each get a share."""
    strata: dict[tuple[bool, bool], list[tuple[int, int]]] = {}
    for number, source in enumerate(sources):
        for index, label in sorted(source.labels.items()):
            strata.setdefault((label.load is None, label.approved), []).append((number, index))
    chosen: list[tuple[int, int]] = []
    for left, stratum in zip(
        range(len(strata), 0, -1), sorted(strata.values(), key=len), strict=True
    ):
        chosen += [stratum[place] for place in _spread(len(stratum), (most - len(chosen)) // left)]
    return [Run(sources[number], (index,)) for number, index in sorted(chosen)]


def _taken(order: Sequence[Candidate], frames: float) -> list[Candidate]:
    before = np.cumsum([0, *(len(one.run.frames) for one in order)])[:-1]
    return list(order[: int(np.count_nonzero(before < frames))])


def _step(source: TrainingRecording) -> int:
    """A folder's images may already lie far apart."""
    recording = source.recording
    return 1 if recording.path.is_dir() else max(1, round(recording.frame_rate / _RUN_RATE))


def _span(source: TrainingRecording) -> int:
    return 1 if source.recording.stills else _RUN * _step(source)


def _glimpses(source: TrainingRecording, most: int) -> Iterator[tuple[int, tuple[int, ...]]]:
    """Frames to glance at, each with the run that it stands for."""
    recording, step, span = source.recording, _step(source), _span(source)
    free = np.ones(len(recording), np.bool_) if source.skip is None else ~source.skip
    free[list(source.labels)] = False
    starts, keyframes = np.unique(np.flatnonzero(free) // span) * span, recording.quick_frames()
    for start in starts[_spread(len(starts), most)].tolist():
        run = tuple(i for i in range(start, min(start + span, len(free)), step) if free[i])
        if run:
            quick = keyframes[slice(*np.searchsorted(keyframes, [run[0], run[-1] + 1]))]
            choice = quick[free[quick]].tolist() or run
            yield choice[len(choice) // 2], run


def _spread(count: int, most: int) -> NDArray[np.int64]:
    return np.linspace(0, count - 1, min(count, most)).round().astype(np.int64)


def _varied(thumbnails: NDArray[np.uint8], count: int) -> list[int]:
    """Farthest-point order. Exact repeats, as of a frozen picture, are left out."""
    points, order = thumbnails.astype(np.float32), list[int]()
    apart = np.full(len(points), np.inf)
    while len(order) < count and apart.max(initial=0) > 0:
        order.append(int(apart.argmax()))
        apart = np.minimum(apart, abs(points - points[order[-1]]).mean(axis=1))
    return order

"""A recording in which the model follows a few made-up things, each with tokens of its own."""

from dataclasses import replace

import numpy as np

from polypengine.inference.tokens import WIDTH
from tests.support.clips import disc
from tests.support.workspace import prediction_of

SIZE = 160, 96
_GRID = 12


def seeing(thing, index=0):
    """A prediction of a disc whose tokens depend on the ``thing``'s name, or of nothing."""
    noise = np.random.default_rng(index).normal(0, 15, (_GRID, _GRID, WIDTH))
    if thing:
        noise[4:8, 5:7] += np.random.default_rng([*thing.encode()]).normal(0, 35, WIDTH)
    mask = disc(80, 48, 14, SIZE) & bool(thing)
    return replace(prediction_of(mask), tokens=noise.clip(-127, 127).astype(np.int8))


def analyse(space, *things):
    """Fill the cache of the open recording. Each thing is a name, a first and a last frame."""
    names = {index: name for name, first, last in things for index in range(first, last + 1)}
    for index in range(space.current.row.frame_count):
        space.current.analysed.cache.put(index, seeing(names.get(index), index))
    space.current.analysed.cache.flush()
    space.playback.result_arrived.emit()


def has_read_appearances(space):
    return space.summary._reading is None


def listed(space):
    """Each finding's verdict, or "waiting", with its first and last frame."""
    return [(getattr(f, "kind", "waiting"), f.first, f.last) for f in space.findings.listed()]

"""A stand-in for the lesion outliner, for testing what the workspace does with its outlines."""

import threading

import numpy as np
import pytest

from polypengine.masks.packing import pack
from polypengine.review.sheet import Doubt, Outline


class ScriptedOutliner:
    """Copies the latest checked mask, or else gives ``mask``.

    It finds nothing in the ``missed`` frames, and nothing at all until ``mask`` is set.
    """

    def __init__(self):
        self.mask, self.missed, self.doubtful = None, set(), set()
        self.requests, self.error = [], None
        self.stops_after, self.go_on = None, threading.Event()

    def outline(self, request, report):
        self.requests.append(request)
        if self.error:
            raise self.error
        frames = np.flatnonzero(request.passage & ~request.closed).tolist()
        if not request.passage.any():
            near = {index + step for index in request.masks for step in (-2, -1, 1, 2)}
            frames = [index for index in near if not request.closed[index]]
        frames.sort(key=lambda i: (i not in request.first, abs(i - (request.near or 0)), i))
        given = request.masks[max(request.masks)] if request.masks else None
        mask = None if self.mask is None else given or pack(self.mask)
        for done, index in enumerate(frames):
            while done == self.stops_after and not self.go_on.wait(0.01):
                report()
            if mask is None or index in self.missed:
                yield Outline(index, None, 1.0, Doubt.NO_MASK)
            else:
                doubtful = index in self.doubtful
                yield Outline(index, mask, doubtful / 2, Doubt.UNLIKE_CHECKED if doubtful else None)

    assess = outline

    def close(self):
        pass


@pytest.fixture
def outliner(monkeypatch):
    made = ScriptedOutliner()
    monkeypatch.setattr(
        "polypstudio.workspace.outlining.background.LesionOutliner", lambda *_: made
    )
    return made

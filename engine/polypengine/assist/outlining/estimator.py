"""Estimates a lesion's outline in any frame, from the model, its memory and the frames round it."""

from bisect import bisect_left
from typing import NamedTuple

import cv2
import numpy as np
from cachetools import LRUCache

from polypengine.arrays import Floats
from polypengine.assist.outlining.evidence import FrameEvidence, frame_evidence
from polypengine.assist.outlining.inputs import AnalysedView, FrameInputs
from polypengine.assist.outlining.memory import SURE_LOGIT, CheckedView, LesionMemory
from polypengine.assist.outlining.presence import lesion_presence
from polypengine.assist.outlining.request import OutlineRequest
from polypengine.assist.outlining.sam_votes import SamVotes
from polypengine.assist.outlining.tracking import Belief

TRACKED_FRAMES = 128
"""A checked mask is tracked this far. Beyond that only the memory of it counts."""
_BLOCK_FRAMES = 16
_LEAD_IN_FRAMES = 6
"""Far from checked frames, a block of frames shares tracks that begin this far outside it."""
_OWN_FRAME_WEIGHT = 2.2
"""The model repeats its errors from frame to frame, so a track's variance is too small."""
_FINAL_SHIFT = 0.8
_SPECK_CELLS = 9
"""A smaller piece is dropped, unless it is at least half the size of a checked mask."""
_FAINTEST_PIECE_SHARE = 0.2
"""Of the strongest piece's summed logits."""
_OTHER_LESION_SHARE = 0.6
"""A piece is dropped whole if other lesions cover this much, so that it leaves no rim."""
_KEPT_EVIDENCE = 2 * TRACKED_FRAMES + 64
_KEPT_BELIEFS = 4 * TRACKED_FRAMES + 64


class LesionEstimate(NamedTuple):
    """A lesion in one frame, with what the result was made from."""

    logits: Floats
    """(C, C), whether or not the lesion is there."""
    presence: float
    """The logit that the lesion is there."""
    evidence: FrameEvidence
    tracked: Belief
    """What the frames either side expect."""


class Estimator:
    """Answers for one request. A frame's result is the same in whatever order frames are asked."""

    def __init__(
        self, inputs: FrameInputs, request: OutlineRequest, sam: SamVotes | None = None
    ) -> None:
        self._inputs, self._request, self._sam = inputs, request, sam
        self._checked = sorted({*request.masks, *np.flatnonzero(request.absent).tolist()})
        self._edges = [0, *(np.flatnonzero(np.diff(request.passage)) + 1).tolist(), len(inputs)]
        examples = [
            CheckedView(view, inputs.shares(request.masks.get(index), view))
            for index in request.example_frames()
            if (view := inputs.view(index))
        ]
        self.memory = LesionMemory(examples) if examples else None
        sizes = [float(one.shares.sum()) for one in examples if one.shares.any()]
        self._speck_cells = min([_SPECK_CELLS, *(size / 2 for size in sizes)])
        self._evidence: LRUCache[int, FrameEvidence | None] = LRUCache(_KEPT_EVIDENCE)
        self._arriving: LRUCache[tuple[int, int], Belief] = LRUCache(_KEPT_BELIEFS)

    def estimate(self, index: int) -> LesionEstimate | None:
        """For an unchecked frame. None if it cannot be read."""
        tracked = self._tracked(index, 1).combined(self._tracked(index, -1))
        evidence = self._frame_evidence(index)
        if evidence is None:
            return None
        own = Belief(evidence.belief.logits, evidence.belief.variance / _OWN_FRAME_WEIGHT)
        logits = tracked.combined(own).logits + np.float32(_FINAL_SHIFT)
        logits = np.where(evidence.view.inside, logits, np.float32(-SURE_LOGIT))
        logits = self._without_strays(index, evidence.view, logits)
        model, in_passage = evidence.view.prediction.presence, self._request.passage[index]
        presence = lesion_presence(logits, model, tracked, in_passage=in_passage)
        return LesionEstimate(logits, presence, evidence, tracked)

    def _without_strays(self, index: int, view: AnalysedView, logits: Floats) -> Floats:
        """Drop specks, faint extra pieces, and each piece that is mostly another lesion."""
        count, labels = cv2.connectedComponents((logits > 0).view(np.uint8))
        if count == 1:
            return logits
        pieces = labels.ravel().astype(np.intp)
        areas = np.bincount(pieces)
        dropped = areas < self._speck_cells
        if others := self._request.others.get(index):
            taken = np.sum([self._inputs.shares(mask, view) for mask in others], axis=0)
            dropped |= np.bincount(pieces, taken.ravel()) > _OTHER_LESION_SHARE * areas
        strengths = np.bincount(pieces, logits.clip(0, SURE_LOGIT).ravel()) * ~dropped
        dropped |= strengths < _FAINTEST_PIECE_SHARE * strengths.max()
        return np.where(dropped[pieces].reshape(logits.shape), -abs(logits), logits)

    def _frame_evidence(self, index: int) -> FrameEvidence | None:
        if index not in self._evidence:
            view = self._inputs.view(index)
            votes = self._sam_votes(index) if view else []
            self._evidence[index] = frame_evidence(view, self.memory, votes) if view else None
        return self._evidence[index]

    def _sam_votes(self, index: int) -> list[Floats]:
        if self._sam is None:
            return []
        masks, starts = self._request.masks, (self._origin(index, step) for step in (1, -1))
        votes = (self._sam.logits(index, start, masks[start]) for start in starts if start in masks)
        return [vote for vote in votes if vote is not None]

    def _origin(self, index: int, step: int) -> int:
        """Where the track begins that reaches this frame, going forwards (1) or backwards (-1)."""
        edge = bisect_left(self._edges, index + 1)
        region = range(self._edges[edge - 1], self._edges[edge])
        place = bisect_left(self._checked, index) - (step > 0)
        if 0 <= place < len(self._checked):
            checked = self._checked[place]
            relevant = checked in region or checked in self._request.masks
            if relevant and abs(index - checked) <= TRACKED_FRAMES:
                return checked
        block = index - index % _BLOCK_FRAMES
        if step > 0:
            return max(region[0], block - _LEAD_IN_FRAMES)
        return min(region[-1], block + _BLOCK_FRAMES - 1 + _LEAD_IN_FRAMES)

    def _tracked(self, index: int, step: int) -> Belief:
        """What the frames on one side expect of this one."""
        origin = known = self._origin(index, step)
        belief = Belief.unknown()
        for frame in range(index, origin, -step):
            if (origin, frame) in self._arriving:
                known, belief = frame, self._arriving[origin, frame]
                break
        # A video is decoded far more quickly forwards.
        for frame in range(min(known, index), max(known, index) + 1):
            self._inputs.view(frame)
        for frame in range(known + step, index + step, step):
            self._inputs.report()
            motion = self._inputs.motion(frame, frame - step)
            belief = self._after(frame - step, belief).moved(motion) if motion else Belief.unknown()
            self._arriving[origin, frame] = belief
        return belief

    def _after(self, index: int, arriving: Belief) -> Belief:
        """The track once it has seen this frame."""
        request = self._request
        if (index in request.masks or request.absent[index]) and (view := self._inputs.view(index)):
            return Belief.checked(self._inputs.shares(request.masks.get(index), view))
        evidence = self._frame_evidence(index)
        return arriving.combined(evidence.belief) if evidence else arriving

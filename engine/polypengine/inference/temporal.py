"""Temporal correction: neighbouring frames vote on a frame's logits and presence. No torch.

Patches are matched by their compact tokens, wherever they lie in the picture, so nothing has to
be tracked. A frame that shows something else matches poorly, so its vote is weak.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Self

import cv2
import numpy as np
from numpy.typing import NDArray

from polypengine.arrays import Floats
from polypengine.inference.prediction import LOGIT_STEP, Prediction, quantised
from polypengine.inference.tokens import WIDTH, unit_length

# These were chosen on degraded copies of training clips.
REACH = 8
"""A frame's neighbours are those within this many frames, either side."""
_NO_POLYP_LOGIT = -4.0
"""A frame whose logits are all below this stays as it is, and so needs no neighbours."""

_VOTING_FRAMES = 4
"""This many of the nearest neighbours vote on every patch."""
_VOTE_WEIGHT = 2.0
"""The vote of an identical patch, where the patch's own logit has a weight of 1."""
_VOTE_TEMPERATURE = 0.1
"""A vote falls by a factor of e for each step of this size in cosine similarity."""
_VOTE_LIMIT = 5.0
"""Logits are clamped to this for voting, so that one very sure frame cannot outvote the rest."""

_EXAMPLE_FRAMES = 3
"""This many of the nearest confident neighbours serve as examples of the polyp."""
_CONFIDENT_PRESENCE = 3.0
_CONFIDENT_PATCH = 2.0
_EXAMPLE_GAIN = 8.0
"""Logits for each unit by which a patch is more similar to the examples than to background."""
_EXAMPLE_LIMIT = 0.3

_FOCUS_PATCHES = 32
"""The likeliest polyp is represented by at most this many patches."""
_FOCUS_LIMIT = 3.0
"""Cells above this logit all count equally towards the likeliest polyp."""
_PRESENCE_TEMPERATURE = 0.2
_PRESENCE_MARGIN = 3.0
"""A neighbour's presence counts up to this far above its logits on the matched patches."""
_RAISING_WEIGHT = 1.5
"""A neighbour that sees the polyp counts this many times as much as one that misses it."""


@dataclass(frozen=True, eq=False)
class Evidence:
    """One frame's uncorrected prediction, arranged by patch for voting."""

    prediction: Prediction
    tokens: Floats
    """(N, `WIDTH`), each of unit length."""
    logits: Floats
    """(N,): the mean over each patch."""

    @classmethod
    def of(cls, prediction: Prediction) -> Self:
        """The prediction must have its tokens."""
        assert prediction.tokens is not None
        tokens = unit_length(prediction.tokens.reshape(-1, WIDTH).astype(np.float32))
        return cls(prediction, tokens, _by_patch(_cell_logits(prediction), len(tokens)))


def needs_neighbours(prediction: Prediction) -> bool:
    """Whether `corrected` can change this prediction."""
    return bool(prediction.logits.max() * LOGIT_STEP > _NO_POLYP_LOGIT)


def neighbours_of(index: int, evidence: Mapping[int, Evidence]) -> list[Evidence]:
    """Those of the frames in ``evidence`` that are within `REACH` of this one, nearest first."""
    near = (index + side * distance for distance in range(1, REACH + 1) for side in (-1, 1))
    return [evidence[other] for other in near if other in evidence]


def corrected(own: Evidence, neighbours: Sequence[Evidence]) -> Prediction:
    """The frame's prediction after the votes of its ``neighbours``, which come nearest first.

    Votes shift the logits smoothly from patch to patch, so the mask keeps the frame's own edges.
    """
    prediction = own.prediction
    if not neighbours or not needs_neighbours(prediction):
        return prediction
    shifts = _patch_votes(own, neighbours[:_VOTING_FRAMES]) + _example_votes(own, neighbours)
    cells, side = _cell_logits(prediction), round(len(shifts) ** 0.5)
    logits = cells + cv2.resize(shifts.reshape(side, side), cells.shape[::-1])
    presence = _voted_presence(own, neighbours)
    return replace(prediction, logits=quantised(logits), presence=presence).inside_outline()


def _patch_votes(own: Evidence, neighbours: Sequence[Evidence]) -> Floats:
    """Shifts (N,) that move each patch's logit towards that of its best match in each frame."""
    logits = own.logits.clip(-_VOTE_LIMIT, _VOTE_LIMIT)
    shifts, weights = np.zeros_like(logits), np.ones_like(logits)
    for other in neighbours:
        matches, similarity = _best_matches(own.tokens, other.tokens)
        weight = _VOTE_WEIGHT * np.exp((similarity - 1) / _VOTE_TEMPERATURE)
        shifts += weight * (other.logits[matches].clip(-_VOTE_LIMIT, _VOTE_LIMIT) - logits)
        weights += weight
    return np.asarray(shifts / weights, np.float32)


def _example_votes(own: Evidence, neighbours: Sequence[Evidence]) -> Floats:
    """Shifts (N,) by whether each patch is more like the polyp or the rest of confident frames."""
    confident = [one for one in neighbours if one.prediction.presence > _CONFIDENT_PRESENCE]
    # Adjacent patches are much alike, so every second one is enough.
    examples = [(one.tokens[::2], one.logits[::2]) for one in confident[:_EXAMPLE_FRAMES]]
    polyp = [tokens[logits > _CONFIDENT_PATCH] for tokens, logits in examples]
    rest = [tokens[logits < -_CONFIDENT_PATCH] for tokens, logits in examples]
    if not (sum(map(len, polyp)) and sum(map(len, rest))):
        return np.zeros_like(own.logits)
    like_polyp, like_rest = ((np.concatenate(some) @ own.tokens.T).max(0) for some in (polyp, rest))
    return np.asarray(
        _EXAMPLE_GAIN * (like_polyp - like_rest).clip(-_EXAMPLE_LIMIT, _EXAMPLE_LIMIT)
    )


def _voted_presence(own: Evidence, neighbours: Sequence[Evidence]) -> float:
    """Presence, averaged with each frame as far as that shows this frame's likeliest polyp."""
    focus = _by_patch(np.exp(_cell_logits(own.prediction).clip(max=_FOCUS_LIMIT)), len(own.tokens))
    patches = np.argsort(-focus, kind="stable")[:_FOCUS_PATCHES]
    tokens, focus = own.tokens[patches], focus[patches] / focus[patches].sum()
    presence, shift, weights = own.prediction.presence, 0.0, 1.0
    for other in neighbours:
        matches, similarity = _best_matches(tokens, other.tokens)
        # A polyp elsewhere in the neighbour must not vouch for this one.
        seen = float(focus @ other.logits[matches]) + _PRESENCE_MARGIN
        vote = min(other.prediction.presence, seen)
        weight = float(focus @ np.exp((similarity - 1) / _PRESENCE_TEMPERATURE))
        weight *= _RAISING_WEIGHT if vote > presence else 1
        shift, weights = shift + weight * (vote - presence), weights + weight
    return presence + shift / weights


def _best_matches(tokens: Floats, others: Floats) -> tuple[NDArray[np.intp], Floats]:
    """For each token, the most similar of the others and their cosine similarity."""
    similarity = tokens @ others.T
    matches = similarity.argmax(axis=1)
    return matches, similarity[np.arange(len(tokens)), matches]


def _cell_logits(prediction: Prediction) -> Floats:
    return prediction.logits * np.float32(LOGIT_STEP)


def _by_patch(cells: Floats, patches: int) -> Floats:
    side = round(patches**0.5)
    return np.asarray(
        cv2.resize(cells, (side, side), interpolation=cv2.INTER_AREA), np.float32
    ).ravel()

"""Tracks a mask from frame to frame in constant memory, for adaptation's pseudo-labels."""

from collections import deque

import cv2
import numpy as np

from polypengine.arrays import Floats, Mask, Picture
from polypengine.assist.grid import GRID, FrameFeatures, iou, to_grid

# These were chosen on degraded copies of training clips.
_NEAREST_TOKENS = 8
_TEMPERATURE = 0.05
_DISTANCE_PENALTY = 0.1
"""Subtracted from two tokens' similarity for each picture width between them."""
_FLOW_WEIGHT = 2.5
"""The weight of the last mask moved by optical flow, where the flow explains the picture."""
_MAX_FLOW_ERROR = 0.35
"""The flow gets no weight once one minus the textures' correlation reaches this."""
_PREDICTION_WEIGHT = 2.2
"""The weight of MAST's mask against all the rest, if it matched the person's given one."""
_GOOD_FLOW_DISCOUNT = 0.6
"""The share of that weight that MAST loses where the flow fits perfectly."""
_MIN_SIMILARITY = 0.55
"""A track less similar than this to the given lesion is doubtful, unless MAST's mask agrees."""
_MIN_AREA_SHARE = 0.001
"""A lesion that covers less of the field of view than this has gone."""

_Y, _X = np.mgrid[:GRID, :GRID].astype(np.float32)


class Tracker:
    """Follows one lesion by a weighted vote of label transfer, optical flow and MAST."""

    def __init__(self, features: FrameFeatures, mask: Mask) -> None:
        shares = features.shares(mask)
        self._given = _labelled(features, shares)
        self._recent: deque[tuple[Floats, Floats]] = deque(maxlen=3)
        self._last = _texture(features), shares
        self._flow = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_MEDIUM)
        self._initial_iou = iou(_touching_pieces(features.logits > 0, shares > 0.5), shares > 0.5)
        tokens, labels = self._given
        self._lesion = tokens[labels >= 0.5 * labels.max()]
        side = len(features.tokens)
        places = np.stack(np.divmod(np.arange(side * side), side), axis=1) / side
        self._distances = np.linalg.norm(places[:, None] - places, axis=2).astype(np.float32)

    def step(self, features: FrameFeatures) -> Floats | None:
        """The next frame's logits (G, G); None if the lesion has gone or the track is doubtful."""
        transferred = self._transfer(features)
        texture = _texture(features)
        moved, fit = self._move(texture)
        votes, weights = [transferred, moved], [1.0, _FLOW_WEIGHT * fit]
        tracked = np.average(votes, axis=0, weights=weights)
        overlapping = _touching_pieces(features.logits > 0, tracked > 0.25)
        own = _sigmoid(np.where((features.logits > 0) & ~overlapping, -20, features.logits))
        weight = _PREDICTION_WEIGHT * self._initial_iou**2 * (1 - _GOOD_FLOW_DISCOUNT * fit)
        shares = (tracked + weight * own) / (1 + weight)

        inside = shares > 0.5
        tokens, labels = _labelled(features, inside.astype(np.float32))
        if inside.mean() < _MIN_AREA_SHARE:
            return None
        similarity = np.average((tokens @ self._lesion.T).max(axis=1), weights=labels)
        if similarity < _MIN_SIMILARITY and iou(overlapping, inside) < 0.5:
            return None
        self._recent.append((tokens, labels))
        self._last = texture, inside.astype(np.float32)
        return np.asarray((shares - 0.5) * 16, np.float32)

    def _transfer(self, features: FrameFeatures) -> Floats:
        """Each token takes its nearest tokens' labels, from the given frame and the last three."""
        side = len(features.tokens)
        tokens, memory = features.tokens.reshape(side * side, -1), [self._given, *self._recent]
        similarity = np.hstack(
            [tokens @ keys.T - _DISTANCE_PENALTY * self._distances for keys, _ in memory]
        )
        labels = np.concatenate([values for _, values in memory])
        nearest = np.argpartition(similarity, -_NEAREST_TOKENS, axis=1)[:, -_NEAREST_TOKENS:]
        top = np.take_along_axis(similarity, nearest, axis=1)
        weights = np.exp((top - top.max(axis=1, keepdims=True)) / _TEMPERATURE)
        return to_grid(np.average(labels[nearest], axis=1, weights=weights).reshape(side, side))

    def _move(self, texture: Floats) -> tuple[Floats, float]:
        """The last mask moved by optical flow, and how well the flow fits near it, from 0 to 1."""
        before, shares = self._last
        flow = self._flow.calc(_bytes(texture), _bytes(before), None)  # type: ignore[call-overload]
        x, y = _X + flow[..., 0], _Y + flow[..., 1]
        moved = cv2.remap(shares, x, y, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
        moved = cv2.GaussianBlur(moved, (0, 0), 2).astype(np.float32)
        around = cv2.dilate(np.maximum(moved, shares), np.ones((21, 21), np.uint8)) > 0.5
        if around.sum() < 2:
            return moved, 0.0
        now, then = texture[around], cv2.remap(before, x, y, cv2.INTER_LINEAR)[around]
        error = 1 - float(now @ then) / (float(np.linalg.norm(now) * np.linalg.norm(then)) + 1e-6)
        return moved, max(0.0, 1 - error / _MAX_FLOW_ERROR)


def _labelled(features: FrameFeatures, shares: Floats) -> tuple[Floats, Floats]:
    """Tokens (N, C) and how much of each the mask covers (N,)."""
    side = len(features.tokens)
    labels = cv2.resize(shares, (side, side), interpolation=cv2.INTER_AREA)
    return features.tokens.reshape(side * side, -1), labels.ravel().astype(np.float32)


def _texture(features: FrameFeatures) -> Floats:
    """Local contrast, because the light moves with the camera and would mislead the flow."""
    grey = np.log(features.picture[..., 1] + np.float32(12))
    fine = cv2.GaussianBlur(grey, (0, 0), 1) - cv2.GaussianBlur(grey, (0, 0), 8)
    return np.asarray(fine.clip(-0.25, 0.25), np.float32)


def _bytes(texture: Floats) -> Picture:
    return (texture * 500 + 128).astype(np.uint8)


def _sigmoid(logits: Floats) -> Floats:
    return np.asarray(1 / (1 + np.exp(-logits.clip(-20, 20))), np.float32)


def _touching_pieces(mask: Mask, other: Mask) -> Mask:
    """The pieces of ``mask`` that touch ``other``."""
    labels = cv2.connectedComponents(mask.astype(np.uint8))[1]
    return np.isin(labels, np.unique(labels[other])) & mask

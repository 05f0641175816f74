"""Turns clicks and boxes into a mask, with MAST's features and, if it is in use, SAM's edges."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import cv2
import numpy as np

from polypengine.arrays import Floats, Mask
from polypengine.assist.grid import (
    GRID,
    FrameFeatures,
    Prompt,
    PromptKind,
    box_prompts,
    cell,
    iou,
    piece_at,
    signed_distance,
    to_grid,
)
from polypengine.masks.shapes import bounds, fill_holes

if TYPE_CHECKING:
    from polypengine.assist.sam import Sam

# These were chosen on degraded copies of training frames.
_SAME_OBJECT_SIMILARITY = 0.55
"""Tokens more similar than this to the clicked one are taken to show the same thing."""
_CONFIDENT_LOGIT = 6.0
"""A piece of the prediction that was not clicked stays if its mean logit is above this."""
_SAM_SHARE_FIRST_CLICK = 0.5
_SAM_SHARE_LATER_CLICKS = 0.6
_CONSENSUS_WEIGHT = 0.5
"""A candidate mask scores up to 1 for being centred on the click, and up to this for overlapping
the other candidates."""
_PREDICTION_WEIGHT = 0.7
"""It scores up to this for overlapping MAST's prediction."""
_BLEND_TEMPERATURE = 0.22
"""The candidates are blended with weights that are a softmax of their scores."""
_SMALLEST_RADIUS_CELLS = 8.0
"""A speck is always centred on its click, so smaller candidates score less."""
_NEW_PIECE_CELLS = 14.0
"""A click further than this from the mask starts a piece of its own."""
_SAM_FADE_FACTOR = 4.0
"""SAM's weight fades over this many times a click's distance from the edge."""
_SAM_LOGIT_SCALE = 2.5
"""Brings our logits to the scale of SAM's own."""
_MAX_LOGIT = 8.0

_Y, _X = np.mgrid[:GRID, :GRID].astype(np.float32) + 0.5


class ClickSession:
    """The clicks and boxes on one lesion in one frame, and the mask after each.

    ``start`` is the lesion's mask so far; None means the model's prediction.
    """

    def __init__(self, features: FrameFeatures, sam: "Sam | None", start: Mask | None) -> None:
        self._features, self._sam, self._start = features, sam, start
        self._model = features.logits.clip(-_MAX_LOGIT, _MAX_LOGIT)
        first = (
            self._model
            if start is None
            else signed_distance(features.shares(start) > 0.5, _MAX_LOGIT)
        )
        self._prompts: list[Prompt] = []
        self._logits = [first]

    def mask(self, prompts: Sequence[Prompt]) -> Mask:
        """The mask after these prompts, in frame pixels. Only new prompts are computed."""
        wanted = [self._features.on_grid(prompt) for prompt in prompts]
        while self._prompts != wanted[: len(self._prompts)]:
            self._prompts.pop()
            self._logits.pop()
        for prompt in wanted[len(self._prompts) :]:
            self._prompts.append(prompt)
            self._logits.append(self._apply(prompt, self._logits[-1]))
        mask = self._features.mask(self._logits[-1])
        if self._start is None:
            return mask
        # What a person drew keeps its exact pixels, wherever the prompts have not moved the edge.
        moved = ((self._logits[-1] > 0) != (self._logits[0] > 0)).astype(np.uint8)
        moved = cv2.dilate(
            cv2.morphologyEx(moved, cv2.MORPH_OPEN, np.ones((2, 2), np.uint8)),
            np.ones((5, 5), np.uint8),
        )
        return np.where(self._features.mask(moved - np.float32(0.5)), mask, self._start)

    def _apply(self, prompt: Prompt, before: Floats) -> Floats:
        if prompt.kind == PromptKind.BOX_START:
            return before
        inside, first = before > 0, self._start is None and len(self._prompts) == 1
        if prompt.kind == PromptKind.BOX_END:
            found = self._boxed(self._prompts[-2], prompt)
            return self._with_piece(before, found, self._start is None and len(self._prompts) == 2)
        gap = abs(float(signed_distance(inside, GRID)[cell(prompt)]))
        if prompt.kind == PromptKind.ADD and first:
            after = self._with_piece(before, self._clicked(prompt), True)
        elif prompt.kind == PromptKind.ADD and not inside[cell(prompt)] and gap > _NEW_PIECE_CELLS:
            after = np.maximum(before, self._clicked(prompt))
        elif prompt.kind == PromptKind.REMOVE and self._is_stray(prompt, inside, gap):
            stray = cv2.dilate(piece_at(inside, prompt).astype(np.uint8), np.ones((3, 3), np.uint8))
            after = np.where(stray, -_MAX_LOGIT, before)
        else:
            after = self._refined(prompt, before, gap)
        for click in self._prompts:  # a clicked cell always overrules the models
            if (
                click.kind in (PromptKind.ADD, PromptKind.REMOVE)
                and (after[cell(click)] > 0) != click.kind
            ):
                after = _forced(after, click, 3)
        return after.astype(np.float32)

    def _with_piece(self, before: Floats, found: Floats, drop_doubtful: bool) -> Floats:
        """``found`` replaces the pieces that it touches."""
        count, labels = cv2.connectedComponents((before > 0).astype(np.uint8))
        kept = np.zeros((GRID, GRID), np.uint8)
        for piece in (labels == label for label in range(1, count)):
            if not (found[piece] > 0).any() and not (
                drop_doubtful and before[piece].mean() < _CONFIDENT_LOGIT
            ):
                kept[piece] = 1
        near = cv2.dilate(kept, np.ones((5, 5), np.uint8)) > 0
        return np.where(near, np.maximum(found, before), found)

    def _is_stray(self, prompt: Prompt, inside: Mask, depth: float) -> bool:
        """Whether the click is in the middle of a piece that no click has added."""
        piece = piece_at(inside, prompt)
        added = any(piece[cell(p)] for p in self._prompts if p.kind == PromptKind.ADD)
        return bool(piece.any() and not added and depth > 0.7 * signed_distance(piece, GRID).max())

    def _similarity(self, prompt: Prompt) -> Floats:
        tokens = self._features.tokens
        row, column = (int(value) * len(tokens) // GRID for value in cell(prompt))
        return to_grid(tokens @ tokens[row, column])

    def _clicked(self, prompt: Prompt) -> Floats:
        """The logits (G, G) of the object under a click, blended from several candidate masks."""
        logits, similarity = self._features.logits, self._similarity(prompt)
        own = _clicked_piece(self._model, prompt)
        candidates = [logits - shift for shift in (0, 5, -6, -11)]
        candidates += [(similarity - level) * 30 for level in (0.45, 0.6, 0.75)]
        if self._sam is not None:
            candidates += list(self._sam.masks(self._features.sam, [prompt], several=True)[0])
        options = [_tidied(candidate, prompt) for candidate in candidates]
        masks = [option > 0 for option in options]
        confidence = float(logits[own > 0].mean().clip(0, 10)) / 10 if (own > 0).any() else 0.0

        def score(place: int) -> float:
            depth = signed_distance(masks[place], GRID)
            agreed = np.mean([iou(masks[place], other) for other in masks])
            # People tend to click near the centre of the object.
            centred = (
                depth[cell(prompt)] / depth.max() * min(1, depth.max() / _SMALLEST_RADIUS_CELLS)
            )
            return float(
                centred
                + _CONSENSUS_WEIGHT * agreed
                + _PREDICTION_WEIGHT * confidence * iou(masks[place], own > 0)
            )

        scores = np.array([score(place) for place in range(len(options))])
        guess = np.average(
            options, axis=0, weights=np.exp((scores - scores.max()) / _BLEND_TEMPERATURE)
        )
        guess = _tidied(guess, prompt)
        if self._sam is None:
            return guess
        boxed = self._sam.masks(self._features.sam, [prompt, *box_prompts(bounds(guess > 0))])[0][0]
        return _tidied(
            _SAM_SHARE_FIRST_CLICK * boxed.clip(-_MAX_LOGIT, _MAX_LOGIT)
            + (1 - _SAM_SHARE_FIRST_CLICK) * guess,
            prompt,
        )

    def _boxed(self, start: Prompt, end: Prompt) -> Floats:
        (left, right), (top, bottom) = sorted((start.x, end.x)), sorted((start.y, end.y))
        across, down = (
            (_X - (left + right) / 2) / max(right - left, 2),
            (_Y - (top + bottom) / 2) / max(bottom - top, 2),
        )
        # Polyps are round, so the oval in the box is a fair guess even where the model sees none.
        oval = (0.51 - np.hypot(across, down)) * 60
        model = self._model if (self._model[oval > 0] > 0).mean() > 0.3 else 0
        found = 0.5 * oval.clip(-_MAX_LOGIT, _MAX_LOGIT) + 0.4 * model
        if self._sam is not None:
            corners = [
                Prompt(left, top, PromptKind.BOX_START),
                Prompt(right, bottom, PromptKind.BOX_END),
            ]
            found = 0.5 * found + 0.5 * self._sam.masks(self._features.sam, corners)[0][0].clip(
                -_MAX_LOGIT, _MAX_LOGIT
            )
        return np.where(np.maximum(abs(across), abs(down)) <= 0.5, found, -_MAX_LOGIT).astype(
            np.float32
        )

    def _refined(self, prompt: Prompt, before: Floats, gap: float) -> Floats:
        """Move the edge of the piece at or next to the click."""
        sign, inside = (1 if prompt.kind == PromptKind.ADD else -1), before > 0
        if inside[cell(prompt)] == prompt.kind:
            gap = 0  # it only confirms what is there
        distance = np.hypot(_X - prompt.x, _Y - prompt.y)
        alike = (
            (self._similarity(prompt) - _SAME_OBJECT_SIMILARITY) / (1 - _SAME_OBJECT_SIMILARITY)
        ).clip(0, 1)
        after = before + sign * 2 * _MAX_LOGIT * alike * np.exp(-0.5 * (distance / (gap + 2)) ** 2)
        if self._sam is not None and inside.any():
            nearest = np.argmin(np.where(inside, distance, np.inf))
            piece = piece_at(inside, Prompt(_X.flat[nearest], _Y.flat[nearest], PromptKind.ADD))
            around, others = signed_distance(piece, GRID), inside & ~piece
            clicks = [
                p
                for p in self._prompts
                if p.kind <= PromptKind.ADD and around[cell(p)] > -2 * _NEW_PIECE_CELLS
            ]
            if not any(p.kind == PromptKind.ADD for p in clicks):
                row, column = np.unravel_index(around.argmax(), around.shape)
                clicks.append(Prompt(float(column), float(row), PromptKind.ADD))
            hint = _SAM_LOGIT_SCALE * np.where(others, -_MAX_LOGIT, before).astype(np.float32)
            from_sam = self._sam.masks(self._features.sam, clicks, hint)[0][0].clip(
                -_MAX_LOGIT, _MAX_LOGIT
            )
            # A click close to the edge asks for a small change, however much SAM would redraw.
            share = (
                _SAM_SHARE_LATER_CLICKS
                * np.exp(-0.5 * (distance / (_SAM_FADE_FACTOR * gap + 4)) ** 2)
                * ~others
            )
            after = share * from_sam + (1 - share) * after.clip(-_MAX_LOGIT, _MAX_LOGIT)
        after = _forced(after.clip(-_MAX_LOGIT, _MAX_LOGIT), prompt, gap)
        return np.where(_touching(after > 0, inside, prompt), after, np.minimum(after, -1e-3))


def _forced(logits: Floats, click: Prompt, radius: float) -> Floats:
    """Make a disc round the click agree with it."""
    disc = (radius - np.hypot(_X - click.x, _Y - click.y)).clip(-_MAX_LOGIT, _MAX_LOGIT)
    return np.asarray(
        np.maximum(logits, disc) if click.kind == PromptKind.ADD else np.minimum(logits, -disc),
        np.float32,
    )


def _tidied(logits: Floats, click: Prompt) -> Floats:
    """The clicked piece alone, smooth and without holes."""
    smooth = cv2.GaussianBlur(logits.clip(-_MAX_LOGIT, _MAX_LOGIT).astype(np.float32), (0, 0), 1.2)
    piece = _clicked_piece(_forced(smooth.astype(np.float32), click, 3), click)
    return np.where(fill_holes(piece > 0) & (piece <= 0), _MAX_LOGIT / 2, piece).astype(np.float32)


def _clicked_piece(logits: Floats, click: Prompt) -> Floats:
    """Without the pieces that the click is not in."""
    near = cv2.dilate(piece_at(logits > 0, click).astype(np.uint8), np.ones((9, 9), np.uint8))
    return np.where(near, logits, -_MAX_LOGIT).astype(np.float32)


def _touching(mask: Mask, old: Mask, click: Prompt) -> Mask:
    """The pieces of ``mask`` that overlap ``old`` or hold the click."""
    labels = cv2.connectedComponents(mask.astype(np.uint8))[1]
    return np.isin(labels, [*np.unique(labels[old]), labels[cell(click)]]) & mask

"""A lesion's memory: kernel ridge regression from a patch's token to the model's error there."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from polypengine.arrays import Floats
from polypengine.assist.outlining.cells import cell_dice, resized
from polypengine.assist.outlining.inputs import AnalysedView
from polypengine.inference.tokens import unit_length

# These were chosen on degraded copies of training clips.
SURE_LOGIT = 4.0
"""A checked mask counts as this logit, and the model's logits are clamped to it."""
_BROAD_SHARPNESS = 5.0
"""The kernel is exp(sharpness × (cosine similarity − 1))."""
_NARROW_SHARPNESS = 12.0
_RIDGE = 1.0
"""A smaller one lets a single unusual mask spoil the other frames."""
_USUAL_DICE = 0.7
_PATCHES_A_FRAME = 160
_MOST_CENTRES = 640
"""With more examples than this, only some of them get a weight of their own."""


class CheckedView(NamedTuple):
    """A checked frame, and how much of each cell (C, C) the lesion covers in it."""

    view: AnalysedView
    shares: Floats


class Readout(NamedTuple):
    """What the memory says of each cell (C, C) of a frame. All are 0 where nothing is familiar."""

    correction: Floats
    """What to add to the model's logits."""
    lesion: Floats
    """About 1 where the frame looks like the lesion."""
    background: Floats
    """About 1 where it looks like the rest of a checked frame."""


class LesionMemory:
    """What one lesion's checked frames teach. There must be at least one.

    False alarms look like polyps to the encoder. So the frames that show the lesion are learned
    broadly, and those without it only fit the residual, for patches much like their own.
    """

    def __init__(self, examples: Sequence[CheckedView]) -> None:
        shown = [one for one in examples if one.shares.any()]
        self._mean = np.mean([one.view.tokens().mean(axis=0) for one in shown or examples], axis=0)
        self._fits: list[_Regression] = []
        if shown:
            self._fits.append(_Regression(*self._patches(shown), _BROAD_SHARPNESS))
        if len(shown) < len(examples):
            tokens, targets, ranks = self._patches(examples)
            residual = targets - self._predict(tokens)
            residual[:, 2] = 0  # this is relative to the frames that show the lesion
            self._fits.append(_Regression(tokens, residual, ranks, _NARROW_SHARPNESS))
        scores = [cell_dice(one.view.logits() > 0, one.shares > 0.5) for one in shown]
        self.trust = sum(score - _USUAL_DICE for score in scores) / (len(scores) + 0.5)
        """How much better than usual the model's Dice was on the checked masks."""

    def readout(self, view: AnalysedView) -> Readout:
        values = self._predict(unit_length(view.tokens() - self._mean))
        side = round(len(values) ** 0.5)
        return Readout(*(resized(column.reshape(side, side)) for column in values.T))

    def _predict(self, tokens: Floats) -> Floats:
        return sum((fit(tokens) for fit in self._fits), np.zeros((len(tokens), 3), np.float32))

    def _patches(self, examples: Sequence[CheckedView]) -> tuple[Floats, Floats, Floats]:
        chosen = [_sample_patches(one, self._mean) for one in examples]
        tokens, targets, ranks = (np.concatenate(parts) for parts in zip(*chosen, strict=True))
        return tokens, targets, ranks


class _Regression:
    """Kernel ridge regression from tokens of unit length (k, `WIDTH`) to targets (k, 3)."""

    def __init__(self, tokens: Floats, targets: Floats, ranks: Floats, sharpness: float) -> None:
        centres = tokens[np.argsort(ranks, kind="stable")[:_MOST_CENTRES]]
        self._sharpness, self._centres = sharpness, centres.T * np.float32(sharpness)
        kernel = self._kernel(tokens).astype(np.float64)
        # The subset-of-regressors equations, which are exact when every example is a centre.
        system = kernel.T @ kernel + _RIDGE * self._kernel(centres)
        system[np.diag_indices_from(system)] += 1e-4
        self._weights = np.linalg.solve(system, kernel.T @ targets).astype(np.float32)

    def __call__(self, tokens: Floats) -> Floats:
        return self._kernel(tokens) @ self._weights

    def _kernel(self, tokens: Floats) -> Floats:
        exponents = tokens @ self._centres
        exponents -= self._sharpness
        return np.asarray(np.exp(exponents, out=exponents))


def _sample_patches(example: CheckedView, mean: Floats) -> tuple[Floats, Floats, Floats]:
    """A sample of the frame's tokens (k, `WIDTH`), their targets (k, 3), and their ranks (k,).

    It favours the lesion, what looks like it, and the model's errors.
    """
    tokens = unit_length(example.view.tokens() - mean)
    side = round(len(tokens) ** 0.5)
    logits, wanted = example.view.logits(), 2 * example.shares - 1
    gaps = SURE_LOGIT * wanted - logits.clip(-SURE_LOGIT, SURE_LOGIT)
    gaps, shares = (resized(values, side).ravel() for values in (gaps, example.shares))
    likeness = (tokens @ tokens[shares.argmax()]).clip(0) * shares.any()
    # Every patch has a chance, so that the ordinary background is learned too.
    weights = 0.1 + abs(gaps) + (shares > 0) + likeness**2
    draws = np.random.default_rng(0).exponential(size=len(tokens)) / weights
    order = np.argsort(draws)[:_PATCHES_A_FRAME]
    targets = np.stack([gaps, shares, 1 - shares], axis=1)
    return tokens[order], targets[order], draws[order].astype(np.float32)

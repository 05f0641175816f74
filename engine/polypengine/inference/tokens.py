"""Compact tokens: 64 int8 numbers for each patch, by which frames are compared. No torch."""

import hashlib
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Self, TypeAlias

import numpy as np
from numpy.typing import NDArray
from safetensors import safe_open
from safetensors.numpy import save_file

from polypengine.arrays import Floats
from polypengine.shipped import resource

CompactTokens: TypeAlias = NDArray[np.int8]
"""(m, m, `WIDTH`), over the field of view. All frames under one model share a scale."""

WIDTH = 64
AXES_FILE = "token-axes.safetensors"
_DEVIATIONS_IN_RANGE = 4.0
"""The int8 range spans this many standard deviations of the widest axis, each way."""


@dataclass(frozen=True, eq=False)
class TokenAxes:
    """A linear map from an encoder's tokens, scaled to unit length, to the int8 range."""

    axes: Floats
    """(C, `WIDTH`), orthogonal and all of one length."""
    offset: Floats
    """(`WIDTH`,): where the mean token lands."""

    @classmethod
    def fitted(cls, frames: Iterable[Floats]) -> Self:
        """The principal axes of these frames' tokens, each (m, m, C)."""
        count, total, products = 0, np.zeros(1), np.zeros(1)
        for tokens in frames:
            rows = unit_length(tokens.reshape(-1, tokens.shape[-1]))
            count, total, products = (
                count + len(rows),
                total + rows.sum(0),
                products + rows.T @ rows,
            )
        mean = total / count
        variances, vectors = np.linalg.eigh(products / count - np.outer(mean, mean))
        axes = vectors[:, : -WIDTH - 1 : -1] * 127 / (_DEVIATIONS_IN_RANGE * variances[-1] ** 0.5)
        return cls(axes.astype(np.float32), (mean @ axes).astype(np.float32))

    @classmethod
    def random(cls, channels: int) -> Self:
        """Fixed random axes, which roughly keep the angles between the tokens of any encoder."""
        # NumPy promises that this older generator gives the same numbers in every version.
        draws = np.random.RandomState(0).standard_normal((max(channels, WIDTH), WIDTH))
        axes = np.linalg.qr(draws)[0][:channels] * 127 * len(draws) ** 0.5 / _DEVIATIONS_IN_RANGE
        return cls(axes.astype(np.float32), np.zeros(WIDTH, np.float32))

    def save(self, path: Path, encoder: str) -> None:
        axes = np.ascontiguousarray(self.axes, np.float16)
        save_file({"axes": axes, "offset": self.offset}, path, {"encoder": encoder})

    def compact(self, tokens: Floats) -> CompactTokens:
        """From the encoder's three taps side by side, (m, m, C)."""
        rows = tokens.reshape(-1, tokens.shape[-1])
        lengths = np.sqrt(np.einsum("nc,nc->n", rows, rows))[:, None] + 1e-6
        values = (rows @ self.axes / lengths - self.offset).round().clip(-127, 127)
        return np.asarray(values.reshape(*tokens.shape[:-1], WIDTH), np.int8)


def compact_tokens(tokens: Floats, encoder: str) -> CompactTokens:
    """From the three taps of the timm encoder of this name, side by side: (m, m, C)."""
    return token_axes(encoder, tokens.shape[-1]).compact(tokens)


@cache
def token_axes(encoder: str, channels: int) -> TokenAxes:
    """The shipped axes for the shipped kind of encoder, adapted or not; otherwise random ones."""
    with safe_open(resource(AXES_FILE), "np") as file:
        axes = file.get_tensor("axes").astype(np.float32)
        if (file.metadata()["encoder"], len(axes)) == (encoder, channels):
            return TokenAxes(axes, file.get_tensor("offset"))
    return TokenAxes.random(channels)


@cache
def axes_fingerprint() -> str:
    """Names the shipped axes. Stored tokens can be compared only with those on the same axes."""
    return hashlib.sha256(resource(AXES_FILE).read_bytes()).hexdigest()[:8]


def unit_length(rows: Floats) -> Floats:
    """Each vector along the last axis, scaled to length 1."""
    lengths = np.sqrt(np.einsum("...c,...c->...", rows, rows))[..., None]
    return np.asarray(rows / (lengths + 1e-6), np.float32)

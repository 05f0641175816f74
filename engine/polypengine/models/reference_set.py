"""A model's reference set: frozen features of some training views, in a file beside the model.

Adaptation rehearses on one half, so that the model keeps what it knew, and checks the result on
the other. The file holds no picture, and no mask that a person drew.
"""

import io
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from polypengine.arrays import Floats, Mask
from polypengine.errors import InputError
from polypengine.files import atomic_write

_STEP = 1.6
"""The features are rounded to this many standard deviations of a channel, on principal axes."""
_AXES = 320


def reference_path(model: Path) -> Path:
    return model.with_name(f"{model.name}.reference")


@dataclass(frozen=True, eq=False)
class ReferenceSet:
    """The frozen blocks' outputs for V views, compressed. Its file stores the fields by name."""

    frozen_hash: str
    """`SplitModel.frozen_hash` of the models that it fits."""
    mean: Floats
    """(K, C), for K kept blocks."""
    axes: Floats
    """(A, K × C): what one step along each axis adds."""
    codes: NDArray[np.int8]
    """(A, V, N). With the axis first, most of it is runs of small numbers, which compress well."""
    masks: Mask
    """(V, h, w): the trained model's own masks, from views that it got right. Empty if no polyp."""

    @classmethod
    def compressed(cls, frozen_hash: str, states: Tensor, masks: Mask) -> Self:
        """From states (V, N, K, C)."""
        mean = states.float().mean((0, 1))
        rows = (states - mean).flatten(2)
        deviation = rows.std((0, 1)).clamp(min=1e-6)
        rows /= deviation
        flat = rows.flatten(0, 1)
        axes = torch.linalg.eigh(flat.T @ flat / len(flat))[1].flip(1)[:, :_AXES]
        codes = (rows @ axes / _STEP).round().clamp(-127, 127).permute(2, 0, 1).contiguous()
        steps = (_STEP * axes.T * deviation).numpy()
        return cls(frozen_hash, mean.numpy(), steps, codes.to(torch.int8).numpy(), masks)

    @classmethod
    def find(cls, frozen_hash: str, models: Sequence[Path]) -> Self | None:
        """The first one beside any of these models that fits these frozen blocks."""
        for path in map(reference_path, models):
            if not path.is_file():
                continue
            try:
                with np.load(path) as file:
                    if file["frozen_hash"].item() == frozen_hash:
                        parts = (file[name] for name in ("mean", "axes", "codes", "masks"))
                        return cls(frozen_hash, *parts)
            except Exception:  # numpy and zipfile each have several errors for a damaged file
                raise InputError(path, "the model's reference set is damaged") from None
        return None

    def save(self, path: Path) -> None:
        buffer = io.BytesIO()
        np.savez_compressed(buffer, **vars(self))
        with atomic_write(path) as scratch:
            scratch.write_bytes(buffer.getbuffer())

    @property
    def rehearsed(self) -> range:
        return range(0, len(self.masks), 2)

    @property
    def held_out(self) -> range:
        return range(1, len(self.masks), 2)

    def states(self, views: Sequence[int]) -> list[Tensor]:
        """As `SplitModel.states` gives them."""
        codes = torch.tensor(self.codes[:, list(views)]).permute(1, 2, 0).float()
        rows = (codes @ torch.tensor(self.axes)).unflatten(2, self.mean.shape)
        return list((rows + torch.tensor(self.mean)).unbind(2))


def blank_pictures(count: int, side: int) -> Tensor:
    """What stands in for the views' pictures, in which the edge head then sees no edge."""
    return torch.full((count, side, side, 3), 128, dtype=torch.uint8)

"""How familiar pictures are to a trained model, patch by patch."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from polypengine.arrays import Floats, Picture
from polypengine.media.images import resize
from polypengine.models.model_file import load_model
from polypengine.uniam.dictionary import Dictionary
from polypengine.uniam.views import Views, viewer

_BLACK_LEVEL = 12


class Familiarity:
    """Scores pictures' patches against a model's UniAM dictionary."""

    def __init__(self, model: Path, device: torch.device) -> None:
        """``model`` must have a dictionary."""
        network, header = load_model(model)
        self.dictionary = Dictionary.load(model, network.encoder)
        self._view, self.side = viewer(network.encoder.to(device)), header.settings.input_size

    def views(self, squares: Sequence[Picture]) -> Iterator[Views]:
        size = max(2, torch.get_num_threads())
        for first in range(0, len(squares), size):
            batch = torch.tensor(np.stack(squares[first : first + size]))
            yield from self._view(batch)

    def commonness(self, crop: Picture) -> Floats:
        """(n, n) over a field of view. Below 1 a patch is unknown; black borders never are."""
        square = resize(crop, self.side, self.side)
        scores = self.dictionary.match(next(self.views([square]))).commonness
        scores = torch.where(lit_patches(square, len(scores)), scores, 1)
        return scores.view(round(len(scores) ** 0.5), -1).numpy()


def lit_patches(square: Picture, count: int) -> Tensor:
    """(N,): the patches that are not a black border."""
    brightest = torch.tensor(square).amax(2).float()[None]
    return F.adaptive_avg_pool2d(brightest, round(count**0.5)).flatten() > _BLACK_LEVEL

"""Fits the principal axes of the compact tokens, and writes them into the resources.

python tools/fit_token_axes.py TRAINING_SET...

Run it again whenever the shipped model's encoder changes.
"""

import sys
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from polypengine.arrays import Floats
from polypengine.datasets import LabelledSet, find_sets
from polypengine.devices import choose_device
from polypengine.inference.segmenter import Segmenter
from polypengine.inference.tokens import AXES_FILE, TokenAxes
from polypengine.media.field_of_view import find_field_of_view
from polypengine.media.images import read_image
from polypengine.shipped import MODEL, resource

FRAMES = 240


def sampled_tokens(sets: list[LabelledSet], segmenter: Segmenter) -> Iterator[Floats]:
    """The tokens of frames spread evenly through the sets."""
    samples = [sample for one in sets for clip in one.clips for sample in clip.samples]
    for place in np.unique(np.linspace(0, len(samples) - 1, FRAMES).astype(int)):
        picture = read_image(samples[place].image)
        tokens = segmenter.analyse(picture, find_field_of_view([picture]), None, tokens=True).tokens
        assert tokens is not None
        yield tokens


if __name__ == "__main__":
    shipped = Segmenter(resource(MODEL), choose_device())
    axes = TokenAxes.fitted(sampled_tokens(find_sets([*map(Path, sys.argv[1:])]), shipped))
    axes.save(resource(AXES_FILE), shipped.header.settings.encoder)

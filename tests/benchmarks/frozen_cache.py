"""Keeps on disk what the shipped model's frozen parts make of each picture, for many adaptations.

Only repeated work is saved. Timings must be taken without this.
"""

import hashlib
import pickle

import numpy as np
import torch

from polypengine.adaptation import pseudo_labels
from polypengine.devices import cpu_has
from polypengine.files import atomic_write
from polypengine.inference.segmenter import Segmenter
from polypengine.mast.split import SplitModel
from polypengine.uniam.familiarity import Familiarity
from polypengine.uniam.views import Views


def install(folder):
    """From now on, every adaptation in this process must start from the shipped model."""
    folder.mkdir(parents=True, exist_ok=True)

    def kept(name, compute):
        def each(owner, pictures):
            keys = (hashlib.sha256(np.ascontiguousarray(one)).hexdigest()[:24] for one in pictures)
            paths = [folder / f"{name}-{key}" for key in keys]
            for path, picture in zip(paths, pictures, strict=True):
                if not path.exists():
                    with atomic_write(path) as scratch:
                        scratch.write_bytes(pickle.dumps(compute(owner, picture)))
            return [pickle.loads(path.read_bytes()) for path in paths]

        return each

    states, views = SplitModel.states, Familiarity.views
    careful, alone = pseudo_labels.careful_predictions, Segmenter.alone
    kept_states = kept("states", lambda model, one: [s.half() for s in states(model, one[None])])
    kept_views = kept("views", lambda owner, one: [v.half() for v in next(views(owner, [one]))])
    SplitModel.states = lambda model, pictures: [
        torch.cat(parts) for parts in zip(*kept_states(model, pictures), strict=True)
    ]
    Familiarity.views = lambda owner, squares: (
        Views(*(view.float() for view in one)) for one in kept_views(owner, squares)
    )
    pseudo_labels.careful_predictions = kept("careful", lambda owner, one: careful(owner, [one])[0])
    Segmenter.alone = kept("alone", lambda owner, one: alone(owner, [one])[0])


def quick_segmenter(model):
    """A segmenter whose frozen blocks come from the cache. Use it in the standard mode only."""
    segmenter = Segmenter(model, torch.device("cpu"), float32=True)
    network = segmenter._backend._network
    split = SplitModel(network)

    def taps(pictures):
        states = split.states(pictures)
        with torch.autocast("cpu", torch.bfloat16, enabled=cpu_has("avx512_bf16")):
            return [tap.float() for tap in split.taps(pictures, states)]

    network.encoder.forward = taps
    return segmenter

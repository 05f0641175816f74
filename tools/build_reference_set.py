"""Builds a model's reference set, and writes it beside the model.

python tools/build_reference_set.py MODEL TRAINING_SET...

`polypstudio train` does this too. Run it for a model that has none, with the sets it learnt from.
"""

import sys
from pathlib import Path

from polypengine.datasets import find_sets
from polypengine.devices import choose_device
from polypengine.mast.split import SplitModel
from polypengine.models.model_file import load_model
from polypengine.models.reference_set import reference_path
from polypengine.progress import ignore_progress
from polypengine.training.pairs import Pairs
from polypengine.training.reference_set import VIEWS, build_reference_set

if __name__ == "__main__":
    model, *folders = map(Path, sys.argv[1:])
    network, header = load_model(model)
    pairs = Pairs([one.for_training() for one in find_sets(folders)], header.settings, seed=0)
    split = SplitModel(network.to(choose_device()))
    if (built := build_reference_set(split, pairs, VIEWS, ignore_progress)) is None:
        sys.exit("The sets need frames with no polyp, and polyps that the model outlines well.")
    built.save(reference_path(model))

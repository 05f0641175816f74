"""MAST's ablations on labelled clips: python -m tests.benchmarks.ablations SET...

Each changes the shipped model without training it again. `polypstudio train` has the options for
the paper's way, which trains a model for each and needs a GPU.
"""

import sys
import tempfile
from dataclasses import replace
from pathlib import Path

from polypengine.datasets import find_sets
from polypengine.devices import choose_device
from polypengine.evaluation.segmentation import evaluate
from polypengine.inference.segmenter import Segmenter
from polypengine.models.model_file import load_model, save_model
from polypengine.shipped import MODEL, resource

CHANGES = [
    {"attention": False},
    {"mutual_weight": 0.0},
    {"mutual_weight": 1.0},
    {"interval": 1},
    {"interval": 5},
]

if __name__ == "__main__":
    for change in CHANGES:
        network, header = load_model(resource(MODEL))
        settings = replace(header.settings, **change)
        network.attention = network.attention if settings.attention else None
        with tempfile.TemporaryDirectory() as folder:
            save_model(Path(folder, "model"), network, replace(header, settings=settings))
            segmenter = Segmenter(Path(folder, "model"), choose_device())
            for clips in find_sets([Path(name) for name in sys.argv[1:]]):
                figures = evaluate(clips, segmenter, 0.5).figures
                print(change, clips.name, figures["dice"], figures["false_alarm_rate"], flush=True)

"""MAST's ablations at a size that two cores allow: python -m tests.benchmarks.ablations DATA WORK

λ and Δ are changed in the shipped model, without training it again. Attention and weight sharing
need training, so those are short runs on the shipped encoder, frozen, beside one with both on.
"""

import sys
from dataclasses import replace
from pathlib import Path

from polypengine.datasets import find_sets
from polypengine.devices import choose_device
from polypengine.evaluation.segmentation import evaluate
from polypengine.inference.segmenter import Segmenter
from polypengine.mast.model_file import load_model, save_model
from polypengine.shipped import MODEL, resource
from polypengine.training.recipe import FROZEN
from polypengine.training.train import train

CHANGED = {
    "lambda 0": {"mutual_weight": 0.0},
    "lambda 1": {"mutual_weight": 1.0},
    "delta 0": {"interval": 0},
    "delta 1": {"interval": 1},
    "delta 5": {"interval": 5},
}
TRAINED = {
    "short": {},
    "short, no attention": {"attention": False},
    "short, no sharing": {"shared_weights": False},
}

if __name__ == "__main__":
    data, work, device = Path(sys.argv[1]), Path(sys.argv[2]), choose_device()
    network, header = load_model(resource(MODEL))
    videos = find_sets([data / "test/video-c6"])[0]
    for name in sys.argv[3:] or [*CHANGED, *TRAINED]:
        path = work / f"{name}.safetensors"
        if name in CHANGED and not path.exists():
            save_model(
                path, network, replace(header, settings=replace(header.settings, **CHANGED[name]))
            )
        elif not path.exists():
            settings = replace(header.settings, finish=False, **TRAINED[name])
            recipe = replace(FROZEN, steps=100, batch_size=4, cached_pairs=100)
            train(
                find_sets([data / "train/video"]),
                path,
                settings,
                recipe,
                start=resource(MODEL),
                device=device,
            )
        print(name, evaluate(videos, Segmenter(path, device), 0.5).figures, flush=True)

"""What int8 or half precision costs in Dice: python -m tests.benchmarks.precision SET...

Every third frame is scored alone, with and without `float32`.
"""

import sys
from pathlib import Path

import numpy as np

from polypengine.datasets import Clip, LabelledSet, find_sets
from polypengine.devices import choose_device
from polypengine.evaluation.segmentation import evaluate
from polypengine.inference.segmenter import Segmenter
from polypengine.shipped import MODEL, resource

if __name__ == "__main__":
    both = [Segmenter(resource(MODEL), choose_device(), float32=exact) for exact in (True, False)]
    changes = []
    for one in find_sets([Path(name) for name in sys.argv[1:]]):
        thirds = (
            (Clip(c.samples[::3]) for c in one.clips)
            if one.clips[0].samples[1:]
            else one.clips[::3]
        )
        some = LabelledSet(one.name, tuple(thirds))
        exact, quick = (evaluate(some, model, 0.5, alone=True).figures["dice"] for model in both)
        changes.append(quick - exact)
        print(f"{one.name}: {exact:.4f} in float32, {changes[-1]:+.4f}", flush=True)
    print(f"mean: {np.mean(changes):+.4f}")

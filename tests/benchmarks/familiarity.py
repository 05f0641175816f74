"""How well unfamiliar content is told apart: python -m tests.benchmarks.familiarity DATA"""

import sys
from pathlib import Path

import numpy as np
from sklearn.metrics import roc_auc_score

from polypengine.datasets import find_sets
from polypengine.devices import choose_device
from polypengine.shipped import MODEL, resource
from polypengine.uniam.familiarity import Familiarity
from tests.benchmarks import shifts


def crops(clip, samples):
    return [clip.field_of_view().crop(sample.load()[0]) for sample in samples]


def main(data):
    def clips(name):
        return find_sets([data / name])[0].clips

    stills = clips("test/colondb")[::16] + clips("test/bkai")[::17]
    real = [crop for clip in stills for crop in crops(clip, clip.samples)]
    for clip in clips("test/video-c6")[:6]:
        real += crops(clip, clip.samples[(len(clip.samples) - 8) // 2 :][:8])
    mucosa, rng, drawn = clips("train/no-polyp"), np.random.default_rng(0), []
    for number in range(48):
        clip = mucosa[rng.integers(len(mucosa))]
        drawn.append(shifts.FOREIGN[number % 4](rng, crops(clip, clip.samples)[0]))

    familiarity = Familiarity(resource(MODEL), choose_device())
    known, unknown = (
        [float((familiarity.commonness(crop) < 1).mean()) for crop in some]
        for some in (real, drawn)
    )
    print(f"real frames: median share unknown {np.median(known):.2f}")
    for place, kind in enumerate(shifts.FOREIGN):
        scores = unknown[place::4]
        area = roc_auc_score([0] * len(known) + [1] * len(scores), known + scores)
        print(f"AUROC, {kind.__name__}: {area:.3f}; median share unknown {np.median(scores):.2f}")


if __name__ == "__main__":
    main(Path(sys.argv[1]))

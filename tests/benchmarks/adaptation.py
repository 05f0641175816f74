"""The figures of docs/adaptation.md: python -m tests.benchmarks.adaptation DATA WORK EXPERIMENT...

DATA holds `train/` and `test/`. Models and results are kept in WORK, and are not made twice.
"""

import json
import sys
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from sklearn.metrics import roc_auc_score

from polypengine.adaptation.adapt import adapt
from polypengine.adaptation.plan import default_plan
from polypengine.adaptation.recordings import CheckedFrame, labelled_recordings, training_recording
from polypengine.adaptation.verdict import Verdict
from polypengine.datasets import Clip, LabelledSet, find_sets
from polypengine.devices import choose_device
from polypengine.evaluation.segmentation import evaluate
from polypengine.inference.segmenter import Segmenter
from polypengine.media.folder import ImageFolder
from polypengine.media.images import write_png
from polypengine.models.header import read_header
from polypengine.shipped import MODEL, resource
from polypengine.uniam.familiarity import Familiarity
from polypengine.uniam.parts import UNIAM
from tests.benchmarks import shifts

SHIPPED, DEVICE = resource(MODEL), choose_device()
PLAN = default_plan(DEVICE.type == "cuda")


class Bench:
    def __init__(self, data, work):
        self.data, self.work = data, work
        work.mkdir(parents=True, exist_ok=True)

    def set(self, name):
        if name == "recoloured":
            return shifts.copy_of(self.set("bkai"), self.work / name, shifts.recoloured)
        return find_sets([self.data / "test" / name])[0]

    def score(self, model, labelled):
        kept = self.work / f"{model.stem} on {labelled.name}.json"
        if not kept.exists():
            figures = evaluate(labelled, Segmenter(model, DEVICE), 0.5).figures
            kept.write_text(json.dumps(figures), encoding="utf-8")
        figures = json.loads(kept.read_text(encoding="utf-8"))
        return [figures[k] and round(figures[k], 4) for k in ("dice", "false_alarm_rate")]

    def run(self, name, sources, plan, scored):
        """Dice and false alarms on each of the ``scored`` sets, before and after."""
        out, began = self.work / f"{name}.safetensors", time.perf_counter()
        if not out.exists():
            adapt(sources, SHIPPED, SHIPPED, out, plan, DEVICE)
        header = read_header(out)
        result = {
            "seconds": round(time.perf_counter() - began),
            **{one.name: [self.score(model, one) for model in (SHIPPED, out)] for one in scored},
            "verdict": Verdict.of(header).headline,
            "frames": header.record["frames"],
        }
        print(name, json.dumps(result), flush=True)

    def unlabelled(self, name):
        labelled = self.set(name)
        self.run(name, without_labels(labelled), PLAN, [labelled, self.set("no-polyp")])

    def foreign_pictures(self, count):
        folder, rng = self.work / "foreign", np.random.default_rng(0)
        folder.mkdir(exist_ok=True)
        mucosa = find_sets([self.data / "train/no-polyp"])[0].clips
        for number in range(count):
            clip = mucosa[rng.integers(len(mucosa))]
            behind = clip.field_of_view().crop(clip.samples[0].load()[0])
            write_png(folder / f"{number:03d}.png", shifts.FOREIGN[number % 4](rng, behind))
        return ImageFolder(folder, stills=True)

    def mixed(self):
        """96 real frames, half of them in runs, and 48 that no model has seen the like of."""
        stills = self.set("colondb").clips[::16] + self.set("bkai").clips[::17]
        runs = tuple(Clip(middle(clip.samples, 8)) for clip in self.set("video-c6").clips[:6])
        real = without_labels(LabelledSet("mixed", stills + runs))
        return real, training_recording(self.foreign_pictures(48), "foreign")

    def separation(self):
        from polypengine.adaptation.sampling import read_crop

        real, foreign = self.mixed()
        familiarity = Familiarity(SHIPPED, DEVICE)

        def unknown_shares(sources):
            crops = (read_crop(s, i)[0] for s in sources for i in range(len(s.recording)))
            return [float((familiarity.commonness(crop) < 1).mean()) for crop in crops]

        known, unknown = unknown_shares(real), unknown_shares([foreign])
        kinds = {
            "all": unknown,
            **{f.__name__: unknown[n::4] for n, f in enumerate(shifts.FOREIGN)},
        }
        print("real frames", np.quantile(known, [0.5, 0.95]).round(3))
        for kind, scores in kinds.items():
            area = roc_auc_score([0] * len(known) + [1] * len(scores), known + scores)
            print(f"AUROC, {kind}: {area:.3f}; median share unknown {np.median(scores):.2f}")

    def ablation(self, part):
        """``part`` is none, uniam for self-training alone, or the name of one."""
        real, foreign = self.mixed()
        without = {"none": set(), "uniam": UNIAM}.get(part, {part}) | {"screening"}
        plan = replace(PLAN.sized(144, PLAN.steps // 2), without=tuple(sorted(without)))
        stills = self.set("colondb").clips[::3] + self.set("bkai").clips[::3]
        scored = [LabelledSet("thirds", stills), self.set("video-c6")]
        self.run(f"without {part}", [*real, foreign], plan, scored)

    def finetuning(self):
        """The one use of test masks for training. The model is thrown away."""
        halves = [
            (c.samples[: len(c.samples) // 2], c.samples[len(c.samples) // 2 :])
            for c in self.set("video-dense").clips
        ]
        sources = labelled_recordings([LabelledSet("first", tuple(Clip(a) for a, _ in halves))])
        for place, source in enumerate(sources):
            some = np.linspace(0, len(source.labels) - 1, 30).round().astype(int).tolist()
            sources[place] = replace(source, labels={index: source.labels[index] for index in some})
        second = LabelledSet("second halves", tuple(Clip(b) for _, b in halves))
        self.run("fine-tuned", sources, PLAN.sized(0, None), [second, self.set("no-polyp")])

    def wrong(self, how):
        """Training frames whose masks are turned upside down, or all but one are empty."""
        clips = find_sets([self.data / "train/polypgen-c1"])[0].clips[::4]
        (source,) = labelled_recordings([LabelledSet("wrong", clips)])
        labels = {
            index: CheckedFrame(lambda load=label.load: load()[::-1, ::-1])
            if label.load and (how == "turned" or not index)
            else CheckedFrame(None)
            for index, label in source.labels.items()
        }
        plan = PLAN.sized(0, PLAN.steps // 2)
        self.run(how, [replace(source, labels=labels)], plan, [self.set("kvasir")])


def middle(samples, count):
    return samples[max(0, (len(samples) - count) // 2) :][:count]


def without_labels(labelled):
    return [replace(source, labels={}) for source in labelled_recordings([labelled])]


if __name__ == "__main__":
    print(f"{DEVICE}, {torch.get_num_threads()} threads")
    bench = Bench(Path(sys.argv[1]), Path(sys.argv[2]))
    for experiment in sys.argv[3:]:
        method, *arguments = experiment.split(":")
        getattr(bench, method)(*arguments)

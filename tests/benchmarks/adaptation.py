"""What adaptation gains: python -m tests.benchmarks.adaptation DATA WORK RUN...

DATA holds `train/` and `test/`. A RUN is SITE:METHOD:SEED, such as colondb:suggested:0, or
`table`, which sums up the runs so far. A SITE is a test set or one of `SCOPES`.
Results are kept in WORK, and are not made twice.
Models that learn from the masks of `test/` are thrown away with WORK.
"""

import json
import sys
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch

from polypengine.adaptation.adapt import adapt
from polypengine.adaptation.plan import ON_CPU
from polypengine.adaptation.recordings import labelled_recordings
from polypengine.adaptation.suggestions import suggest
from polypengine.adaptation.verdict import Verdict
from polypengine.datasets import LabelledSet, find_sets
from polypengine.evaluation import breakdown
from polypengine.evaluation.breakdown import FrameScore
from polypengine.evaluation.segmentation import predict_clip
from polypengine.media.images import natural_order
from polypengine.models.header import read_header
from polypengine.shipped import MODEL, resource
from polypengine.uniam.parts import UNIAM
from tests.benchmarks import frozen_cache, shifts

SHIPPED, CPU = resource(MODEL), torch.device("cpu")
METHODS = ("unlabelled", "self-training", "suggested", "random", "one-clip")
SCOPES = {"narrow-band": shifts.narrow_band, "analogue": shifts.analogue}
CHECKED_FRAMES = 20
POOL_PROCEDURES = ("seq10", "seq20", "seq21", "seq18")
"""Of no-polyp. Its other two procedures are scored."""


class Site(NamedTuple):
    """What a model is adapted to, and the other frames of the same kind that it is scored on."""

    pool: list[LabelledSet]
    polyps: LabelledSet
    polyp_free: LabelledSet


class Bench:
    def __init__(self, data, work, plan=ON_CPU):
        self.data, self.work, self.plan = data, work, plan
        frozen_cache.install(work / "frozen")

    def clips(self, name):
        clips = {one.samples[0].image: one for one in find_sets([self.data / name])[0].clips}
        return tuple(clips[path] for path in natural_order(list(clips)))

    def polyp_free(self):
        clips = self.clips("test/no-polyp")
        pool = tuple(c for c in clips if c.samples[0].image.name.startswith(POOL_PROCEDURES))
        return pool, tuple(one for one in clips if one not in pool)

    def site(self, name):
        """A name that starts with `train-` is a made-up scope on training frames, for settings."""
        scope, free = SCOPES.get(name.removeprefix("train-")), self.polyp_free()
        if name.startswith("train-"):
            polyps, empty = self.clips("train/polypgen-c3"), self.clips("train/no-polyp")
            parts = polyps[:220:2], empty[:220:2], polyps[220::2], empty[220::3]
        elif name.startswith("video"):
            clips = find_sets([self.data / "test" / name])[0].clips
            parts = clips[::2], free[0], clips[1::2], free[1]
        else:
            stills = self.clips("test/bkai" if scope else f"test/{name}")
            first, second = stills[: len(stills) // 2], stills[len(stills) // 2 :]
            parts = spread(first, 98), free[0], spread(second, 150), free[1]
        sets = [LabelledSet(f"{name}-{n}", part) for n, part in enumerate(parts)]
        if scope:
            sets = [shifts.copy_of(one, self.work / one.name, scope) for one in sets]
        elif not name.startswith("train-"):
            sets[3] = LabelledSet("no-polyp", free[1])
        return Site(sets[:2], *sets[2:])

    def recordings(self, site, method, seed):
        labelled = labelled_recordings(site.pool)
        if method == "one-clip":
            clip = max(
                (one for one in labelled if not one.media.stills), key=lambda r: len(r.media)
            )
            return [replace(clip, labels={i: one for i, one in clip.labels.items() if one.load})]
        unlabelled = [replace(one, labels={}) for one in labelled]
        chosen = []
        if method == "suggested":
            found = suggest(unlabelled, SHIPPED, SHIPPED, CHECKED_FRAMES, CPU)
            chosen = [(one.recording.key, one.frame) for one in found]
        elif method == "random":
            frames = [(one.key, index) for one in labelled for index in one.labels]
            order = np.random.default_rng(seed).permutation(len(frames))
            chosen = [frames[place] for place in order[:CHECKED_FRAMES]]
        return [
            replace(one, labels={i: one.labels[i] for key, i in chosen if key == one.key})
            for one in labelled
        ]

    def scores(self, model, sets):
        segmenter, found = frozen_cache.quick_segmenter(model), []
        for one in sets:
            kept = self.work / f"{model.stem} on {one.name}.json"
            if not kept.exists():
                results = (pair for clip in one.clips for pair in predict_clip(clip, segmenter))
                frames = [FrameScore.of(prediction, truth, 0.5) for prediction, truth in results]
                kept.write_text(json.dumps(frames), encoding="utf-8")
            found.append([FrameScore(*row) for row in json.loads(kept.read_text("utf-8"))])
        return found

    def run(self, name, method, seed):
        site, out = self.site(name), self.work / f"{name} {method} {seed}.safetensors"
        plan = replace(self.plan, seed=seed)
        if method == "self-training":
            plan = replace(plan, without=tuple(sorted(UNIAM)))
        if not out.exists():
            plan = plan.sized(0, None) if method == "one-clip" else plan
            adapt(self.recordings(site, method, seed), SHIPPED, SHIPPED, out, plan, CPU)
        sets = [site.polyps, site.polyp_free]
        header = read_header(out)
        if not name.startswith("train-") and (
            method == "one-clip" or Verdict.of(header).recommended
        ):
            sets += [LabelledSet("kvasir", self.clips("test/kvasir"))]
            sets += [LabelledSet("no-polyp", self.polyp_free()[1])]
        old, new = self.scores(SHIPPED, sets), self.scores(out, sets)
        rate = breakdown.pooled(old[0] + old[1], 0)["false_alarm_rate"]
        result = {
            "site": name,
            "method": method,
            "seed": seed,
            "before": figures(old, rate),
            "after": figures(new, rate),
            "recommended": Verdict.of(header).recommended,
            "headline": Verdict.of(header).headline,
            "bars": Verdict.of(header).bars,
            **{key: header.record[key] for key in ("frames", "kept", "presence_shift")},
        }
        out.with_suffix(".result").write_text(json.dumps(result), encoding="utf-8")
        print(json.dumps(result), flush=True)

    def table(self):
        results = [json.loads(one.read_text("utf-8")) for one in sorted(self.work.glob("*.result"))]
        for method in METHODS:
            runs = [one for one in results if one["method"] == method]
            for one in runs:
                change = {k: round(one["after"][k] - v, 3) for k, v in one["before"].items()}
                print(method, one["site"], one["seed"], change, one["headline"])
            for key in ("dice", "false_alarms", "dice_at_parents_rate") if runs else ():
                before, after = (
                    np.mean([r[when][key] for r in runs]) for when in ("before", "after")
                )
                print(f"  mean {key}: {before:.3f} to {after:.3f} ({after - before:+.4f})")


def figures(scores, rate):
    site, *others = (breakdown.pooled(frames, 0) for frames in (scores[0] + scores[1], *scores[2:]))
    found = {
        "dice": site["dice"],
        "false_alarms": site["false_alarm_rate"],
        "dice_at_parents_rate": breakdown.dice_at_rate(scores[0] + scores[1], rate),
    }
    if others:
        found |= {"kvasir": others[0]["dice"], "no_polyp": others[1]["false_alarm_rate"]}
    return {key: round(value, 4) for key, value in found.items()}


def spread(clips, count):
    return tuple(
        clips[place] for place in np.unique(np.linspace(0, len(clips) - 1, count, dtype=int))
    )


if __name__ == "__main__":
    bench = Bench(Path(sys.argv[1]), Path(sys.argv[2]))
    for wanted in sys.argv[3:]:
        if wanted == "table":
            bench.table()
        else:
            name, method, seed = wanted.split(":")
            bench.run(name, method, int(seed))

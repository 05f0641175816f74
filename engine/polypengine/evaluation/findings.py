"""Joins labelled clips and polyp-free stills into one long recording, and scores its findings."""

import time
from collections.abc import Sequence
from typing import Any

import numpy as np

from polypengine.arrays import Picture
from polypengine.datasets import Clip, LabelledSet
from polypengine.errors import UserError
from polypengine.inference.plan import coarse_pass
from polypengine.inference.segmenter import Segmenter
from polypengine.inference.stream import FrameStream
from polypengine.inference.summary import FrameSummary
from polypengine.media.field_of_view import Box
from polypengine.media.images import read_image, resize
from polypengine.progress import OnProgress, Progress
from polypengine.review.findings import group_findings

_RATE = 25
_SIZE = 480, 432
_HELD = 8
"""The sets keep only some of their videos' frames, so each is repeated for this many."""


def evaluate_findings(
    sets: Sequence[LabelledSet], segmenter: Segmenter, on_progress: OnProgress
) -> dict[str, Any]:
    """Scores the findings of the first look. Each clip counts as one polyp."""
    clips = [clip for one in sets for clip in one.clips if len(clip.samples) > 1]
    fillers = [
        c
        for one in sets
        for c in one.clips
        if len(c.samples) == 1 and not c.samples[0].shows_polyp()
    ]
    if not clips:
        raise UserError("scoring findings needs at least one set of clips")
    joined: list[tuple[Clip, int, Box]] = []
    polyp_of = []
    for number, share in enumerate(np.array_split(np.arange(len(fillers)), len(clips) + 1)):
        for clip in (*(fillers[place] for place in share), *clips[number : number + 1]):
            field = clip.field_of_view()
            joined += [(clip, index, field) for index in range(len(clip.samples))]
            polyp_of += [number if sample.shows_polyp() else -1 for sample in clip.samples]
    polyps = np.repeat(polyp_of, _HELD)
    times, summary = np.arange(len(polyps)) / _RATE, FrameSummary.empty(len(polyps))

    def read(frame: int) -> Picture:
        clip, index, field = joined[frame // _HELD]
        return resize(field.crop(read_image(clip.samples[index].image)), *_SIZE)

    def tally() -> tuple[int, int, int]:
        """Polyps found, findings, and those findings that hold no polyp."""
        findings = group_findings(summary, times, cutoff)
        hits = np.where(summary.scores > cutoff, polyps, -1)
        held = [set(hits[one.first : one.last + 1].tolist()) - {-1} for one in findings]
        return len(set().union(*held)), len(held), held.count(set())

    stream, cutoff = FrameStream(segmenter, read, Box(0, 0, *_SIZE)), segmenter.header.cutoff
    total, useful, began = len(set(polyp_of) - {-1}), None, time.perf_counter()
    for step in coarse_pass(summary, np.arange(0, len(times), _HELD), cutoff, segmenter.batch_size):
        analyses = stream.first_look(step.frames)
        for index, analysis in zip(step.frames, analyses, strict=True):
            summary.record(index, analysis.prediction)
        done = int(np.count_nonzero(summary.stages))
        if useful is None and tally()[0] >= 0.8 * total:
            useful = time.perf_counter() - began
        on_progress(Progress("First look", done, max(done, len(joined))))
    found, findings, false = tally()
    free_minutes = float((polyps < 0).sum() / _RATE / 60)
    return {
        "minutes": len(times) / _RATE / 60,
        "polyp_free_minutes": free_minutes,
        "polyps": total,
        "polyps_found": found,
        "findings": findings,
        "false_findings": false,
        "false_findings_per_polyp_free_minute": false / free_minutes if free_minutes else None,
        "seconds_to_four_fifths_of_polyps": useful,
        "seconds_for_coarse_pass": time.perf_counter() - began,
    }

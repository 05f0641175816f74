from dataclasses import replace

import numpy as np
import pytest

from polypengine.inference.summary import FrameSummary
from polypengine.media.opening import open_recording
from polypengine.review.appearance import appearance_of, resembles, views_of
from polypengine.review.findings import group_findings
from polypengine.shipped import DEMO, DEMO_POLYP_FRAME, resource
from tests.support.findings import seeing


def described(things):
    predictions = [seeing(thing, index) for index, thing in enumerate(things)]
    return predictions, {i: appearance_of(p, p.tokens) for i, p in enumerate(predictions)}


def findings(things, known=slice(None)):
    (predictions, appearances), summary = described(things), FrameSummary.empty(len(things))
    for index, prediction in enumerate(predictions):
        summary.record(index, prediction)
    appearances = dict([*appearances.items()][known])
    found = group_findings(summary, np.arange(len(things)) / 25, 0.5, appearances=appearances)
    return [one[:2] for one in found]


def test_a_finding_is_split_wherever_what_it_follows_changes():
    things = ["forceps"] * 31 + ["polyp"] * 50 + [None] * 9 + ["stool"] * 20
    assert findings(things) == [(0, 30), (31, 80), (90, 109)]


def test_a_glimpse_of_something_else_splits_nothing():
    assert findings(["polyp"] * 40 + ["forceps"] * 6 + ["polyp"] * 40) == [(0, 85)]
    assert findings(["forceps"] * 2 + ["polyp"] * 40) == [(0, 41)]


@pytest.mark.parametrize("known", [slice(0), slice(1), slice(30), slice(0, None, 7)])
def test_frames_with_no_tokens_stay_in_a_finding(known):
    found = findings(["forceps"] * 35 + ["polyp"] * 35, known)
    assert found == ([(0, 34), (35, 69)] if known.step else [(0, 69)])


def test_a_finding_resembles_only_what_is_close_and_a_lesion_comes_before_a_rejection():
    appearances = described(["polyp"] * 20 + ["forceps"] * 20 + ["stool"] * 10)[1]
    polyp, again, forceps, other_forceps, stool, unknown = (
        views_of(appearances, range(first, first + 10)) for first in range(0, 60, 10)
    )
    known = {"lesion": polyp}, {"rejected": forceps}
    assert resembles(again, *known) == ("lesion", [])
    assert resembles(other_forceps, *known) == (None, ["rejected"])
    assert resembles(stool, *known) == resembles(unknown, *known) == (None, [])
    assert resembles(again, {"lesion": polyp}, {"rejected": polyp}) == ("lesion", [])


def test_the_real_model_tells_the_demos_polyp_from_the_wall_beside_it(segmenter):
    with open_recording(resource(DEMO)) as demo:
        field, pictures = demo.field_of_view(), [demo.read(DEMO_POLYP_FRAME + i) for i in (0, 8)]
    first, later = (segmenter.analyse(p, field, None, tokens=True).prediction for p in pictures)
    wall = replace(later, logits=np.roll(later.logits, len(later.logits) // 2, axis=1))
    polyp, again, beside = (appearance_of(p, p.tokens)[None] for p in (first, later, wall))
    assert resembles(again, {1: polyp}, {}) == (1, [])
    assert resembles(beside, {1: polyp}, {2: polyp}) == (None, [])

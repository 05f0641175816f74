"""The presence shift, the bars and the advice, on made-up results."""

import json
from dataclasses import replace

import numpy as np
import pytest

from polypengine.adaptation import verdict as verdicts
from polypengine.adaptation.calibration import presence_shift
from polypengine.adaptation.gate import has_forgotten, judge
from polypengine.adaptation.held_out import Detections, HeldOutResults
from polypengine.adaptation.pool import Example
from polypengine.adaptation.resampling import Paired, outcome
from polypengine.adaptation.verdict import Bar, Metric, Outcome, Topic, Verdict
from polypengine.mast.settings import MastSettings
from polypengine.models.header import ModelHeader
from tests.support.clips import disc

MASK, ROUGH = (disc(x, 20, 10, (40, 40)) for x in (20, 22))
NOTHING = np.zeros((40, 40), bool)


def scored(presence):
    presence = np.array(presence, np.float32)
    return Detections([MASK] * len(presence), np.full_like(presence, 8), presence)


def detections(masks):
    return replace(scored([5 if mask.any() else -5 for mask in masks]), outlines=masks)


def verdict_on(*groups, reference=(), fitted=True):
    """Each group is a count, a basis, the label, the parent's mask and the new model's."""
    rows = [row for count, *row in groups for _ in range(count)]
    frames = [
        Example(None, label, basis, "a", "a", n, n) for n, (basis, label, *_) in enumerate(rows)
    ]
    results = [
        HeldOutResults(
            detections([row[place] for row in rows]),
            detections([row[place] for row, e in zip(rows, frames, strict=True) if e.shows_polyp]),
            detections([row[place - 1] for row in reference]),
        )
        for place in (2, 3)
    ]
    return judge(frames, [row[0] for row in reference], *results, "", is_presence_fitted=fitted)


def outcomes(verdict):
    return {bar.topic: bar.outcome for bar in verdict.bars}


NO_VIEWS = scored([]), scored([])
QUIET = 10, "pseudo", NOTHING, NOTHING, NOTHING
IMPROVED = 5, "checked", MASK, ROUGH, MASK


@pytest.mark.parametrize("seed", range(20))
def test_after_the_shift_no_more_frames_are_flagged_than_before(seed):
    rng = np.random.default_rng(seed)
    scores = rng.normal(-3, 3, 30)
    old, new = scored(scores), scored(scores + rng.normal(rng.uniform(-1, 3), 1, 30))
    shifted = new.shifted(presence_shift((old, new), NO_VIEWS))
    assert (shifted.scores > 0).sum() <= (old.scores > 0).sum()


def test_the_shift_takes_back_a_rise_that_has_not_yet_flagged_anything():
    old = np.linspace(-3, -1, 40)
    risen, few = (scored(old), scored(old + 0.9)), (scored(old[:2]), scored(old[:2]))
    assert presence_shift(risen, NO_VIEWS) == presence_shift(NO_VIEWS, risen) == -0.8
    assert presence_shift(few, NO_VIEWS) == 0


def test_a_model_that_is_less_sure_of_the_reference_polyps_has_forgotten():
    before = scored([4, 5, 9, -3])
    masks = [MASK, MASK, MASK, NOTHING]
    assert has_forgotten(masks, before, before.shifted(-1.5))
    assert not has_forgotten(masks, before, scored([4, 5, 6, -9]))


def test_a_gain_in_one_recording_or_one_block_is_too_close_to_tell():
    in_one = [Paired(0.5, 0.9 if n < 20 else 0.49, n // 20, n) for n in range(100)]
    assert outcome(in_one, 0.01) == Outcome.TOO_CLOSE
    assert outcome([one._replace(recording=0) for one in in_one], 0.01) == Outcome.BETTER
    one_block = [Paired(0.5, 0.9, 0, 0)] * 50
    assert outcome(one_block, 0.01) == Outcome.TOO_CLOSE
    assert outcome(one_block, 0.01, more_is_better=False) == Outcome.WORSE
    assert outcome([Paired(0.5, 0.501, n, n) for n in range(50)], 0.01) == Outcome.TOO_CLOSE


def test_the_headline_is_one_sentence_that_follows_from_the_bars():
    better = verdict_on(IMPROVED, QUIET)
    assert better.headline == "The new model is recommended: it outlines polyps better."
    assert [bar.caption for bar in better.bars] == [*["Too close to tell"] * 2, "Better"]
    assert better.evidence == "checked" and "switch" in better.next_step

    eager = verdict_on(IMPROVED, QUIET, (4, "checked", NOTHING, NOTHING, MASK))
    assert eager.headline == "The new model is not recommended: it raises more false alarms."
    assert outcomes(eager)[Topic.OUTLINES] == Outcome.BETTER

    same = verdict_on((5, "checked", MASK, ROUGH, ROUGH), QUIET)
    assert not same.recommended and "too close to tell" in same.headline
    assert "changed most" in same.next_step

    blind = verdict_on((8, "pseudo", MASK, MASK, MASK), (4, "pseudo", MASK, MASK, NOTHING), QUIET)
    assert blind.evidence == "indirect" and "misses more polyps" in blind.headline
    assert "no polyp at all" in verdict_on((5, "pseudo", MASK, MASK, NOTHING), QUIET).headline
    assert "too few held-out frames show a polyp" in verdict_on(QUIET).headline


SAME = 5, "checked", MASK, ROUGH, ROUGH
QUIETER = 8, "checked", NOTHING, MASK, NOTHING


@pytest.mark.parametrize(
    ("groups", "reference"),
    [
        ([QUIETER], []),
        ([(8, "unsure", NOTHING, MASK, NOTHING)], []),
        ([], [(NOTHING, MASK, NOTHING)] * 8),
    ],
)
def test_fewer_false_alarms_where_the_shift_was_fitted_recommend_nothing(groups, reference):
    verdict = verdict_on(SAME, *groups, reference=reference)
    alarms = verdict.bars[1]
    assert not verdict.recommended and "frames that it was tuned on" in verdict.headline
    assert (alarms.percentages, alarms.caption) == (("100 %", "0 %"), "No worse")
    assert Outcome.BETTER not in outcomes(verdict).values() and "settle" in verdict.next_step
    unfitted = verdict_on(SAME, *groups, reference=reference, fitted=False)
    assert unfitted.headline == "The new model is recommended: it raises fewer false alarms."


def test_fitted_false_alarms_neither_add_to_another_bar_nor_hide_it():
    better = verdict_on(IMPROVED, QUIETER)
    assert better.headline == "The new model is recommended: it outlines polyps better."
    worse = verdict_on((5, "checked", MASK, MASK, ROUGH), QUIETER)
    assert worse.headline == "The new model is not recommended: it outlines polyps less well."


def test_checked_frames_outrank_any_number_of_steady_ones():
    steadier, less_steady = (40, "pseudo", MASK, ROUGH, MASK), (40, "pseudo", MASK, MASK, ROUGH)
    assert verdict_on(steadier, QUIET).recommended
    assert verdict_on(IMPROVED, less_steady, QUIET).recommended
    worse = verdict_on((4, "checked", MASK, MASK, ROUGH), steadier, QUIET)
    assert not worse.recommended and worse.bars[-1].source == "on 4 checked frames"
    leaning = verdict_on((2, *IMPROVED[1:]), (3, "checked", MASK, MASK, ROUGH), steadier, QUIET)
    assert outcomes(leaning)[Topic.OUTLINES] == Outcome.TOO_CLOSE and not leaning.recommended


def test_a_slight_departure_from_the_parents_own_masks_is_not_called_worse():
    slight = MASK & (np.arange(40) != 11)[:, None]
    for basis, expected in (("pseudo", Outcome.TOO_CLOSE), ("checked", Outcome.WORSE)):
        verdict = verdict_on((20, basis, MASK, MASK, slight), QUIET)
        assert outcomes(verdict)[Topic.OUTLINES] == expected


def test_unedited_approvals_do_not_count_as_direct_evidence_on_outlines():
    verdict = verdict_on(IMPROVED, (30, "approved", ROUGH, ROUGH, MASK), QUIET)
    assert verdict.recommended and (verdict.bars[0].checked, verdict.bars[2].frames) == (35, 5)


def test_a_model_whose_false_alarms_were_not_measured_is_never_recommended():
    unmeasured = verdict_on(IMPROVED)
    assert not unmeasured.recommended and "could not be measured" in unmeasured.headline
    assert verdict_on(IMPROVED, reference=[(NOTHING,) * 3] * 8).recommended
    eager = verdict_on(IMPROVED, reference=[(NOTHING, NOTHING, MASK)] * 8)
    assert "more false alarms" in eager.headline
    forgetful = verdict_on(IMPROVED, QUIET, reference=[(MASK, MASK, ROUGH)] * 8)
    assert not forgetful.recommended and "forgotten" in forgetful.headline


def test_a_bar_says_when_it_rests_on_the_reference_set():
    own, reference = (1, "checked", NOTHING, NOTHING, NOTHING), [(NOTHING, MASK, MASK)] * 8
    (bar,) = verdict_on(own, reference=reference).bars
    assert bar.source == "on 8 hard test frames and 1 of yours"


def test_percentages_never_hide_a_difference_that_counts():
    bar = Bar(Topic.OUTLINES, 0.847, 0.853, Outcome.BETTER, 9, 0)
    assert bar.percentages == ("84.7 %", "85.3 %")
    assert bar._replace(outcome=Outcome.TOO_CLOSE).percentages == ("85 %", "85 %")


def test_a_verdict_is_stored_whole_under_the_released_keys():
    verdict = verdict_on(IMPROVED, QUIETER)
    record = json.loads(json.dumps(verdict.to_record()))
    assert record["verdict"].keys() == json.loads(RELEASED_VERDICT).keys()
    assert Verdict.of(ModelHeader(MastSettings(), record=record)) == verdict


RELEASED_VERDICT = """{
    "recommended": true, "evidence": "checked", "held_out_by": "whole patients", "frames": 19,
    "reasons": ["Its masks fit the checked ones better."],
    "rows": [
        ["Dice on checked frames", 0.8, 0.9, 5],
        ["False alarms on checked frames", 0.2, 0.2, 5],
        ["Dice on unedited approvals (favours their model)", 1.0, 0.9, 9],
        ["Agreement across views", 0.9, 0.9, 14],
        ["Agreement across time", 0.7, 0.8, 10],
        ["Agreement with the careful, tracked masks", 0.9, 0.9, 4],
        ["Share of frames flagged", 0.7, 0.7, 19],
        ["Flagged where no polyp is thought to be", 0.1, 0.1, 8],
        ["Share of the parent's findings lost", 0.0, 0.0, 3]
    ]
}"""


def test_a_released_verdict_reads_whatever_the_captions_say(monkeypatch):
    monkeypatch.setattr(verdicts, "_CAPTIONS", dict.fromkeys(Metric, "Reworded"))
    stored = json.loads(RELEASED_VERDICT)
    verdict = Verdict.of(ModelHeader(MastSettings(), record={"verdict": stored}))
    assert [row.metric for row in verdict.rows] == list(Metric)[:9]
    assert {row.name for row in verdict.rows} == {"Reworded"}
    assert verdict.headline.startswith("The new model is recommended: its masks fit")
    assert "may have risen" not in verdict.basis
    assert "may have risen" in replace(verdict, rows=verdict.rows[:1]).basis
    assert json.loads(json.dumps(verdict.to_record()))["verdict"] == stored

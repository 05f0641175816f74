"""The rule for labels: a checked label is one that a person saw and meant."""

import threading

import numpy as np
import pytest

from polypengine.masks import shapes
from polypengine.review.findings import Finding
from polypstudio.editing import marks
from polypstudio.jobs.analyser import FrameResult
from polypstudio.project.rows import Change, State
from polypstudio.workspace.scene import build_scene
from polypstudio.workspace.stretches import Extent
from tests.support.projects import RING, SPOT, dump
from tests.support.workspace import prediction_of

NOTHING = RING & False


@pytest.fixture
def missed(bars):
    """The model sees a polyp in frames 10 to 19, and nothing in any other."""
    bars.predict({index: RING if 10 <= index < 20 else NOTHING for index in range(100)})
    return bars


def test_cancelling_a_question_changes_nothing(missed):
    missed.draw(30, SPOT)
    before = dump(missed.project)
    missed.select(0, 99)
    missed.do(missed.review.mark, State.NO_POLYP, answers=[None])
    missed.do(missed.review.revert, answers=[None])
    assert dump(missed.project) == before and missed.space.selection.stretch == range(100)


@pytest.mark.parametrize("answer", [Extent.SAFE_PART, Extent.EVERYTHING])
def test_no_polyp_on_a_stretch_says_what_would_be_lost(missed, answer):
    missed.draw(30, SPOT)
    context = missed.space.selection.context()
    rows = context.mask_rows(31, {k: r.packed for k, r in stored(missed, 30)}, "propagated")
    frame = context.frame_row(31, State.PROPAGATED, "propagated", "m")
    missed.do(missed.space.do, Change("propagate", (*context.replace_frame(31, frame, rows),)))
    missed.accept(40, 44)
    missed.go(50)
    missed.do(missed.review.mark, State.UNUSABLE)
    missed.select(0, 59)
    missed.do(missed.review.mark, State.NO_POLYP, answers=[answer])
    for line in (
        "Become “no polyp”: 42",
        "Are left alone: 18",
        "A checked mask would be lost: 1 frame\n",
        "A propagated mask would be lost: 1 frame\n",
        "Another verdict would be lost: 1 frame\n",
        "A lesion was accepted or marked there: 5 frames",
        "nobody has judged: 10 frames",
    ):
        assert line in missed.questions[-1].text
    spared = {*range(10, 20), 30, 31, *range(40, 45), 50} if answer == Extent.SAFE_PART else set()
    assert missed.states()["no_polyp"] == sorted({*range(60)} - spared)


def stored(script, index):
    return [(r.lesion, r) for r in script.project.mask_rows(script.space.current.row.uuid, index)]


def test_one_frame_is_approved_only_as_it_is_shown(missed):
    missed.accept(10, 25)
    for index in (19, 20, 26):
        missed.go(index)
        missed.do(missed.review.approve)
    assert missed.states() == {"approved": [19], "no_polyp": [26]}
    assert "A lesion is marked here" in missed.hints[-1]
    assert np.array_equal(missed.mask(19), RING)


def test_a_stretch_of_one_frame_elsewhere_is_shown_before_it_is_labelled(missed):
    missed.select(50, 50)
    missed.do(missed.review.mark, State.NO_POLYP)
    assert missed.states() == {} and missed.index == 50


def test_a_hidden_mask_is_shown_before_a_key_can_store_it(missed):
    missed.go(12)
    for command, *arguments in (
        (missed.review.approve,),
        (missed.review.reshape, "g", shapes.grow),
    ):
        missed.space.settings.update_overlay(visible=False)
        missed.do(command, *arguments)
        assert missed.states() == {} and missed.space.settings.overlay.visible


def test_a_mask_that_can_be_approved_never_changes_while_it_is_on_screen(bars):
    def arrive(prediction):
        bars.playback._take_result(FrameResult(bars.space.current.analysed, 0, prediction, None))
        return build_scene(bars.space).layers[0].mask

    assert np.array_equal(arrive(prediction_of(SPOT, coarse=True)), SPOT)
    bars.do(bars.review.approve)
    assert bars.states() == {}, "a first look cannot be approved"
    assert np.array_equal(arrive(prediction_of(RING)), RING)
    assert np.array_equal(arrive(prediction_of(SPOT)), RING)
    bars.do(bars.review.approve)
    assert np.array_equal(bars.mask(0), RING)


def test_accepting_a_finding_takes_back_a_no_polyp_that_was_given_in_bulk(missed):
    missed.go(41)
    missed.do(missed.review.mark, State.NO_POLYP)
    missed.select(38, 46)
    missed.do(missed.review.mark, State.NO_POLYP, answers=[Extent.SAFE_PART])
    missed.accept(40, 44)
    assert missed.states() == {"no_polyp": [38, 39, 41, 45, 46]}


def test_a_passage_outweighs_a_rejection_for_the_screen_export_and_training_alike(missed):
    context = missed.space.selection.context()
    missed.do(missed.space.do, marks.reject(context, [Finding(10, 19, 10, 1)]))
    missed.accept(15, 19)
    policy = missed.space.current.policy
    for index, rejected in ((12, True), (17, False)):
        missed.go(index)
        assert bool(build_scene(missed.space).layers) != rejected
        assert policy.exported(predicted=True)[index] != rejected
        assert policy.teaches_no_polyp[index] == rejected


@pytest.mark.parametrize("selected", [False, True])
def test_a_first_or_last_frame_inside_an_accepted_finding_moves_that_end(missed, selected):
    missed.accept(10, 30)
    (lesion,) = missed.space.current.overview.lesions
    for index, is_first in ((14, True), (25, False)):
        missed.go(index)
        missed.space.selection.select(lesion if selected else None)
        missed.do(missed.space.marks.sight, is_first=is_first)
    overview = missed.space.current.overview
    assert [*overview.lesions] == [lesion] and overview.span(lesion) == (14, 25)


def test_the_form_shows_the_lesion_of_this_frame_where_two_overlap_in_time(missed):
    missed.accept(30, 60)
    missed.draw(35, RING)
    missed.do(missed.space.lesions.add)
    missed.draw(40, SPOT)
    missed.space.selection.select(None)
    for index, number in ((35, 1), (40, 2), (50, 1)):
        missed.go(index)
        assert missed.space.selection.current_lesion().number == number


def test_the_reference_inset_does_not_end_a_loop(missed):
    seen = []
    missed.do(missed.playback.set_speed, 4.0)
    missed.do(missed.playback.loop, range(10, 20))
    missed.space.settings.update_overlay(inset=True)
    missed.playback.frame_changed.connect(lambda: seen.append(missed.index))
    missed.until(lambda: (np.diff(seen) < 0).sum() >= 2 or not missed.playback.playing)
    assert missed.playback.playing and set(seen) <= {*range(10, 20)}


def test_a_large_change_is_saved_beside_the_workspaces_thread_and_undone(bars, monkeypatch):
    threads, apply = [], bars.project.apply
    monkeypatch.setattr("polypstudio.project.rows._LARGE_CHANGE_ROWS", 50)
    monkeypatch.setattr(
        bars.project, "apply", lambda *a: threads.append(threading.current_thread()) or apply(*a)
    )
    bars.select(0, 99)
    bars.do(bars.review.mark, State.NO_POLYP, answers=[Extent.SAFE_PART])
    uuid = bars.space.current.row.uuid
    assert bars.space.opened.checked_counts[uuid] == bars.space.current.policy.checked.sum() == 100
    bars.do(bars.space.undo)
    assert bars.states() == {} and not bars.space.current.policy.checked.any()
    assert len(threads) == 2 and threading.main_thread() not in threads

"""Outlining in the background: what starts it, what it may change, and what undo takes back."""

import numpy as np
import pytest

from polypstudio.editing import lesions
from polypstudio.project.rows import State
from tests.support.clips import disc
from tests.support.projects import RING, SPOT, dump

DOT = disc(20, 80, 5)


@pytest.fixture
def user(bars, outliner):
    outliner.mask = RING
    return bars


def lesion_of(script, number=1):
    return next(
        one for one in script.space.current.overview.lesions.values() if one.number == number
    )


def test_accepting_outlines_the_passage_and_one_undo_takes_it_all_back(user):
    before = dump(user.project)
    user.accept(10, 69)
    assert user.states() == {"propagated": [*range(10, 70)]}
    assert np.array_equal(user.mask(69), RING)
    outlined = dump(user.project)
    user.do(user.space.undo)
    assert dump(user.project) == before
    user.do(user.space.redo)
    assert dump(user.project) == outlined


def test_a_correction_updates_unchecked_frames_nearest_first_and_is_one_undo(user, outliner):
    user.accept(10, 69)
    user.go(12)
    user.do(user.review.approve)
    user.go(0)
    user.outlined()
    before, approved = dump(user.project), user.frame(12)
    user.draw(40, DOT)
    user.outlined()
    assert outliner.requests[-1].near == 40
    assert all(np.array_equal(user.mask(index), RING | DOT) for index in (10, 39, 69))
    assert user.frame(12) == approved and np.array_equal(user.mask(12), RING)
    user.do(user.space.undo)
    user.outlined()
    assert dump(user.project) == before


def test_stop_keeps_what_is_done_and_the_user_can_work_meanwhile(user, outliner):
    outliner.stops_after = 30
    user.accept(10, 69, wait=False)
    user.until(lambda: len(user.states().get("propagated", ())) == 30)
    assert user.space.outlining.progress() == "Outlining Lesion 1: 30 of 60 frames"
    user.go(90)
    user.do(user.review.mark, State.NO_POLYP)
    user.do(user.space.outlining.stop)
    outliner.go_on.set()
    user.outlined()
    assert user.states() == {"propagated": [*range(10, 40)], "no_polyp": [90]}


def test_masks_that_arrive_after_another_edit_still_go_with_their_cause(user, outliner):
    before, outliner.stops_after = dump(user.project), 30
    user.accept(10, 69, wait=False)
    user.until(lambda: len(user.states().get("propagated", ())) == 30)
    user.do(user.space.do, lesions.edit(user.project, lesion_of(user), "note", "flat"))
    outliner.go_on.set()
    user.outlined()
    user.do(user.space.undo)
    assert lesion_of(user).note == "" and len(user.states()["propagated"]) == 60
    user.do(user.space.undo)
    assert dump(user.project) == before


def test_undo_in_the_middle_of_a_run_ends_it(user, outliner):
    before, outliner.stops_after = dump(user.project), 30
    user.accept(10, 69, wait=False)
    user.until(lambda: user.states())
    user.do(user.space.undo)
    outliner.go_on.set()
    user.outlined()
    assert dump(user.project) == before


def test_a_second_lesion_goes_first_and_both_are_finished_and_undone(user, outliner):
    before, outliner.stops_after = dump(user.project), 30
    user.accept(10, 69, wait=False)
    user.until(lambda: len(user.states().get("propagated", ())) == 30)
    user.do(user.space.lesions.add)
    outliner.mask = SPOT
    user.accept(60, 79, lesion=lesion_of(user, 2).uuid, wait=False)
    user.until(lambda: user.frame(79))
    assert user.frame(50) is None
    outliner.mask = RING
    outliner.go_on.set()
    user.outlined()
    assert user.states() == {"propagated": [*range(10, 80)]}
    second = user.project.lesion_masks(lesion_of(user, 2).uuid, user.space.current.row.uuid)
    user.space.selection.select(lesion_of(user).uuid)
    user.draw(20, DOT)
    user.outlined()
    assert user.project.lesion_masks(lesion_of(user, 2).uuid, user.space.current.row.uuid) == second
    while user.space.opened.history.next_undo:
        user.do(user.space.undo)
        assert not user.project.query("PRAGMA foreign_key_check")
        if user.space.current is None or dump(user.project) == before:
            break
    assert dump(user.project) == before


def test_the_mask_in_view_waits_until_the_user_has_moved_on(user):
    user.accept(10, 29)
    user.go(25)
    held = user.mask(25)
    user.do(user.space.do, user.stroke(28, DOT))
    user.outlined()
    assert np.array_equal(user.mask(25), held) and not np.array_equal(user.mask(24), held)
    user.go(0)
    user.until(lambda: np.array_equal(user.mask(25), user.mask(24)))


def test_a_drawn_lesion_is_propagated_only_when_asked_and_then_follows_corrections(user):
    user.draw(50, SPOT)
    user.outlined()
    assert user.states() == {"corrected": [50]}
    user.do(user.space.propagate, 1)
    user.outlined()
    assert user.states() == {"corrected": [50], "propagated": [51, 52]}
    assert "unchecked mask: 2. None became “no polyp”" in user.hints[-1]
    user.draw(50, DOT)
    user.outlined()
    assert np.array_equal(user.mask(52), SPOT | DOT)
    for _ in range(2):
        user.do(user.space.undo)
    assert user.states() == {"corrected": [50]}
    user.go(5)
    assert "Propagation starts from" in user.attempt(user.space.propagate)


def test_rejecting_or_blind_mode_ends_the_outlining(user, outliner):
    outliner.stops_after = 0
    user.accept(10, 29, wait=False)
    user.go(15)
    user.do(user.space.verdicts.reject)
    assert user.space.outlining.lesion is None
    user.accept(40, 59, wait=False)
    user.do(user.space.set_blind, True)
    outliner.go_on.set()
    user.outlined()
    assert user.states() == {}


def test_a_bug_in_the_outliner_is_reported_once(user, outliner):
    outliner.error = KeyError("bug")
    user.accept(10, 29)
    assert [text.startswith("Outlining has stopped") for text in user.notices] == [True]

"""The sheet: what a page shows, and that approving it stores exactly that."""

from dataclasses import replace

import numpy as np
import pytest

from polypstudio.project.rows import State
from polypstudio.workspace.outlining.page import Tone
from polypstudio.workspace.stretches import Extent
from tests.support.clips import disc, number_of
from tests.support.projects import RING, SPOT, dump
from tests.support.workspace import prediction_of

NOTHING, DOT = RING & False, disc(20, 80, 5)


@pytest.fixture
def user(bars, outliner):
    """The model sees a polyp in frames 10 to 69. Its finding is accepted, and the sheet is open."""
    outliner.mask, outliner.missed, outliner.doubtful = RING, {30, 31}, {50}
    bars.predict({index: RING if 10 <= index < 70 else NOTHING for index in range(100)})
    bars.until(lambda: bars.space.summary.lists.findings)
    bars.do(bars.space.findings.next_finding)
    bars.do(bars.space.verdicts.accept)
    bars.outlined()
    return bars


def test_accepting_opens_the_sheet_with_the_doubtful_frames_first_and_says_why(user):
    tiles = user.look()
    assert [tile.frame for tile in tiles] == [30, 31, 50, *range(10, 30), 32]
    assert [(tile.note, tile.tone) for tile in tiles[1:4]] == [
        ("Detection, no mask", Tone.NO_MASK),
        ("Unfamiliar view", Tone.DOUBTFUL),
        ("", Tone.PLAIN),
    ]
    assert user.sheet.summary() == "0 of 60 frames checked · 2 with no mask · 3 pages to go"
    forecast = "Approving gives 22 frames with an approved mask, 0 “no polyp”, 2 left alone."
    assert user.sheet.forecast() == forecast


def test_cells_are_close_crops_except_with_no_mask_or_on_request(user):
    def whole():
        return [tile.picture.shape[0] < tile.picture.shape[1] * 0.8 for tile in user.look()]

    assert whole() == [True, True, *[False] * 22]
    user.do(user.sheet.toggle_whole)
    assert all(whole())


def test_the_pages_approve_their_masks_and_leave_empty_frames_unless_struck_out(user):
    user.do(user.sheet.strike)
    user.do(user.sheet.highlight, 3)
    user.do(user.sheet.strike, State.UNUSABLE)
    while user.sheet:
        user.approve_page()
    approved = [i for i in range(11, 70) if i not in (30, 31)]
    assert user.states() == {"unusable": [10], "no_polyp": [30], "approved": approved}
    assert {user.frame(i).origin for i in (10, 30, 69)} == {"approved_on_sheet"}
    assert np.array_equal(user.mask(69), RING) and not user.playback.covered
    assert user.hints[-1] == "Lesion 1: 59 frames checked, 1 unchecked"


def test_a_page_is_not_approved_before_it_has_been_on_screen_for_a_moment(user, monkeypatch):
    before = dump(user.project)
    user.until(lambda: user.sheet.is_complete)
    user.do(user.sheet.approve)
    user.look()
    monkeypatch.setattr("polypstudio.workspace.outlining.cells.LOOK_SECONDS", 600)
    user.do(user.sheet.approve)
    monkeypatch.setattr("polypstudio.workspace.outlining.cells.LOOK_SECONDS", 0)
    user.space.settings.update_overlay(visible=False)
    user.do(user.sheet.approve)
    assert dump(user.project) == before and user.space.settings.overlay.visible
    user.approve_page()
    user.do(user.sheet.approve)
    assert len(user.states()["approved"]) == 22, "a second Enter must not take the next page"


def test_keys_for_one_frame_label_nothing_behind_the_sheet(user):
    before = dump(user.project)
    for command, *arguments in ((user.review.approve,), (user.review.mark, State.NO_POLYP)):
        user.do(user.sheet.show)
        assert user.review.begin() is None
        user.do(command, *arguments)
        assert dump(user.project) == before and not user.playback.covered


def test_a_correction_comes_back_to_the_same_page_with_the_others_updated(user):
    frames = [tile.frame for tile in user.look()]
    user.do(user.sheet.highlight, 2)
    user.do(user.sheet.correct)
    assert user.index == 50 and not user.playback.covered
    user.draw(50, DOT)
    user.do(user.space.sheets.concluding, user.review.approve)
    assert user.playback.covered
    tiles = user.look()
    assert [tile.frame for tile in tiles] == frames and tiles[2].note == "Corrected"
    user.approve_page()
    assert np.array_equal(user.mask(10), RING | DOT) and user.frame(50).state == "corrected"


def test_undo_brings_back_the_page_with_its_strikes(user):
    frames, before = [tile.frame for tile in user.look()], dump(user.project)
    user.do(user.sheet.strike)
    user.approve_page()
    user.do(user.space.undo)
    tiles = user.look()
    assert [tile.frame for tile in tiles] == frames and tiles[0].tone == Tone.STRUCK
    assert dump(user.project) == before and user.playback.covered
    user.do(user.space.undo)
    assert user.sheet is None and not user.playback.covered and user.states() == {}


def test_a_skipped_page_is_not_approved_and_comes_round_again(user):
    skipped = [tile.frame for tile in user.look()]
    user.do(user.sheet.next_page)
    for _ in range(2):
        user.approve_page()
    assert [tile.frame for tile in user.look()] == skipped
    assert not {*skipped} & {*user.states()["approved"]}


def test_at_a_lower_rate_the_frames_between_stay_propagated(user):
    user.do(user.sheet.set_rate, 5.0)
    user.approve_page()
    assert user.sheet is None
    assert len(user.states()["approved"]) == 11 and len(user.states()["propagated"]) == 47


def test_another_detection_is_shown_and_striking_spares_another_lesion(user):
    newer = replace(prediction_of(RING | SPOT), mode="careful")
    user.space.current.analysed.cache.put(11, newer)
    user.do(user.space.lesions.add)
    second = user.space.selection.lesion
    user.do(user.space.do, user.propagated(12, second, SPOT))
    user.do(user.space.sheets.close)
    user.do(user.space.sheets.open_lesion, next(iter(user.space.current.overview.lesions)))
    user.outlined()
    tiles = {tile.frame: tile for tile in user.look()}
    assert tiles[11].note == "Another detection" and tiles[11].picture.shape[1] == 192
    user.do(user.sheet.highlight, user.sheet.page.frames.index(12))
    user.do(user.sheet.strike)
    user.approve_page()
    assert user.frame(12).state == "approved" and np.array_equal(user.mask(12), SPOT)


def test_a_speck_of_mask_is_ringed_so_that_it_is_not_approved_unseen(user, outliner):
    outliner.mask = disc(80, 48, 0.6)
    user.do(user.space.sheets.open_lesion, user.sheet.contents.lesion)
    user.outlined()
    (lesion,) = user.space.current.overview.lesions.values()
    user.do(user.sheet.toggle_whole)
    assert user.mask(10).sum() <= 4
    assert (user.look()[3].picture == lesion.rgb).all(axis=2).sum() > 40


def test_shift_j_stays_within_the_lesion_until_it_is_done(user):
    user.do(user.space.sheets.close)
    visited = []
    for _ in range(60):
        user.do(user.space.next_to_review)
        visited.append(user.index)
    assert visited[:3] == [30, 31, 50] and sorted(visited) == [*range(10, 70)]


@pytest.fixture
def missed(bars):
    """The model sees a polyp in frames 10 to 19, and nothing in any other."""
    bars.predict({index: RING if 10 <= index < 20 else NOTHING for index in range(100)})
    return bars


def test_a_stretch_counts_its_empty_frames_shows_them_first_and_leaves_them(missed):
    missed.select(10, 78)
    missed.do(missed.review.approve)
    assert [number_of(tile.picture) for tile in missed.look()] == [*range(20, 44)]
    assert "59 with no mask" in missed.sheet.summary()
    while missed.sheet:
        missed.approve_page()
    assert missed.states() == {"approved": [*range(10, 20)]}
    assert len(missed.space.current.overview.lesions) == 1


def test_only_the_empty_frames_of_the_page_become_no_polyp_when_struck_out(missed):
    missed.select(10, 78)
    missed.do(missed.review.approve)
    missed.look()
    missed.do(missed.sheet.strike_empty)
    missed.approve_page()
    assert missed.states() == {"no_polyp": [*range(20, 44)]}


def test_samples_become_no_polyp_and_the_frames_between_get_only_a_mark(missed):
    missed.select(0, 99)
    missed.do(missed.review.mark, State.NO_POLYP, answers=[Extent.SAMPLES])
    missed.do(missed.sheet.set_rate, 2.0)
    tiles = missed.look()
    assert [number_of(tile.picture) for tile in tiles[2:]] == [25, 38, 50, 63, 75, 88]
    assert [(tile.frame, tile.note) for tile in tiles[:2]] == [(10, "A polyp?"), (13, "A polyp?")]
    missed.do(missed.sheet.highlight, 5)
    missed.do(missed.sheet.strike)
    missed.approve_page()
    assert missed.states() == {"no_polyp": [25, 38, 50, 75, 88]}
    policy = missed.space.current.policy
    assert [(m.kind, m.first, m.last) for m in policy.marks] == [
        ("sampled", 25, 50),
        ("sampled", 75, 88),
    ]
    assert np.flatnonzero(policy.exported()).tolist() == [25, 38, 50, 75, 88]
    missed.accept(36, 40)
    assert missed.states() == {"no_polyp": [25, 50, 75, 88]}


def test_samples_in_blind_mode_show_nothing_of_the_model(missed):
    missed.do(missed.space.set_blind, True)
    missed.select(0, 99)
    missed.do(missed.review.mark, State.NO_POLYP, answers=[Extent.SAMPLES])
    assert [(tile.frame, tile.note) for tile in missed.look()] == [
        (index, "No polyp") for index in (0, 25, 50, 75)
    ]
    missed.approve_page()
    assert missed.frame(25).blind and not missed.frame(25).model

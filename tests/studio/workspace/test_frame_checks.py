"""Checking the frames that Adapt chose, across recordings, and switching to another model."""

import shutil

import pytest

from polypengine.adaptation.recordings import FrameKey
from polypengine.mast.network import Mast
from polypengine.mast.settings import MastSettings
from polypengine.models.header import ModelHeader
from polypengine.models.model_file import save_model
from polypengine.shipped import MODEL, resource
from tests.support.clips import write_video
from tests.support.projects import RING, SPOT

NOTHING = RING & False


@pytest.fixture
def user(bars, tmp_path):
    """Three frames of one recording and two of another are offered. The odd ones have a mask."""
    bars.predict({3: RING, 40: NOTHING, 77: RING})
    bars.space.current.analysed.cache.flush()
    bars.do(bars.space.opening.add, [write_video(tmp_path / "other.mp4", 30)])
    bars.predict({5: RING, 20: NOTHING})
    bars.space.current.analysed.cache.flush()
    first, second = (row.fingerprint for row in bars.project.recordings())
    offered = [(first, 77), (first, 3), (second, 5), ("gone", 1), (first, 40), (second, 20)]
    bars.checks, bars.finishes = bars.space.adaptation.checks, []
    bars.checks.finished.connect(lambda: bars.finishes.append(True))
    bars.checks.offer(FrameKey(*one) for one in offered)
    bars.do(bars.checks.go_on)
    return bars


def test_each_recording_gets_a_sheet_and_an_empty_frame_needs_a_verdict(user):
    assert user.sheet.contents.title == "Frames to check, recording 1 of 2" and user.sheet.whole
    assert [tile.frame for tile in user.look()] == [40, 3, 77]
    user.do(user.sheet.strike)
    user.approve_page()
    assert user.sheet.contents.title.endswith("2 of 2") and not user.finishes
    user.approve_page()
    assert user.states() == {"approved": [5]} and user.sheet is None
    assert user.finishes == [True] and user.checks.frames_left == 0
    user.do(user.space.go_to, user.project.recordings()[0].uuid, 0)
    assert user.states() == {"approved": [3, 77], "no_polyp": [40]}


def test_leaving_the_sheet_keeps_the_rest_for_later_but_not_for_another_project(user, tmp_path):
    user.do(user.sheet.close)
    user.draw(3, SPOT)
    assert user.checks.frames_left == 4 and not user.finishes
    user.do(user.checks.go_on)
    assert [tile.frame for tile in user.look()] == [40, 77]
    user.open(write_video(tmp_path / "third.mp4", 12))
    assert user.checks.frames_left == 0


def test_a_switch_names_the_recordings_that_will_be_analysed_again(user, tmp_path):
    user.do(user.space.opening.add, [write_video(tmp_path / "unseen.mp4", 12)])
    user.do(user.space.go_to, user.project.recordings()[0].uuid, 0)
    user.do(user.space.models.use, shutil.copy(resource(MODEL), tmp_path / "same.safetensors"))
    assert not user.notices
    settings = MastSettings("vit_tiny_patch16_224", 64)
    save_model(tmp_path / "other.safetensors", Mast(settings), ModelHeader(settings))
    user.do(user.space.models.use, tmp_path / "other.safetensors")
    assert user.notices[-1].startswith("This model analyses bars, other again")

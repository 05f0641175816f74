"""Blind mode shows nothing of the model or of another reader, and records only what was blind."""

import numpy as np
import pytest

from polypstudio.exchange.options import ExportOptions
from polypstudio.project.rows import State
from polypstudio.workspace.outputs import export_project, write_report
from polypstudio.workspace.scene import build_scene
from polypstudio.workspace.stretches import Extent
from tests.support.clips import disc
from tests.support.projects import RING, SPOT, dump

DOT = disc(20, 80, 5)


@pytest.fixture
def blind(bars):
    """Ann drew and marked frame 60. Bo approved frame 10, drew frame 70, and went blind."""
    bars.predict(dict.fromkeys(range(50), RING))
    bars.do(bars.space.set_reviewer, "Ann")
    bars.draw(60, SPOT)
    bars.do(bars.space.marks.sight, is_first=True)
    bars.do(bars.space.set_reviewer, "Bo")
    bars.do(bars.space.lesions.add)
    bars.go(10)
    bars.do(bars.review.approve)
    bars.do(bars.space.lesions.add)
    bars.draw(70, SPOT)
    bars.space.selection.select(None)
    bars.do(bars.space.set_blind, True)
    return bars


def test_only_the_readers_own_handiwork_shows_even_after_reopening(blind, start_script, tmp_path):
    blind.quit()
    again = start_script()
    again.open(tmp_path / "bars.mp4")
    current = again.space.current
    for index in (5, 10, 60, 70):
        again.go(index)
        scene = build_scene(again.space)
        assert len(scene.layers) == (index == 70)
        assert scene.caption == f"{'Corrected' if index == 70 else 'Unreviewed'} · blind mode"
    assert np.flatnonzero(current.policy.checked).tolist() == [70] and not current.policy.marks
    assert [lesion.number for lesion in current.overview.lesions.values()] == [3]
    again.do(again.space.findings.next_finding)
    assert current.summary is None and again.space.findings.listed() == []


def test_a_hidden_label_cannot_be_changed_or_copied(blind):
    before = dump(blind.project)
    for index in (10, 60):
        blind.draw(index, DOT)
        blind.do(blind.review.mark, State.NO_POLYP)
        blind.do(blind.review.revert)
        blind.do(blind.space.marks.clear)
        blind.go(index + 1)
        blind.do(blind.review.copy_previous)
    assert dump(blind.project) == before and "blind mode hides" in blind.hints[-2]
    blind.select(9, 11)
    blind.do(blind.review.mark, State.NO_POLYP, answers=[Extent.SAFE_PART])
    assert blind.states()["no_polyp"] == [9, 11] and blind.frame(10).state == "approved"
    assert "model" not in blind.questions[-1].text


def test_blind_is_recorded_only_for_a_mask_begun_from_nothing(blind):
    blind.draw(11, DOT)
    blind.draw(11, SPOT)
    blind.draw(70, DOT)
    blind.go(71)
    blind.do(blind.review.copy_previous)
    assert [bool(blind.frame(index).blind) for index in (11, 70, 71)] == [True, False, False]
    assert np.array_equal(blind.mask(11), DOT | SPOT) and blind.frame(11).model == ""
    lesions = [one.number for one in blind.space.current.overview.lesions.values()]
    assert lesions == [3, 4], "the stroke must not join the hidden lesion beside it"
    blind.do(blind.space.set_blind, False)
    blind.draw(11, RING)
    assert not blind.frame(11).blind


def test_neither_a_report_nor_the_models_masks_can_be_written(blind, tmp_path):
    assert "blind mode" in blind.attempt(write_report, blind.space, tmp_path / "r.html")
    options = ExportOptions(predicted=True)
    assert "blind mode" in blind.attempt(export_project, blind.space, tmp_path / "out", options)
    assert not (tmp_path / "r.html").exists() and not (tmp_path / "out").exists()

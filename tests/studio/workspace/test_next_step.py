"""One line always says what to do next."""

import numpy as np
import pytest

from polypstudio.project.rows import State
from polypstudio.project.store import Project
from tests.support.clips import write_images, write_video

POLYP = np.zeros((96, 160), bool)
POLYP[20:70, 40:100] = True


@pytest.fixture(autouse=True)
def outlines(outliner):
    outliner.mask = POLYP


def advice(script, **how):
    script.do(script.space.summary.fresh)
    return script.space.next_step.advice(**how)


def analyse(script, with_polyp):
    frames = range(script.space.current.row.frame_count)
    script.predict({index: POLYP & (index in with_polyp) for index in frames})


def test_it_leads_from_nothing_open_to_an_export(script, tmp_path):
    space = script.space
    assert advice(script).action == "open"
    Project.create(tmp_path / "empty.polyp").close()
    script.open(tmp_path / "empty.polyp")
    assert advice(script).action == "add"
    script.do(space.opening.add, [write_video(tmp_path / "other.mp4", 3)])
    script.do(space.show_worklist, True)
    script.until(lambda: advice(script).action == "analyse_all")
    script.do(space.set_project, None)
    script.open(write_video(tmp_path / "bars.mp4", 80))
    assert "still looking" in advice(script).text

    analyse(script, range(50, 65))
    assert advice(script).action == "next_finding" and "1 finding for" in advice(script).text
    script.go(55)
    assert advice(script).text.startswith("Is this a lesion?")
    script.do(space.verdicts.accept)
    script.outlined()
    assert advice(script).text.endswith("Enter approves the page.")
    script.do(script.sheet.correct)
    assert advice(script, tool="click").button == "Back to the sheet"

    script.do(space.sheets.close)
    script.do(space.selection.select, None)
    script.go(0)
    left = advice(script)
    assert left.text.startswith("Lesion 1 has 15 frames left") and left.action == "sheet"
    script.do(space.selection.select, left.lesion)
    script.do(space.sheets.open_current)
    script.outlined()
    while script.sheet:
        script.approve_page()
    assert advice(script).action == "export" and "Shift+I" in advice(script).text


def test_a_lesion_that_was_partly_checked_is_mentioned_only_while_it_is_in_view(bars):
    analyse(bars, ())
    assert advice(bars).text.startswith("No finding is waiting") and not advice(bars).action
    bars.accept(10, 19)
    bars.go(12)
    bars.do(bars.review.approve)
    assert "9 frames left" in advice(bars).text
    bars.go(80)
    assert advice(bars).action == "export"


def test_what_the_user_is_in_the_middle_of_comes_first(bars):
    analyse(bars, range(20))
    assert advice(bars, tool="brush").text.startswith("Outline the polyp")
    assert advice(bars, tool="click").action == "download_sam"
    bars.select(3, 3)
    assert advice(bars).text.startswith("Selected: 1 frame. Enter")


def test_in_blind_mode_it_gives_away_nothing_of_the_model(bars):
    bars.do(bars.space.set_blind, True)
    before = advice(bars)
    analyse(bars, range(20))
    assert advice(bars) == before and before.text.startswith("Blind mode")


def test_a_recording_that_is_all_checked_says_so(script, tmp_path):
    script.open(write_video(tmp_path / "two.mp4", 2))
    analyse(script, ())
    for index in (0, 1):
        script.go(index)
        script.do(script.review.mark, State.NO_POLYP)
    assert advice(script).text.startswith("Every frame is checked")


def test_stills_are_checked_one_by_one(script, tmp_path):
    pictures = {f"{side}.png": np.full((side, side, 3), 120, np.uint8) for side in (64, 96)}
    script.open(write_images(tmp_path / "stills", pictures))
    assert advice(script).text.startswith("Enter approves this picture")
    script.do(script.review.mark, State.NO_POLYP)
    script.go(0)
    assert advice(script).text.startswith("1 picture left")
    script.go(1)
    script.do(script.review.mark, State.NO_POLYP)
    assert advice(script).action == "export"

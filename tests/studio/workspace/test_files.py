"""The rule for files: a change is noticed, and a recording that has only grown keeps its work."""

import shutil

import numpy as np
import pytest

from polypstudio.api import read_project
from polypstudio.project.rows import State
from polypstudio.workspace.opening import MissingProjectAnswer
from tests.support.clips import number_of, numbered, write_video
from tests.support.odd_recordings import save, uncompressed
from tests.support.projects import RING, SPOT, dump


def half_copied(path, count=120):
    whole = write_video(path, count).read_bytes()
    path.write_bytes(whole[: len(whole) // 2])
    return whole


@pytest.mark.parametrize("suffix", ["ts", "mkv"])
@pytest.mark.parametrize("by", ["recording", "project", "new name"])
def test_a_recording_that_has_grown_keeps_its_work(script, tmp_path, cli, suffix, by):
    whole = half_copied(video := tmp_path / f"case.{suffix}")
    script.open(video)
    script.draw(7, RING)
    short, project = script.space.current.row.frame_count, script.project.path
    script.do(script.space.set_project, None)
    video.write_bytes(whole)
    assert cli("export", project, "--out", tmp_path / "out")[0] == 0
    if by == "new name":
        video = video.rename(tmp_path / f"done.{suffix}")
    for _ in range(2):
        script.open(project if by == "project" else video)
        assert short < script.space.current.row.frame_count == 120
        assert script.project.path == project and np.array_equal(script.mask(7), RING)
        script.draw(119, SPOT)
        script.do(script.space.set_project, None)
    assert len([notice for notice in script.notices if "has grown" in notice]) == 1
    assert [frame.frame for frame in read_project(project)] == [7, 119]


def test_a_longer_file_that_begins_differently_is_another_recording(script, tmp_path):
    half_copied(video := tmp_path / "case.ts")
    script.open(video)
    script.draw(7, RING)
    project = script.project.path
    script.do(script.space.set_project, None)
    write_video(video, 120, picture=lambda index, size: numbered(index + 1, size))
    script.open(video)
    assert script.project.path != project and script.states() == {}
    script.open(project, answers=[None])
    assert "content has changed" in script.questions[-1].text and script.space.current is None


def test_a_grown_recording_whose_stored_frames_have_moved_is_refused(script, tmp_path):
    whole = half_copied(video := tmp_path / "case.ts")
    script.open(video)
    script.draw(7, RING)
    script.project.write("UPDATE frames SET seconds = seconds + 0.04")
    script.do(script.space.set_project, None)
    video.write_bytes(whole)
    assert "frame 7 was at 0.320 s" in script.attempt(script.space.opening.open, video)


def test_another_video_copied_over_the_open_one_is_neither_shown_nor_edited(bars, tmp_path):
    other = write_video(tmp_path / "b.mp4", 100, picture=lambda i, size: numbered(i + 500, size))
    before = dump(bars.project)
    shutil.copyfile(other, tmp_path / "bars.mp4")
    assert number_of(bars.playback.shown.picture) == 0
    assert "the file has changed" in bars.attempt(bars.review.mark, State.NO_POLYP)
    bars.go(50)
    assert "the file has changed" in bars.playback.shown.error
    assert not bars.playback.shown.picture.any()
    bars.draw(50, RING)
    assert dump(bars.project) == before and not bars.space.current.summary.quality.any()


@pytest.fixture
def renamed(bars, tmp_path):
    """Save As, an edit, and then the project gets another name."""
    bars.draw(1, RING)
    bars.do(bars.space.save_as, answers=[tmp_path / "study"])
    bars.draw(2, RING)
    bars.do(bars.space.set_project, None)
    bars.open(tmp_path / "bars.mp4")
    assert bars.project.path == tmp_path / "study.polyp"
    bars.do(bars.space.set_project, None)
    (tmp_path / "study.polyp").rename(tmp_path / "final.polyp")
    return bars


def test_a_project_that_has_moved_is_asked_for_once(renamed, tmp_path):
    video, find = tmp_path / "bars.mp4", MissingProjectAnswer.FIND_IT
    renamed.open(video, answers=[None])
    assert renamed.space.opened is None and "study.polyp" in renamed.questions[0].text
    renamed.do(renamed.space.opening.new_project, answers=[tmp_path / "study.polyp"])
    wrong = renamed.attempt(
        renamed.space.opening.open, video, answers=[find, tmp_path / "study.polyp"]
    )
    assert "another project" in wrong
    for answers in ([find, tmp_path / "final.polyp"], []):
        renamed.do(renamed.space.set_project, None)
        renamed.open(video, answers=answers)
        assert renamed.states() == {"corrected": [1, 2]}


def test_the_older_copy_opens_only_if_it_is_chosen(renamed, tmp_path):
    renamed.open(tmp_path / "bars.mp4", answers=[MissingProjectAnswer.USE_OLDER_COPY])
    assert renamed.states() == {"corrected": [1]}


@pytest.mark.parametrize("reopens", [True, False])
def test_a_second_copy_can_write_once_the_first_has_closed(bars, start_script, tmp_path, reopens):
    second = start_script()
    second.open(tmp_path / "bars.mp4")
    assert "another copy" in second.project.read_only
    bars.draw(1, RING)
    bars.quit()
    if reopens:
        second.open(tmp_path / "bars.mp4")
    second.draw(2, RING)
    assert second.states() == {"corrected": [1, 2]} and second.project.read_only is None
    assert np.flatnonzero(second.space.current.policy.checked).tolist() == [1, 2]


def test_a_folder_of_dicom_stills_is_one_recording_unless_they_had_work_apart(script, tmp_path):
    def opened(name, first, by_itself):
        for index in range(3):
            save(uncompressed(first=first + index), tmp_path / name / f"{index}.dcm")
        if by_itself:
            script.open(tmp_path / name / "0.dcm")
            script.do(script.review.mark, State.NO_POLYP)
        script.open(tmp_path / name)
        return [row.frame_count for row in script.project.recordings()]

    assert opened("new", 0, by_itself=False) == [3]
    assert opened("old", 3, by_itself=True) == [1, 1, 1]
    assert script.project.checked_counts().total() == 1

"""A procedure of several files is played, judged and counted as one."""

import threading

import pytest

from polypengine.inference.summary import EXACT
from polypstudio.editing import procedures
from polypstudio.project.procedures import procedure_of
from polypstudio.project.rows import State
from polypstudio.workspace.procedure.tracks import lesion_tracks, tag_tracks
from tests.support.clips import number_of
from tests.support.findings import has_read_appearances
from tests.support.procedures import analyse_procedure, joining, located, write_study
from tests.support.projects import RING, SPOT, dump


@pytest.fixture
def case(script, tmp_path):
    """Frames 0 to 119 are the file a_1, and positions 120 to 249 are a_2. A second lasts 25."""
    script.open(write_study(tmp_path, a=(120, 130)))
    script.do(script.space.show_worklist, False)
    return script


def find(script, *things):
    analyse_procedure(script.space, *things)
    script.do(script.space.reload)
    script.do(script.space.summary.fresh)
    script.until(lambda: has_read_appearances(script.space))


def where(script):
    return script.space.current.row.name, script.index


def go(script, position):
    script.do(script.space.navigation.seek, position)


def visit(script, name):
    row = next(row for row in script.project.recordings() if row.name == name)
    script.do(script.space.go_to, row.uuid, 0)


def judge(script, verdict, position, **options):
    go(script, position)
    script.do(getattr(script.space.verdicts, verdict), **options)
    script.outlined()
    script.do(script.space.sheets.close)
    script.do(script.playback.pause)


def draw(script, position, mask):
    go(script, position)
    script.draw(script.index, mask)


def numbers(script):
    return [lesion.number for lesion in script.space.procedure.lesions.values()]


def test_steps_home_end_and_verdicts_on_frames_cross_the_cut(case):
    navigation = case.space.navigation
    go(case, 119)
    case.do(navigation.step, 1)
    assert where(case) == ("a_2", 0) and number_of(case.playback.shown.picture) == 0
    assert case.space.procedure.times[case.space.position] == pytest.approx(120 / 25)
    case.do(navigation.step_seconds, -1)
    assert where(case) == ("a_1", 95)
    case.do(navigation.to_last)
    case.do(navigation.step, 1)
    assert where(case) == ("a_2", 129)
    case.do(navigation.to_first)
    assert where(case) == ("a_1", 0)
    go(case, 119)
    case.do(case.review.mark, State.NO_POLYP)
    assert where(case) == ("a_2", 0)
    go(case, 118)
    case.do(case.review.jump, State.UNREVIEWED, 1)
    assert where(case) == ("a_2", 0), "the next unreviewed frame"


def test_playing_runs_through_the_files_and_starts_again_from_the_first(case):
    case.playback.set_speed(4.0)
    go(case, 110)
    case.do(case.space.navigation.toggle_playing)
    case.until(lambda: where(case) == ("a_2", 129) and not case.playback.playing, 30)
    case.space.act(case.space.navigation.toggle_playing)
    assert where(case) == ("a_1", 0) and case.playback.playing


@pytest.mark.parametrize(("one", "other"), [(110, 130), (130, 110)])
def test_a_polyp_across_a_cut_is_one_lesion_if_the_user_says_so(case, one, other):
    find(case, ("polyp", 100, 139))
    assert located(case.space) == [("waiting", 100, 119), ("waiting", 120, 139)]
    judge(case, "accept", one)
    (lesion,) = case.space.procedure.lesions
    file, span = case.space.findings.waiting()[0]
    case.do(case.space.selection.select, None)
    assert case.space.findings.suggested_lesion(span, file).uuid == lesion
    judge(case, "accept", other, answers=[None])
    assert len(case.space.findings.waiting()) == 1, "Cancel gives no verdict"
    judge(case, "accept", other, answers=[lesion])
    assert "Lesion 1" in case.questions[-1].text
    assert lesion_tracks(case.space.procedure) == {lesion: [range(100, 140)]}
    case.do(case.space.undo)
    judge(case, "accept", other, answers=[""])
    case.do(case.space.reload)
    assert numbers(case) == [1, 2] and case.space.lesions.meeting_at_cut() is None


def test_nothing_is_asked_away_from_the_cut_and_an_earlier_files_lesion_is_suggested(case):
    find(case, ("polyp", 0, 19), ("polyp", 210, 229))
    judge(case, "accept", 10)
    findings = case.space.findings
    case.until(
        lambda: findings.suggested_lesion(
            findings.waiting()[0].span, case.space.procedure.files[1]
        ),
        20,
    )
    judge(case, "accept_as_earlier", 220)
    assert numbers(case) == [1] and not findings.waiting()
    case.do(case.space.undo)
    judge(case, "accept", 220)
    assert numbers(case) == [1, 2] and not case.questions


def test_findings_of_two_files_are_judged_in_one_step_and_each_gets_its_sheet(case, outliner):
    outliner.mask = RING
    find(case, ("polyp", 100, 139))
    space, start = case.space, dump(case.project)
    case.do(space.findings.choose, space.findings.located())
    case.do(space.verdicts.accept)
    assert numbers(case) == [1] and where(case)[0] == "a_1"
    for _ in range(2):
        case.outlined()
        case.approve_page()
    assert [file.policy.checked.sum() for file in space.procedure.files] == [20, 20]
    while space.opened.history.next_undo:
        case.do(space.undo)
    assert dump(case.project) == start
    case.do(space.summary.fresh)
    case.do(space.findings.choose, space.findings.located())
    case.do(space.verdicts.accept)
    case.outlined()
    case.do(space.sheets.close)
    case.do(space.findings.choose, space.findings.located())
    case.do(space.verdicts.reject)
    assert numbers(case) == [], "nothing is left of the lesion in either file"


def test_a_lesion_drawn_or_marked_across_the_cut_stays_one(case):
    draw(case, 115, RING)
    case.do(case.space.selection.select, None)
    draw(case, 123, RING)
    assert numbers(case) == [1]
    for _ in range(2):
        case.do(case.space.undo)
    case.do(case.space.selection.select, None)
    for position, is_first in ((100, True), (140, False)):
        go(case, position)
        case.do(case.space.marks.sight, is_first=is_first)
    assert [*lesion_tracks(case.space.procedure).values()] == [[range(100, 141)]]


def test_a_lesion_of_another_file_is_listed_selected_visited_and_its_edit_undone_in_view(case):
    draw(case, 200, RING)
    go(case, 10)
    (lesion,) = case.space.current.overview.lesions.values()
    assert case.space.lesions.describe(lesion) == "0:08–0:08, 1 mask"
    case.do(case.space.selection.select, lesion.uuid)
    case.do(case.space.navigation.step, 1)
    assert case.space.selection.current_lesion() == lesion
    case.do(case.space.lesions.visit, lesion)
    assert where(case) == ("a_2", 80)
    go(case, 10)
    case.do(case.space.undo)
    assert where(case) == ("a_2", 80) and not case.space.procedure.lesions


def test_a_lesions_frames_in_another_file_are_advised_and_open_on_their_sheet(case, outliner):
    outliner.mask = RING
    find(case, ("polyp", 200, 219))
    judge(case, "accept", 210)
    go(case, 10)
    advice = case.space.next_step.advice()
    assert advice.text.startswith("Lesion 1 has 20 frames in a_2 left to check")
    case.do(case.space.selection.select, advice.lesion)
    case.do(case.space.sheets.open_current)
    assert where(case)[0] == "a_2" and case.sheet.contents.lesion == advice.lesion


def test_a_move_to_another_file_waits_for_the_command_in_hand_and_the_newest_wins(case):
    go_on = threading.Event()
    case.space.act(lambda: case.space.run("Waiting", lambda _: go_on.wait()))
    for position in (200, 30, 150):
        case.space.navigation.scrub(position)
    assert where(case) == ("a_1", 0)
    go_on.set()
    case.do(case.space.marks.set_landmark, "caecum")
    assert where(case) == ("a_2", 30) and case.space.current.policy.marks[0].first == 30


def test_the_withdrawal_time_spans_the_files(case):
    for position, kind in ((20, "caecum"), (220, "exit")):
        go(case, position)
        case.do(case.space.marks.set_landmark, kind)
    assert case.space.procedure.withdrawal_seconds == pytest.approx(8)


def test_joining_separating_and_undoing_them_refresh_what_is_open(case):
    space = case.space
    draw(case, 118, RING)
    draw(case, 121, RING)
    whole = procedure_of(case.project, space.current.row)
    case.do(space.do, procedures.separate(case.project, whole))
    assert space.procedure.frame_count == 130 and where(case) == ("a_2", 1)
    case.do(space.do, joining(case.project, "a"))
    assert space.position == 121 and numbers(case) == [1, 2]
    case.do(space.lesions.merge_at_cut, answers=[True])
    assert numbers(case) == [1] and space.lesions.meeting_at_cut() is None
    case.do(space.undo)
    case.do(space.lesions.merge_at_cut, answers=[False])
    assert numbers(case) == [1, 2] and space.lesions.meeting_at_cut() is None
    case.do(space.undo)
    assert len(space.procedure.files) == 1 and len(space.procedure.lesions) == 1


def test_blind_mode_hides_the_other_files_work_too_and_guards_it(case):
    find(case, ("polyp", 150, 169), ("stool", 210, 229))
    judge(case, "accept", 160)
    space, (lesion,) = case.space, case.space.procedure.lesions
    go(case, 10)
    case.do(space.set_blind, True)
    case.do(space.summary.fresh)
    assert not space.findings.located() and not space.findings.queue()
    assert not space.procedure.lesions and not lesion_tracks(space.procedure)
    assert all(f.summary is None and not f.policy.states.any() for f in space.procedure.files)
    case.do(space.set_blind, False)
    case.do(space.selection.select, lesion)
    case.do(space.do, case.stroke(10, SPOT))
    case.outlined()
    case.do(space.set_blind, True)
    assert "Blind mode hides part" in case.attempt(space.lesions.delete)
    go(case, 125)
    assert [*space.current.overview.lesions] == [lesion], "it shows in the other file"


def test_j_goes_through_the_files_and_then_to_the_next_procedure_with_a_finding(script, tmp_path):
    script.open(write_study(tmp_path, a=(30, 31), b=(32,), c=(33, 34), d=(35,), e=(36,)))
    space = script.space
    for name, things in (
        ("e_1", [(0, 20)]),
        ("c_1", [(40, 60)]),
        ("b_1", []),
        ("a_1", [(0, 20), (35, 55)]),
    ):
        visit(script, name)
        find(script, *(("thing", *ends) for ends in things))
    (done,) = (row.procedure for row in script.project.recordings() if row.name == "e_1")
    script.do(space.do, procedures.edit(script.project, [(done, "done", "yes")], "tick"))
    seen = []
    for _ in range(4):
        script.do(space.findings.next_anywhere)
        seen.append(where(script)[0])
        if len(seen) == 3:
            assert script.hints[-1] == "Now in c. The last one still has 2 findings to judge"
    assert seen == ["a_1", "a_2", "c_2", "a_1"]
    for _ in range(2):
        script.do(space.verdicts.reject)
    assert where(script)[0] == "a_2", "a verdict never leaves the procedure"
    assert script.hints[-1].endswith("in this procedure. J goes on to the next")
    (tmp_path / "c_2.mp4").unlink()
    script.do(space.findings.next_anywhere)
    assert where(script)[0] == "a_2" and script.notices[-1].endswith("cannot be opened: c_2.")
    assert script.hints[-1].endswith("Analysis has yet to reach 1 other procedure")


def test_look_alikes_of_other_files_are_rejected_together(case):
    find(case, ("stool", 0, 17), ("stool", 70, 87), ("stool", 200, 217))
    opened, space = [], case.space
    space.look_alikes.opened.connect(lambda comparison: opened.append(comparison))
    judge(case, "reject", 5)
    case.do(space.look_alikes.compare)
    assert [one.first for one in opened[0].findings] == [70, 200]
    case.do(space.look_alikes.reject, opened[0], opened[0].findings)
    assert [kind for kind, *_ in located(space)] == ["rejected"] * 3


def test_a_missing_file_keeps_its_place_and_is_passed_over_until_it_is_found(script, tmp_path):
    path = write_study(tmp_path, a=(20, 21, 22))
    (away := tmp_path.parent / f"{tmp_path.name}-away").mkdir()
    (tmp_path / "a_2.mp4").rename(away / "a_2.mp4")
    script.open(path)
    assert script.space.procedure.frame_count == 63 and "a_2" in script.notices[-1]
    go(script, 30)
    assert where(script) == ("a_1", 0) and script.hints[-1] == "a_2 cannot be opened"
    go(script, 19)
    script.do(script.space.navigation.step, 1)
    assert where(script) == ("a_3", 0)
    script.do(script.space.opening.locate, answers=[away])
    script.do(script.space.navigation.step, -1)
    assert where(script) == ("a_2", 20)


def test_tags_go_on_and_off_a_stretch_and_the_two_lights_exclude_each_other(case):
    marks = case.space.marks
    case.do(marks.tag, "dye")
    assert case.hints[-1].startswith("Select a stretch first")
    go(case, 120)
    for kind, first, last in (
        ("white_light", 0, 49),
        ("narrow_band", 20, 29),
        ("dye", 0, 9),
        ("dye", 0, 4),
    ):
        case.select(first, last)
        case.do(marks.tag, kind)
    assert tag_tracks(case.space.procedure) == {
        "white_light": [range(120, 140), range(150, 170)],
        "narrow_band": [range(140, 150)],
        "dye": [range(125, 130)],
    }


def test_a_rejection_takes_a_reason_at_once_or_later(case):
    find(case, ("fold", 0, 19), ("stool", 200, 219))
    judge(case, "reject_with_reason", 10, answers=["fold"])
    judge(case, "reject", 210)
    assert [one.span.reason for one in case.space.findings.located()] == ["fold", ""]
    judge(case, "reject", 210, reason="stool")
    assert [one.span.reason for one in case.space.findings.located()] == ["fold", "stool"]
    assert case.space.position == 210


@pytest.mark.slow
def test_the_analyser_reaches_the_files_that_are_not_in_view(script, tmp_path):
    script.open(write_study(tmp_path, a=(2, 3)))
    script.playback.analyser.start()
    script.until(lambda: script.space.procedure.files[1].summary.quality.min() == EXACT)
    assert where(script) == ("a_1", 0)

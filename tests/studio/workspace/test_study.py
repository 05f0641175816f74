import numpy as np
import pytest

from polypengine.masks import shapes
from polypstudio.editing.records import FieldEdit, protocol
from polypstudio.jobs.worker import Cancelled
from polypstudio.project import rows
from polypstudio.project.procedures import all_procedures
from polypstudio.project.rows import Origin, State
from polypstudio.study.readings.copy import CopyOptions
from polypstudio.study.readings.disagreements import Choice, DisagreementKind
from polypstudio.workspace.scene import build_scene
from polypstudio.workspace.study import commands
from polypstudio.workspace.study import study as study_module
from tests.support.clips import disc
from tests.support.projects import dump
from tests.support.studies import (
    FILES,
    LEFT,
    SHIFTED,
    copy_study,
    lesions_of,
    procedure,
)


@pytest.fixture
def study(script, tmp_path):
    script.open(copy_study(tmp_path))
    script.worklist, script.adjudication = (
        script.space.study.worklist,
        script.space.study.adjudication,
    )
    return script


@pytest.fixture
def outline(study):
    """Adjudication, at the frame in which the two outlines differ."""
    second = study.project.path.with_name("second.polyp")
    study.do(commands.take_in_reading, study.space, answers=[second])
    study.do(study.adjudication.start)
    while study.adjudication.current.kind != DisagreementKind.OUTLINE:
        study.do(study.space.study.go_on, None)
    return study


def cells(script, key):
    table = script.worklist.table
    return [table.cell(one, key, script.worklist.statuses).text for one in table.procedures]


def paste(script, text, first_row, key, fill=(1, 1)):
    table = script.worklist.table
    keys = [one.uuid for one in table.procedures[first_row:]]
    columns = table.columns[[one.key for one in table.columns].index(key) :]
    return script.attempt(script.worklist.paste, text, keys, columns, fill)


def test_added_files_are_proposed_as_a_procedure_and_joined_only_if_confirmed(script, tmp_path):
    folder, proposed = copy_study(tmp_path).parent, []
    script.worklist = script.space.study.worklist
    script.worklist.groups_proposed.connect(lambda groups: proposed.extend(groups))
    script.do(script.space.opening.new_project, answers=[tmp_path / "new.polyp"])
    script.do(script.space.opening.add, [folder / f"{name}.mp4" for name in FILES])
    assert script.space.on_worklist and cells(script, "length") == ["0:01"] * 4
    script.do(script.worklist.join_groups, proposed)
    assert cells(script, "name") == ["case01", "case02", "case03"]
    script.until(lambda: cells(script, "analysis") == ["not begun"] * 3)


def test_a_second_enter_on_the_worklist_approves_nothing(study, monkeypatch):
    monkeypatch.setattr(study_module, "LOOK_SECONDS", 60)
    study.do(study.space.study.open, procedure(study.project, "case01").uuid)
    study.do(study.space.study.give, None, lambda: pytest.fail("it was approved"))
    assert not study.space.on_worklist


def test_the_worklist_advises_analysing_and_then_the_results(study):
    study.until(lambda: study.space.next_step.advice().action == "analyse_all")
    assert not paste(study, "yes", 0, "done", (3, 1))
    assert study.space.next_step.advice().action == "results"


def test_a_bare_recording_opens_on_its_picture(bars):
    assert not bars.space.on_worklist


def test_pasted_cells_are_one_step_and_a_bad_block_changes_nothing(study):
    before = dump(study.project)
    assert "3 rows and 1 column do not fit" in paste(study, "a\nb\nc\n", 1, "reader")
    assert "is not a split" in paste(study, "Ann\ttrain\nBen\tlater\n", 0, "reader")
    assert "Length cannot be edited" in paste(study, "5", 0, "length")
    assert dump(study.project) == before
    assert not paste(study, 'Ann\tTrain\r\n"Ben ""B"""\tval\r\n', 1, "reader")
    assert cells(study, "reader") == ["", "Ann", 'Ben "B"']
    assert cells(study, "split") == ["", "train", "validation"]
    study.do(study.space.undo)
    assert dump(study.project) == before and study.space.on_worklist
    assert not paste(study, "test\n", 0, "split", (3, 1))
    assert cells(study, "split") == ["test"] * 3


def test_removing_a_field_with_values_asks_first_and_fields_go_to_the_next_study(study, tmp_path):
    first, fields = study.project.path, protocol(study.project)
    study.do(commands.save_protocol, study.space, [], answers=[None])
    assert "hold 4 values" in study.questions[-1].text and protocol(study.project) == fields

    async def reuse():
        taken = await commands.protocol_of_another(study.space)
        await commands.save_protocol(study.space, [FieldEdit(one) for one in taken])

    study.do(study.space.opening.new_project, answers=[tmp_path / "next.polyp"])
    study.do(reuse, answers=[first])
    assert protocol(study.project) == fields


def test_a_limited_copy_without_the_model_stays_blind_and_leads_through_its_frames(study, tmp_path):
    space, copy = study.space, tmp_path / "copy.polyp"
    options = CopyOptions(with_model=False, checked_only=True)
    study.do(commands.write_reading_copy, space, options, answers=[copy])
    study.open(copy)
    assert "without the model" in study.attempt(space.set_blind, False) and space.reader.blind
    assert cells(study, "frames_left") == ["6", "2", "1"]
    study.do(space.study.open, all_procedures(study.project)[0].uuid)
    seen = []
    while not space.on_worklist:
        seen.append((space.current.row.name[4:], study.index))
        study.do(space.study.give, State.NO_POLYP, lambda: study.review.mark(State.NO_POLYP))
    frames = {"01_001": [2, 3, 4, 29], "01_002": [0, 1], "02": [5, 20], "03": [1]}
    assert seen == [(name, index) for name, own in frames.items() for index in own]
    assert cells(study, "frames_left") == ["0"] * 3


def test_a_second_reader_who_changes_their_name_is_told_where_their_work_went(study, tmp_path):
    space, copy = study.space, tmp_path / "copy.polyp"
    study.do(commands.write_reading_copy, space, CopyOptions(with_model=False), answers=[copy])
    study.open(copy)
    study.do(space.set_reviewer, "B. Berg")
    study.do(space.study.open, all_procedures(study.project)[0].uuid)
    study.do(study.review.mark, State.NO_POLYP)
    study.do(space.set_reviewer, "Bo Berg")
    assert "as Bo Berg, so the work of B. Berg is hidden" in " ".join(space.notices.lines)
    study.do(space.set_reviewer, "B. Berg")
    assert "hidden" not in " ".join(space.notices.lines)


def test_both_outlines_show_and_undo_reopens_a_decision(outline):
    one = outline.adjudication.current
    first, second = build_scene(outline.space).layers
    assert np.array_equal(first.mask, LEFT) and np.array_equal(second.mask, SHIFTED)
    outline.do(outline.adjudication.take, Choice.SECOND)
    assert outline.adjudication.current.kind == DisagreementKind.USABILITY
    assert np.array_equal(outline.mask(29), SHIFTED)
    outline.do(outline.space.undo)
    assert outline.adjudication.current is one and outline.index == 29


def test_nothing_is_decided_or_drawn_unseen(outline):
    before, adjudication = dump(outline.project), outline.adjudication
    outline.go(28)
    outline.do(adjudication.take, Choice.UNION)
    assert outline.index == 29
    outline.space.settings.update_overlay(visible=False)
    outline.do(adjudication.take, Choice.UNION)
    outline.do(outline.space.study.give, None, outline.review.approve)
    outline.draw(29, disc(20, 20, 5))
    outline.do(adjudication.draw_anew)
    assert not build_scene(outline.space).layers
    outline.do(outline.review.reshape, "smooth", shapes.smooth)
    outline.do(outline.space.study.give, None, outline.review.approve)
    assert dump(outline.project) == before


def test_drawing_anew_starts_from_nothing_and_keeps_the_lesion(outline):
    own, more = disc(55, 48, 9), disc(70, 48, 9)
    outline.do(outline.adjudication.draw_anew)
    outline.draw(29, own)
    outline.draw(29, more)
    outline.do(outline.space.study.give, None, outline.review.approve)
    frame = outline.project.frame(procedure(outline.project, "case01").recordings[0].uuid, 29)
    ((lesion, mask),) = outline.project.masks(frame).items()
    assert frame.origin == Origin.ADJUDICATED and np.array_equal(mask, own | more)
    assert [one.uuid for one in lesions_of(outline.project, "case01")] == [lesion]


def test_the_open_project_is_not_its_own_second_reading(study):
    problem = study.attempt(commands.take_in_reading, study.space, answers=[study.project.path])
    assert "this is the open project" in problem
    assert "no second reading yet" in study.attempt(commands.compare_readings, study.space)


def test_results_never_replace_earlier_ones(study, tmp_path):
    for _ in range(2):
        study.do(commands.write_results, study.space, answers=[True, tmp_path, None])
    assert len(list(tmp_path.glob("results*/results.pdf"))) == 2


def test_undoing_the_second_reading_ends_its_adjudication(outline):
    outline.do(outline.space.undo)
    outline.do(outline.adjudication.take, Choice.SECOND)
    assert outline.adjudication.current is None and not dump(outline.project)["decisions"]


def test_adjudication_goes_on_after_a_decision_that_changes_many_rows(outline, monkeypatch):
    monkeypatch.setattr(rows, "_LARGE_CHANGE_ROWS", 1)
    outline.do(outline.adjudication.take, Choice.SECOND)
    assert outline.adjudication.current.kind == DisagreementKind.USABILITY


def test_a_decision_asks_before_it_replaces_a_later_correction(outline):
    outline.do(outline.adjudication.stop)
    outline.draw(29, disc(20, 20, 5))
    corrected = dump(outline.project)
    outline.do(outline.adjudication.start)
    while outline.adjudication.current.kind != DisagreementKind.OUTLINE:
        outline.do(outline.adjudication.skip)
    outline.do(outline.adjudication.take, Choice.FIRST, answers=[None])
    assert dump(outline.project) == corrected
    outline.do(outline.adjudication.take, Choice.FIRST, answers=[True])
    assert np.array_equal(outline.mask(29), LEFT)


def test_the_worklist_follows_a_change_even_if_reopening_its_procedure_is_cancelled(
    study, monkeypatch
):
    async def cancelled(*_):
        raise Cancelled

    monkeypatch.setattr(study.space, "load", cancelled)
    study.do(study.worklist.separate, [study.space.current.row.procedure], answers=[True])
    assert len(cells(study, "name")) == len(FILES)


def test_a_reading_copy_does_not_inherit_the_first_readers_counts_of_findings(study):
    study.until(lambda: len(study.worklist.statuses) == len(FILES))
    seen = []
    study.space.project_changed.connect(lambda: seen.append(dict(study.worklist.statuses)))
    study.open(study.project.path.with_name("second.polyp"))
    assert seen[0] == {}


def test_a_pasted_name_may_be_one_that_an_earlier_line_gave_up(study):
    assert not paste(study, "case00\ncase01\n", 0, "name")
    assert cells(study, "name") == ["case00", "case01", "case03"]

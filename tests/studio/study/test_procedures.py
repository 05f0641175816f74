import json
from dataclasses import replace

import numpy as np
import pytest

from polypengine.errors import UserError
from polypstudio.editing import procedures
from polypstudio.editing.history import History
from polypstudio.editing.records import FieldEdit, protocol, set_protocol
from polypstudio.project import links
from polypstudio.project.procedure_clock import withdrawal_seconds
from polypstudio.project.procedures import all_procedures, patients_in_two_splits
from polypstudio.project.record import BUILT_IN, LESION, TEXT
from polypstudio.project.rows import Change, CustomField, Lesion, RecordingRow, RowChange
from polypstudio.project.store import Project
from polypstudio.project.values import parse_value
from polypstudio.study.grouping import propose_groups
from polypstudio.study.splits import plan_split
from polypstudio.study.worklist import Subset, Worklist
from tests.support.projects import dump
from tests.support.studies import lesions_of, procedure, set_cells


def add_rows(project, rows):
    project.apply(Change("add", tuple(RowChange(None, row) for row in rows)), "tester")


def bare_row(name, **details):
    return RecordingRow(name, name, name, 1, 10, 160, 96, False, None, **details)


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ("case03_002 case03_001 case04_001", {"case03": ["case03_001", "case03_002"]}),
        ("case_01 case_02 case03 case04", {}),
        ("meier_part10 meier_part2", {"meier": ["meier_part2", "meier_part10"]}),
        ("2024-03-01 2024-03-02", {}),
        ("a/case1_1 b/case1_2", {}),
        ("a/VID1 a/VID2 b/VID1", {"a": ["a/VID1", "a/VID2"]}),
    ],
)
def test_groups_are_proposed_from_the_files_names(tmp_path, files, expected):
    with Project.create(tmp_path / "study.polyp") as project:
        add_rows(project, map(bare_row, files.split()))
        for name in files.split():
            links.relink(project, name, tmp_path / f"{name}.mp4")
        groups = propose_groups(project)
    assert {name: [one.name for one in parts] for name, parts in groups} == expected


def test_a_procedure_has_one_lesion_and_one_withdrawal_across_its_files(study):
    one = procedure(study, "case01")
    assert [row.name for row in one.recordings] == ["case01_001", "case01_002"]
    assert len(lesions_of(study, "case01")) == 1
    assert withdrawal_seconds(study, one.recordings[0]) == pytest.approx((25 + 20) / 25)


def test_separating_and_joining_lose_no_mask_and_can_be_undone(study):
    before, history = dump(study), History(study)
    history.do(procedures.separate(study, procedure(study, "case01")), "tester")
    assert [len(lesions_of(study, f"case01_00{n}")) for n in (1, 2)] == [1, 1]
    parts = [procedure(study, f"case01_00{n}") for n in (1, 2)]
    history.do(procedures.join(study, [("again", parts)]), "tester")
    assert [one.number for one in lesions_of(study, "again")] == [1, 2]
    assert len(dump(study)["masks"]) == len(before["masks"])
    while history.undo("tester"):
        pass
    assert dump(study) == before
    with pytest.raises(UserError, match="different patients"):
        procedures.join(study, [("both", all_procedures(study)[1:])])


def test_the_worklist_counts_filters_and_warns(study):
    set_cells(study, "case02", split="val", reader="Anna")
    set_cells(study, "case03", patient="007", split="test")
    table = Worklist.of(study)
    keys = "patient", "length", "lesions", "incomplete", "done", "boston"
    assert [[table.cell(one, key, {}).text for key in keys] for one in table.procedures] == [
        ["P-Meier", "0:02 in 2 files", "1", "0", "yes", "8"],
        ["007", "0:01", "2", "2", "no", ""],
        ["007", "0:01", "0", "0", "yes", ""],
    ]
    assert [table.cell(one, "split", {}).warning for one in table.procedures] == [0, 1, 1]
    assert table.totals() == "3 procedures of 2 patients, 2 done"
    for text, subset, expected in [
        ("_002 meier", Subset.ALL, ["case01"]),
        ("", Subset.MINE, ["case02"]),
        ("007", Subset.INCOMPLETE, ["case02"]),
    ]:
        assert [one.name for one in table.filtered(text, subset, "anna", {})] == expected


def test_a_split_keeps_patients_whole_balances_lesions_and_follows_its_seed(tmp_path):
    rng = np.random.default_rng(0)
    rows = [bare_row(f"c{n}", patient=f"P{n % 60}") for n in range(90)]
    found = [
        Lesion(f"{row.uuid}-{n}", row.uuid, n + 1, "#ffffff")
        for row in rows
        for n in range(rng.geometric(0.4) - 1)
    ]
    with Project.create(tmp_path / "study.polyp") as project:
        add_rows(project, [*rows, *found])
        plan = plan_split(project, (70, 15, 15), 1)
        assert plan == plan_split(project, (70, 15, 15), 1) != plan_split(project, (70, 15, 15), 2)
        project.apply(plan.change, "tester")
        assert not patients_in_two_splits(project.recordings())
    assert [one.patients for one in plan.shares.values()] == [42, 9, 9]
    lesions = [one.lesions for one in plan.shares.values()]
    assert lesions == pytest.approx(np.array([0.7, 0.15, 0.15]) * len(found), abs=1)


def test_the_split_command_gives_each_of_three_patients_a_split(cli, path):
    code, out, _ = cli("study", "split", path, "--ratios", "70,15,15", "--json")
    assert code == 0 and [one["patients"] for one in json.loads(out).values()] == [1, 1, 1]
    assert cli("study", "split", path, "--ratios", "70,nan,15")[0]


@pytest.mark.parametrize(
    ("typed", "expected"),
    [
        ("Is", "0-Is"),
        ("iia", "0-IIa"),
        ("O-ip", "0-Ip"),
        ("IIa + IIc", "0-IIa+IIc"),
        ("LST", "LST"),
    ],
)
def test_a_short_form_picks_the_lists_value(typed, expected):
    paris = next(field for field in BUILT_IN[LESION] if field.key == "paris")
    assert parse_value(paris, typed) == expected


def test_values_follow_a_renamed_field_and_a_name_is_used_once(study):
    edits = [FieldEdit(one, one) for one in protocol(study)]
    edits[0] = edits[0]._replace(field=replace(edits[0].field, name="Certainty"))
    study.apply(set_protocol(study, edits), "tester")
    assert lesions_of(study, "case01")[0].value("custom_Certainty") == "high"
    with pytest.raises(UserError, match="already a field called histology"):
        set_protocol(study, [FieldEdit(CustomField(LESION, "histology", TEXT))])
